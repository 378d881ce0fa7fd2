"""Scores linked identities against true ones."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching


def compute_link_metrics(
    true_identities: np.ndarray, identities: np.ndarray, box_counts: np.ndarray
) -> dict[str, float]:
    """Returns `pairwise_precision`, `pairwise_recall`, `pairwise_f1` and `idf1`, in percent.

    The pairwise metrics count pairs of tracklets; with no pair to count they are 100. IDF1 (Ristani et al., 2016) is
    the fraction of boxes that are correct under the best one-to-one matching of identities to true identities.

    Args:
        true_identities: [T] true identity of each tracklet.
        identities: [T] linked identity of each tracklet.
        box_counts: [T] number of boxes in each tracklet.
    """
    coordinates = tuple(np.unique(column, return_inverse=True)[1] for column in (true_identities, identities))
    tracklet_counts = sparse.csr_array((np.ones(len(identities), np.int64), coordinates))
    correct_count = _count_pairs(tracklet_counts.data)
    true_count = _count_pairs(tracklet_counts.sum(1))
    linked_count = _count_pairs(tracklet_counts.sum(0))
    return {
        "pairwise_precision": _compute_percentage(correct_count, linked_count),
        "pairwise_recall": _compute_percentage(correct_count, true_count),
        "pairwise_f1": _compute_percentage(2 * correct_count, true_count + linked_count),
        "idf1": _compute_percentage(_match_boxes(sparse.csr_array((box_counts, coordinates))), box_counts.sum()),
    }


def _match_boxes(box_counts: sparse.csr_array) -> float:
    """Returns the largest sum of entries of `box_counts` that have no row or column in common."""
    # Every row can be matched to a column of its own. Zeros are not edges, so all weights are raised by 1.
    row_count = box_counts.shape[0]
    weights = sparse.hstack([box_counts + box_counts.sign(), sparse.eye_array(row_count)], "csr")
    return weights[min_weight_full_bipartite_matching(weights, maximize=True)].sum() - row_count


def _count_pairs(sizes: np.ndarray) -> float:
    return (sizes * (sizes - 1)).sum() / 2


def _compute_percentage(count: float, total: float) -> float:
    return float(100 * count / total) if total else 100.0
