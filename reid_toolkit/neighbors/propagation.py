"""Class probabilities from a few labeled images: by label propagation, and by similarity to class prototypes."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from reid_toolkit.neighbors.similarity import iterate_similarity_blocks, l2_normalize

EDGE_EXPONENT = 4  # an edge weighs similarity ** this, so that one strong edge outweighs many weak ones
SINK_WEIGHT = 0.15  # the similarity of every image to a sink node, which absorbs the walks of weakly connected images
WALK_STEPS = 12
SINKHORN_ITERATIONS = 5
MIN_PROBABILITY = 1e-3  # smaller entries are dropped, which keeps the matrices sparse
PROTOTYPE_CANDIDATES = 10
PROTOTYPE_TEMPERATURE = 0.03


def propagate_labels(graph: sparse.csr_array, labels: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Propagates labels by random walks of up to WALK_STEPS steps, which the labeled images absorb.

    Args:
        graph: Similarities [N, N].
        labels: The class [N] of each image, or -1.

    Returns:
        The class probabilities [N, C] of the absorbed walks, balanced across classes, and the probability [N] that a
        walk is absorbed.
    """
    is_unlabeled = labels < 0
    weights = (graph - sparse.diags_array(graph.diagonal())).power(EDGE_EXPONENT)
    transitions = _scale_rows(weights, is_unlabeled / (weights.sum(1) + SINK_WEIGHT**EDGE_EXPONENT))
    transitions.eliminate_zeros()
    one_hot_labels = _encode_one_hot(labels)
    absorbed = one_hot_labels
    for _ in range(WALK_STEPS):
        absorbed = transitions @ absorbed + one_hot_labels
        absorbed.data[absorbed.data < MIN_PROBABILITY] = 0
        absorbed.eliminate_zeros()

    absorption_probability = absorbed.sum(1)
    return _balance_classes(absorbed, labels), absorption_probability


def compute_prototype_scores(features: Tensor, graph: sparse.csr_array, labels: np.ndarray) -> sparse.csr_array:
    """Takes a softmax over the class means that are most similar to the mean of each image's neighborhood.

    Args:
        features: L2-normalized features [N, D].
        graph: Similarities [N, N].
        labels: The class [N] of each image, or -1.

    Returns:
        Class probabilities [N, C], balanced across classes.
    """
    prototypes = _compute_weighted_mean(_encode_one_hot(labels).T.tocsr(), features)
    neighborhood_means = _compute_weighted_mean(graph.power(EDGE_EXPONENT), features)
    candidate_count = min(PROTOTYPE_CANDIDATES, len(prototypes))
    candidates = [block.topk(candidate_count) for _, block in iterate_similarity_blocks(neighborhood_means, prototypes)]
    cosines, classes = (torch.cat(blocks).cpu() for blocks in zip(*candidates))
    probabilities = (cosines / PROTOTYPE_TEMPERATURE).softmax(1).numpy() * (labels < 0)[:, None]
    row_starts = np.arange(0, probabilities.size + 1, candidate_count)
    shape = (len(labels), len(prototypes))
    class_scores = sparse.csr_array((probabilities.ravel(), classes.numpy().ravel(), row_starts), shape)
    return _balance_classes(class_scores + _encode_one_hot(labels), labels)


def compute_labeled_edge_fractions(
    graph: sparse.csr_array, is_labeled: np.ndarray, groups: np.ndarray
) -> tuple[float, float]:
    """Measures the fraction of edge weight that ends at a labeled image.

    Args:
        graph: Similarities [N, N].
        is_labeled: A mask [N] of the labeled images.
        groups: The camera or modality [N] of each image. Only edges between groups count, because consecutive frames
            of one camera are often labeled together.

    Returns:
        The fraction for the edges that start at labeled images, and for those that start at unlabeled ones.
    """
    edges = graph.tocoo()
    weights = edges.data**EDGE_EXPONENT * (groups[edges.row] != groups[edges.col])
    totals = np.bincount(2 * is_labeled[edges.row] + is_labeled[edges.col], weights, 4).reshape(2, 2)
    from_unlabeled, from_labeled = totals[:, 1] / np.maximum(totals.sum(1), 1e-30)
    return from_labeled, from_unlabeled


def _compute_weighted_mean(weights: sparse.csr_array, features: Tensor) -> Tensor:
    """Returns `weights` @ `features`, L2-normalized, on the device of `features`."""
    indices = torch.tensor(weights.indices, device=features.device).long()
    offsets = torch.tensor(weights.indptr[:-1], device=features.device).long()
    values = torch.tensor(weights.data).to(features)
    return l2_normalize(F.embedding_bag(indices, features.contiguous(), offsets, mode="sum", per_sample_weights=values))


def _encode_one_hot(labels: np.ndarray) -> sparse.csr_array:
    labeled = np.flatnonzero(labels >= 0)
    shape = (len(labels), labels.max() + 1)
    return sparse.csr_array((np.ones(len(labeled), np.float32), (labeled, labels[labeled])), shape)


def _balance_classes(class_scores: sparse.csr_array, labels: np.ndarray) -> sparse.csr_array:
    """Normalizes the rows, after Sinkhorn steps towards class totals proportional to sqrt(labeled image count)."""
    row_totals = class_scores.sum(1)
    class_totals = np.sqrt(np.bincount(labels[labels >= 0]))
    for _ in range(SINKHORN_ITERATIONS):
        class_scores.data *= (class_totals / ((labels < 0) @ class_scores + MIN_PROBABILITY))[class_scores.indices]
        class_scores = _scale_rows(class_scores, row_totals / np.maximum(class_scores.sum(1), 1e-30))
    return _scale_rows(class_scores, 1 / np.maximum(row_totals, 1e-30))


def _scale_rows(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    matrix.data *= np.repeat(factors, np.diff(matrix.indptr))
    return matrix
