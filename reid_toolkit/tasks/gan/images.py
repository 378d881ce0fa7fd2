"""The real images that a GAN trains on, scaled to [-1, 1]."""

import numpy as np
import torch
from torch import Tensor

from reid_toolkit import distributed
from reid_toolkit.config import Config
from reid_toolkit.data.dataset import Dataset
from reid_toolkit.data.images.device_images import DeviceImages, ImageBatchBuffer
from reid_toolkit.data.images.store import ImageStore
from reid_toolkit.data.sampler import sample_with_reshuffle
from reid_toolkit.data.transforms.augment import RANDOM_VALUES_PER_IMAGE, Augment
from reid_toolkit.engine.runtime import RandomStream
from reid_toolkit.modeling.encoder import Architecture


class UnlabeledImages:
    """The shuffled training images of `dataset` on `device`, without labels or file names.

    `held_out` masks images to exclude. `max_count` limits their number, unless it is 0.
    """

    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        device: torch.device,
        held_out: np.ndarray | bool = False,
        max_count: int = 0,
    ) -> None:
        indices = np.flatnonzero(~np.broadcast_to(held_out, len(dataset.train)))
        indices = np.random.default_rng(config.SEED).permutation(indices)[: max_count or None]
        store = ImageStore(dataset.train.image, Architecture.from_config(config).resize)
        self.images = DeviceImages(store.subset(indices), device)
        self.augment = Augment.from_config(config)

    def __len__(self) -> int:
        return len(self.images)

    def read(self, indices: np.ndarray, augmented: bool = False) -> Tensor:
        """Returns the images [N, 3, H, W] at `indices`, with the training augmentation if `augmented`."""
        pixels = self.images.read(indices)
        if augmented:
            pixels = self.augment(pixels, torch.rand(len(indices), RANDOM_VALUES_PER_IMAGE, device=pixels.device))
        return scale_pixels(pixels)

    def read_first(self, max_count: int) -> Tensor:
        """Returns up to `max_count` images, without augmentation."""
        return self.read(np.arange(min(max_count, len(self))))


class BatchLoader:
    """Loads training batches of `source`. Loaders with different `stream` numbers shuffle independently."""

    def __init__(self, config: Config, source: UnlabeledImages, stream: int = 0) -> None:
        self.source = source
        self.seed_key = (config.SEED, RandomStream.SHUFFLING, stream)
        self.batch_size = config.SAMPLER.BATCH_SIZE
        self.shard = distributed.get_shard_slice(self.batch_size)
        source.images.upload()
        self.buffer = ImageBatchBuffer(source.images, self.shard.stop - self.shard.start)

    def load(self, step: int) -> None:
        """Selects the batch of `step`. Each image is used once before any is repeated."""
        pass_index, start = divmod(step * self.batch_size, len(self.source))
        rng = np.random.default_rng([*self.seed_key, pass_index])
        indices = sample_with_reshuffle(np.arange(len(self.source)), start + self.batch_size, rng)[start:]
        self.buffer.load(indices[self.shard])

    def gather(self) -> Tensor:
        """Returns this process's shard of the selected batch, augmented, without host synchronization."""
        pixels = self.buffer.gather()
        random_values = torch.rand(self.batch_size, RANDOM_VALUES_PER_IMAGE, device=pixels.device)
        return scale_pixels(self.source.augment(pixels, random_values[self.shard]))


def scale_pixels(pixels: Tensor) -> Tensor:
    """Maps `pixels` from [0, 255] to [-1, 1]."""
    return pixels / 127.5 - 1


def convert_to_bytes(images: Tensor) -> np.ndarray:
    """Converts `images` [N, 3, H, W] in [-1, 1] to uint8 [N, H, W, 3]."""
    return images.float().add(1).mul(127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy()
