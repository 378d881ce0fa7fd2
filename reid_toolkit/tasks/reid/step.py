"""One training step's input: loaded by the host into preallocated tensors, and augmented on the device."""

import numpy as np
import torch
from torch import Tensor

from reid_toolkit import distributed
from reid_toolkit.data.images.device_images import ImageBatchBuffer
from reid_toolkit.data.sampler import Sampler
from reid_toolkit.data.samples import VISIBLE
from reid_toolkit.data.transforms.augment import RANDOM_VALUES_PER_IMAGE, Augment
from reid_toolkit.data.transforms.infrared_lut import InfraredLut
from reid_toolkit.hardware import copy_into
from reid_toolkit.tasks.reid.training_set import TrainingSet


class StepInput:
    """Holds the current batch that `sampler` drew from `data`, and applies `augment` to this process's shard of it.

    Attributes:
        indices: The whole batch's indices into `data`, on the device.
        progress: The fraction of the run that is done, as a scalar on the device.
        shard: This process's slice of the batch.
    """

    def __init__(self, data: TrainingSet, sampler: Sampler, augment: Augment) -> None:
        self.data = data
        self.augment = augment
        device = data.images.device
        self.indices = torch.zeros(sampler.images_per_step, dtype=torch.int64, device=device)
        self.progress = torch.zeros((), dtype=torch.float64, device=device)
        self.shard = distributed.get_shard_slice(sampler.images_per_step)
        self.images = ImageBatchBuffer(data.images, self.shard.stop - self.shard.start)
        positions = torch.arange(self.shard.start, self.shard.stop, device=device)
        self.is_channel_view = positions >= sampler.batch_size if sampler.channel_view else None

    def load(self, indices: np.ndarray, progress: float) -> None:
        """Copies the batch `indices` [images_per_step] and `progress` to the device."""
        copy_into(self.indices, indices)
        self.progress.fill_(progress)
        self.images.load(indices[self.shard])

    def augment_images(self, infrared_lut: InfraredLut | None) -> Tensor:
        """Returns the shard's augmented pixels [N, 3, H, W]. `infrared_lut` is the fitted lookup table, if any."""
        random_values = torch.rand(len(self.indices), RANDOM_VALUES_PER_IMAGE, device=self.indices.device)
        is_visible = self.data.modality[self.indices[self.shard]] == VISIBLE
        pixels = self.images.gather()
        return self.augment(pixels, random_values[self.shard], is_visible, self.is_channel_view, infrared_lut)
