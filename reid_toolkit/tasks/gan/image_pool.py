"""CycleGAN's history of generated images (Shrivastava et al., 2017)."""

import torch
from torch import Tensor, nn


class ImagePool(nn.Module):
    """Holds `capacity` images of `size`. Once it is full, it swaps half of the images given to it for earlier ones."""

    images: Tensor

    def __init__(self, capacity: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.register_buffer("images", torch.zeros(capacity, 3, *size))

    def forward(self, new_images: Tensor, step: Tensor) -> Tensor:
        """Returns `new_images` [N, 3, H, W] after the swaps, as if they came one at a time in the scalar `step`."""
        capacity = len(self.images)
        positions = torch.arange(len(new_images), device=new_images.device)
        random_entries = torch.randint(2 * capacity, positions.shape, device=positions.device)
        seen_counts = step * len(new_images) + positions
        is_filling = seen_counts < capacity
        entries = seen_counts.where(is_filling, random_entries)  # an entry past the capacity is no swap
        valid_entries = entries.clamp_max(capacity - 1)
        writes_entry = valid_entries[:, None] == entries  # [i, j]: image j is written to the entry of image i

        def read_entries(is_written: Tensor) -> Tensor:
            last_writer = positions.where(is_written, -1).amax(1)
            return new_images[last_writer].where((last_writer >= 0).view(-1, 1, 1, 1), self.images[valid_entries])

        is_swapped = ~is_filling & (entries < capacity)
        outputs = read_entries(writes_entry.tril(-1)).where(is_swapped.view(-1, 1, 1, 1), new_images)
        self.images[valid_entries] = read_entries(writes_entry)
        return outputs
