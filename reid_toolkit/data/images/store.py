"""Random access to a list of images at the network's input size, backed by the image cache."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from reid_toolkit.data.images.cache import CachedImages
from reid_toolkit.data.images.decoding import Resize


class ImageStore:
    """The images at `paths`, decoded once at the size `resize`. A path may repeat.

    The cache files are memory-mapped, so data larger than memory streams from disk.
    """

    def __init__(self, paths: Sequence[str] | np.ndarray, resize: Resize) -> None:
        distinct_paths, self._cache_indices = np.unique(np.asarray(paths, dtype=object), return_inverse=True)
        self._cached_images = CachedImages(distinct_paths.tolist(), resize)
        self.image_size = (resize.height, resize.width)

    def __len__(self) -> int:
        return len(self._cache_indices)

    def subset(self, indices: np.ndarray) -> Self:
        """Returns a store of the images at `indices`, which shares this one's memory maps."""
        subset = copy(self)
        subset._cache_indices = self._cache_indices[indices]
        return subset

    def read(self, indices: np.ndarray | slice) -> np.ndarray:
        """Returns a copy of the images at `indices`, as uint8 [n, height, width, 3]."""
        return self._cached_images.read(self._cache_indices[indices])
