"""Detects how the labels relate to the unlabeled nodes, which decides the stages that run."""

from enum import StrEnum

import numpy as np
from scipy import sparse

from reid_toolkit.data.samples import UNKNOWN, Samples
from reid_toolkit.neighbors.propagation import compute_labeled_edge_fractions

MIN_LABELED_TO_LABELED = 0.9
MAX_UNLABELED_TO_LABELED = 0.4


class Regime(StrEnum):
    """The values of ASSIGNER.anchored.regime, other than `auto`."""

    OVERLAPPING = "overlapping"
    DISJOINT = "disjoint"
    TRACKLETS = "tracklets"


REGIME_DESCRIPTIONS = {
    Regime.OVERLAPPING: "an unlabeled image may show a known identity or a novel one",
    Regime.DISJOINT: "the known identities are fully labeled, so every unlabeled image shows a novel identity",
    Regime.TRACKLETS: "tracklets are linked into identities as `reid link` does",
}


def has_mostly_tracklets(samples: Samples) -> bool:
    """Tests whether most of the unlabeled `samples` belong to tracklets."""
    return bool(np.mean(samples.tracklet[~samples.labeled] != UNKNOWN) > 0.5)


def has_disjoint_identities(graph: sparse.csr_array, is_labeled: np.ndarray, groups: np.ndarray) -> bool:
    """Tests whether the known identities are fully labeled, so that no unlabeled node belongs to one.

    In that case the edges of labeled nodes end at labeled nodes, and those of unlabeled nodes mostly do not.

    Args:
        graph: Jaccard similarities [T, T].
        is_labeled: A mask [T] of the nodes with a known identity.
        groups: The camera or modality [T] of each node. Only edges between groups count.
    """
    if is_labeled.all() or not is_labeled.any():
        return False
    from_labeled, from_unlabeled = compute_labeled_edge_fractions(graph, is_labeled, groups)
    return from_labeled > MIN_LABELED_TO_LABELED and from_unlabeled < MAX_UNLABELED_TO_LABELED


def count_extra_labels(nodes: Samples) -> int:
    """Counts the labeled `nodes` beyond the first of each identity."""
    return int(nodes.labeled.sum()) - len(nodes.identities)
