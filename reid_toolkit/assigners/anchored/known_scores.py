"""Stage 2: each node's probabilities over the known identities."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from torch import Tensor

from reid_toolkit.assigners.anchored.graph import find_row_maxima
from reid_toolkit.neighbors.propagation import compute_prototype_scores, propagate_labels


class KnownIdentityScores(NamedTuple):
    """The most probable known identity of each node. Every field has shape [T].

    Attributes:
        top_class: The class with the highest probability.
        top_probability: That probability.
        absorption_probability: The probability that a short random walk from the node ends at a labeled node.
    """

    top_class: np.ndarray
    top_probability: np.ndarray
    absorption_probability: np.ndarray


def score_known_identities(features: Tensor, graph: sparse.csr_array, input_labels: np.ndarray) -> KnownIdentityScores:
    """Averages two estimates of the class probabilities: label propagation, and similarity to class prototypes.

    Args:
        features: L2-normalized node features [T, D].
        graph: Jaccard similarities [T, T].
        input_labels: The known class [T] of each node, or NONE. At least one node must be labeled.
    """
    propagated, absorption_probability = propagate_labels(graph, input_labels)
    probabilities = (propagated + compute_prototype_scores(features, graph, input_labels)) / 2
    return KnownIdentityScores(*find_row_maxima(probabilities), absorption_probability)
