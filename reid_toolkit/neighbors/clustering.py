"""DBSCAN on Jaccard distance."""

from typing import Any

import numpy as np
from scipy import sparse
from torch import Tensor

from reid_toolkit.errors import require
from reid_toolkit.hardware import choose_device
from reid_toolkit.neighbors.jaccard import Jaccard, expand_reciprocal_sets, find_reciprocal_neighbors
from reid_toolkit.neighbors.knn import find_nearest_neighbors
from reid_toolkit.neighbors.similarity import l2_normalize

ROUNDING_TOLERANCE = 1e-6


def cluster(
    features: Any, k1: int = 30, k2: int = 6, eps: float = 0.6, min_samples: int = 4, device: str = "auto"
) -> np.ndarray:
    """Clusters features by DBSCAN on k-reciprocal Jaccard distance, in memory linear in their number.

    Args:
        features: An array or tensor [N, D].
        k1: The size of the k-reciprocal neighborhood, the image itself included.
        k2: The size of the neighborhood for local query expansion, the image itself included.
        eps: The DBSCAN radius, as a Jaccard distance in (0, 1).
        min_samples: The number of images within `eps`, itself included, that makes an image a core point.
        device: The device of the neighbor search: `auto`, `cpu`, `cuda` or `cuda:N`.

    Returns:
        The cluster index [N] of each image, or -1 for an outlier.
    """
    require(min(k1, k2, min_samples) >= 1, f"k1, k2 and min_samples must be at least 1, got {k1}, {k2}, {min_samples}.")
    features = l2_normalize(features, device=choose_device(device))
    neighbor_indices = find_nearest_neighbors(features, max(k1, k2)).indices[:, 0]
    reciprocal_sets = expand_reciprocal_sets(neighbor_indices[:, :k1], round(k1 / 2) + 1)
    jaccard = Jaccard(features, reciprocal_sets, neighbor_indices[:, :k2])
    return run_dbscan(jaccard.build_graph(1 - eps - 2 * ROUNDING_TOLERANCE), eps, min_samples)


def build_balanced_jaccard(features: Tensor, groups: np.ndarray, k1: tuple[int, int], k2: tuple[int, int]) -> Jaccard:
    """Builds Jaccard similarities on neighbor lists that an image's own camera or modality cannot fill.

    The image's own group and the other groups are ranked separately (Chen et al., 2024). If there is only one group,
    it supplies both counts.

    Args:
        features: L2-normalized features [N, D].
        groups: The camera or modality [N] of each image.
        k1: The number of neighbors from the image's own group, and from the others, for the reciprocal sets.
        k2: The same two counts for local query expansion.
    """
    if len(np.unique(groups)) == 1:
        neighbor_indices = find_nearest_neighbors(features, max(sum(k1), sum(k2))).indices[:, 0]
        reciprocal_sets = find_reciprocal_neighbors(neighbor_indices[:, : sum(k1)])
        return Jaccard(features, reciprocal_sets, neighbor_indices[:, : sum(k2)])
    within_group, across_groups = find_nearest_neighbors(features, max(*k1, *k2), groups).indices.transpose(1, 0, 2)
    reciprocal_sets = find_reciprocal_neighbors(np.hstack([within_group[:, : k1[0]], across_groups[:, : k1[1]]]))
    return Jaccard(features, reciprocal_sets, np.hstack([within_group[:, : k2[0]], across_groups[:, : k2[1]]]))


def run_dbscan(graph: sparse.csr_array, eps: float, min_samples: int) -> np.ndarray:
    """Runs DBSCAN (`eps`, `min_samples`) on the distance 1 - `graph` [N, N], in which an absent pair has distance 1.

    Returns the cluster index [N] of each image, or -1 for an outlier.
    """
    from sklearn.cluster import DBSCAN  # slow to import

    require(0 < eps < 1, f"eps must be a Jaccard distance in (0, 1), got {eps}.")
    adjacency = sparse.csr_matrix(graph >= 1 - eps - ROUNDING_TOLERANCE, dtype=np.float32)
    # With all distances equal, scikit-learn does not have to sort each row.
    return DBSCAN(1, min_samples=min_samples, metric="precomputed").fit_predict(adjacency)
