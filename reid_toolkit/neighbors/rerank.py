"""k-reciprocal re-ranking (Zhong et al., 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reid_toolkit.neighbors.jaccard import Jaccard, expand_reciprocal_sets
from reid_toolkit.neighbors.knn import find_nearest_neighbors
from reid_toolkit.neighbors.similarity import iterate_similarity_blocks


@dataclass(frozen=True)
class Reranking:
    """The parameters of k-reciprocal re-ranking.

    Attributes:
        k1: The size of the k-reciprocal neighborhood, the image itself excluded.
        k2: The size of the neighborhood for local query expansion, the image itself included.
        original_weight: The weight (lambda) of the original distance. The Jaccard distance has the rest.
    """

    k1: int = 20
    k2: int = 6
    original_weight: float = 0.3

    def __str__(self) -> str:
        return f"re-ranked (k1 {self.k1}, k2 {self.k2}, lambda {self.original_weight:g})"

    def iterate_blocks(self, queries: Tensor, gallery: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Like `iterate_similarity_blocks` on `queries` [Q, D] and `gallery` [G, D], with 1 - re-ranked distance."""
        features = torch.cat([queries, gallery])
        neighbors = find_nearest_neighbors(features, max(self.k1 + 1, self.k2), with_min_similarity=True)
        neighbor_indices = neighbors.indices[:, 0]
        max_distance = np.maximum(2 - 2 * neighbors.min_similarity, 1e-6)
        reciprocal_sets = expand_reciprocal_sets(neighbor_indices[:, : self.k1 + 1], round(self.k1 / 2) + 1)
        jaccard = Jaccard(features, reciprocal_sets, neighbor_indices[:, : self.k2], scale=max_distance)
        slope = torch.from_numpy(2 * self.original_weight / max_distance).to(gallery.device)
        del features
        for rows, scores in iterate_similarity_blocks(queries, gallery):
            scores.sub_(1).mul_(slope[rows, None]).add_(self.original_weight)
            similarities = jaccard.compute_similarities(rows)[:, len(queries) :].tocoo()
            flat_indices = torch.from_numpy(similarities.row.astype(np.int64) * len(gallery) + similarities.col)
            values = torch.from_numpy(similarities.data).to(scores.device)
            scores.view(-1).index_add_(0, flat_indices.to(scores.device), values, alpha=1 - self.original_weight)
            yield rows, scores
