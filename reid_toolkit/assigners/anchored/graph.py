"""Stage 1: the nodes, their features and their similarity graph. A node is a tracklet, or an image without one."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from reid_toolkit.data.samples import Samples
from reid_toolkit.neighbors.clustering import build_balanced_jaccard
from reid_toolkit.neighbors.knn import find_nearest_neighbors
from reid_toolkit.neighbors.similarity import center_by_group

MIN_EDGE_WEIGHT = 0.1
ASSUMED_IDENTITY_COUNT = 10  # where there is no label to estimate it from


def compute_node_features(features: Tensor, nodes: Samples, node_indices: np.ndarray) -> Tensor:
    """Averages the features of each node, and subtracts the mean of its camera and modality.

    Args:
        features: L2-normalized image features [N, D].
        nodes: One sample per node, T in all.
        node_indices: The node [N] of each image.

    Returns:
        L2-normalized node features [T, D].
    """
    if len(nodes) < len(features):
        sums = features.new_zeros(len(nodes), features.shape[1])
        features = F.normalize(sums.index_add_(0, torch.tensor(node_indices, device=features.device), features))
    return center_by_group(features, torch.tensor(2 * nodes.camera + nodes.modality))


def build_similarity_graph(
    features: Tensor, groups: np.ndarray, neighbors: tuple[int, int], smoothing: tuple[int, int], max_eps: float
) -> sparse.csr_array:
    """Builds the symmetric matrix [T, T] of Jaccard similarities between nodes, with a unit diagonal.

    Args:
        features: L2-normalized node features [T, D].
        groups: The camera or modality [T] of each node.
        neighbors: The number of nearest neighbors taken from a node's own group, and from the other groups.
        smoothing: The same two counts for local query expansion.
        max_eps: The largest DBSCAN radius that will be used. Edges within it are kept even under MIN_EDGE_WEIGHT.
    """
    jaccard = build_balanced_jaccard(features, groups, neighbors, smoothing)
    return jaccard.build_graph(min(MIN_EDGE_WEIGHT, 1 - max_eps))


def estimate_nodes_per_identity(features: Tensor, nodes: Samples) -> float:
    """Estimates the mean number of `nodes` that a known identity has, labeled or not, from `features` [T, D].

    The nearest neighbor of a labeled node is labeled about as often as the other nodes of its identity are, so that
    frequency estimates the labeled fraction.
    """
    if not nodes.labeled.any() or len(nodes) < 2:
        return len(nodes) / ASSUMED_IDENTITY_COUNT
    nearest_indices = find_nearest_neighbors(features, 2).indices[nodes.labeled, 0, 1]
    labeled_fraction = max(nodes.labeled[nearest_indices].mean(), 0.01)
    return min(nodes.labeled.sum() / labeled_fraction, len(nodes)) / len(nodes.identities)


def compute_mean_similarity(graph: sparse.csr_array) -> np.ndarray:
    """Returns each node's mean similarity [T] to its neighbors in `graph`, itself excluded."""
    return (graph.sum(1) - 1) / np.maximum(np.diff(graph.indptr) - 1, 1)


def find_row_maxima(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first column [T] at which each row of the non-negative `matrix` [T, C] is largest, and the value.

    SciPy's `argmax` gives the same columns, but loops over the rows in Python.
    """
    maxima = matrix.max(axis=1).toarray()
    entries = matrix.tocoo()
    is_maximum = entries.data == maxima[entries.row]
    columns = np.where(maxima > 0, matrix.shape[1], 0)
    np.minimum.at(columns, entries.row[is_maximum], entries.col[is_maximum])
    return columns, maxima
