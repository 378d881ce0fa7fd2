"""Batches of stored images on the training device."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.data.images.store import ImageStore
from reid_toolkit.hardware import copy_into, copy_to_device_async

UPLOAD_BATCH_SIZE = 1024
MAX_MEMORY_FRACTION = 1 / 3  # of a GPU's free memory


class DeviceImages:
    """Reads the images of `store` as tensors on `device`, at the height and width in the attribute `size`."""

    def __init__(self, store: ImageStore, device: torch.device) -> None:
        self.store = store
        self.device = device
        self.size = store.image_size
        self.resident_pixels: Tensor | None = None

    def __len__(self) -> int:
        return len(self.store)

    def upload(self) -> None:
        """Copies all images to a GPU, unless they would take more than MAX_MEMORY_FRACTION of its free memory."""
        shape = (len(self), *self.store.image_size, 3)
        if self.device.type != "cuda" or np.prod(shape) > MAX_MEMORY_FRACTION * torch.cuda.mem_get_info(self.device)[0]:
            return
        self.resident_pixels = torch.empty(shape, dtype=torch.uint8, device=self.device)
        for indices in torch.arange(len(self)).split(UPLOAD_BATCH_SIZE):
            self.resident_pixels[indices[0] : indices[-1] + 1] = torch.from_numpy(self.store.read(indices.numpy()))

    def read(self, indices: np.ndarray) -> Tensor:
        """Returns the images at `indices`, as `resize` does."""
        if self.resident_pixels is None:
            return self.resize(copy_to_device_async(torch.from_numpy(self.store.read(indices)), self.device))
        return self.resize(self.resident_pixels[copy_to_device_async(torch.from_numpy(indices), self.device)])

    def resize(self, pixels: Tensor) -> Tensor:
        """Converts uint8 `pixels` [N, H, W, 3] to channels-last [N, 3, *size]. Resized pixels are float32."""
        images = pixels.permute(0, 3, 1, 2)
        return images if images.shape[2:] == self.size else F.interpolate(images.float(), self.size, mode="bilinear")


class ImageBatchBuffer:
    """A preallocated batch of `batch_size` of `images`: the host fills it, and a CUDA graph can read it."""

    def __init__(self, images: DeviceImages, batch_size: int) -> None:
        self.images = images
        if images.resident_pixels is None:
            self.buffer = torch.empty(batch_size, *images.store.image_size, 3, dtype=torch.uint8, device=images.device)
        else:
            self.buffer = torch.empty(batch_size, dtype=torch.int64, device=images.device)

    def load(self, indices: np.ndarray) -> None:
        """Selects the images at `indices` [batch_size]. Where the images are resident, only `indices` is copied."""
        copy_into(self.buffer, self.images.store.read(indices) if self.images.resident_pixels is None else indices)

    def gather(self) -> Tensor:
        """Returns the selected images [batch_size, 3, H, W], without host synchronization."""
        resident_pixels = self.images.resident_pixels
        return self.images.resize(self.buffer if resident_pixels is None else resident_pixels[self.buffer])
