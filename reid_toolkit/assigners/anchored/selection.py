"""Stage 3: which nodes are assigned a known identity."""

import numpy as np

from reid_toolkit.assigners.anchored.known_scores import KnownIdentityScores
from reid_toolkit.data.targets import NONE

ABSORPTION_EXPONENT = 0.25  # in the confidence; small, so that the class probability dominates


def find_anchored_nodes(clusters: np.ndarray, input_labels: np.ndarray) -> np.ndarray:
    """Returns a mask [T] of the nodes whose cluster (`clusters` [T]) contains a node with `input_labels` >= 0."""
    return (clusters != NONE) & np.isin(clusters, clusters[input_labels != NONE])


def select_known_identities(
    scores: KnownIdentityScores,
    clusters: np.ndarray,
    input_labels: np.ndarray,
    min_probability: float,
    min_absorption: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Assigns its top class to each node that is unambiguous and well connected to a labeled node.

    Args:
        scores: The result of `score_known_identities`.
        clusters: The DBSCAN cluster [T] of each node, or NONE.
        input_labels: The known class [T] of each node, or NONE.
        min_probability: The lowest accepted probability of the top class.
        min_absorption: The lowest accepted absorption probability, for a node whose cluster has no labeled node.

    Returns:
        The labels [T], NONE where unassigned, and the confidences [T].
    """
    is_connected = find_anchored_nodes(clusters, input_labels) | (scores.absorption_probability >= min_absorption)
    is_assigned = (input_labels != NONE) | ((scores.top_probability >= min_probability) & is_connected)
    confidence = scores.top_probability * scores.absorption_probability**ABSORPTION_EXPONENT
    return np.where(is_assigned, scores.top_class, NONE), confidence


def fill_unanimous_clusters(labels: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Returns `labels` [T], extended to the whole of each of the `clusters` [T] whose assigned nodes all agree."""
    is_voter = (clusters != NONE) & (labels != NONE)
    highest = np.full(len(labels), NONE)
    np.maximum.at(highest, clusters[is_voter], labels[is_voter])
    lowest = highest.copy()
    np.minimum.at(lowest, clusters[is_voter], labels[is_voter])
    is_filled = (clusters != NONE) & (lowest == highest)[clusters]
    return np.where(is_filled, highest[clusters], labels)
