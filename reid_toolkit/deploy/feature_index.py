"""Nearest-neighbor search over a gallery's features: exact, or through a stored faiss index."""

import numpy as np
import torch
from torch import Tensor

from reid_toolkit.neighbors.similarity import iterate_similarity_blocks, l2_normalize


class ExactIndex:
    """Compares each query with all the L2-normalized `features` [N, D]."""

    def __init__(self, features: Tensor) -> None:
        self.features = features

    def get_features(self, indices: np.ndarray | None = None) -> Tensor:
        """Returns the features at `indices`, or all of them."""
        return self.features if indices is None else self.features[indices]

    def search(self, queries: Tensor, count: int, is_allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the cosines and indices [Q, count] nearest to `queries` [Q, D], with index -1 as padding.

        Only features where `is_allowed` (bool [N]) is true are returned.
        """
        excluded_mask = torch.from_numpy(~is_allowed)
        blocks = [
            block.masked_fill_(excluded_mask, -torch.inf).topk(count)
            for _, block in iterate_similarity_blocks(queries, self.features)
        ]
        cosines = torch.cat([block.values for block in blocks]).numpy()
        indices = torch.cat([block.indices for block in blocks]).numpy()
        return cosines, np.where(np.isinf(cosines), -1, indices)


class ApproximateIndex:
    """The interface of `ExactIndex` for a `serialized` faiss index, which holds the features in float16."""

    def __init__(self, serialized: np.ndarray) -> None:
        from reid_toolkit.neighbors.index import deserialize_index  # faiss is slow to import

        self.index = deserialize_index(serialized)

    def get_features(self, indices: np.ndarray | None = None) -> Tensor:
        """See `ExactIndex.get_features`."""
        return l2_normalize(self.index.reconstruct_batch(np.arange(self.index.ntotal) if indices is None else indices))

    def search(self, queries: Tensor, count: int, is_allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `ExactIndex.search`."""
        from reid_toolkit.neighbors.index import search_index

        probe_fraction = 1
        return search_index(
            self.index, queries.numpy(), count, None if is_allowed.all() else is_allowed, probe_fraction
        )
