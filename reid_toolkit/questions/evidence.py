"""Estimates the probability that two groups of nodes show the same identity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from reid_toolkit.questions.partition import Partition, compute_norms

# Logistic regression weights for the columns of `compute_evidence`: one row for groups in two clusters, one for groups
# in one cluster. They were fitted to simulated answers about half of Market-1501's training identities, on the features
# of a weak and of a strong model (`python -m benchmarks.review fit`).
PRIOR_WEIGHTS = np.array(
    [
        [-2.4, 0.4, 0.8, -0.9, -0.3, -0.2, 2.2, 3.0],
        [-3.8, 2.4, 1.4, -0.5, 0.5, -1.0, 2.4, 0.0],
    ]
)
PRIOR_PRECISION = 2.0
MAX_NODE_COUNT = 20  # a larger group is no more evidence
NEWTON_STEP_COUNT = 8
DEFAULT_WITHIN_SIMILARITY = 0.5


@dataclass(frozen=True)
class Groups:
    """Sums over the nodes of K groups: `feature_sums` [K, D], `camera_counts` [K, bins] and `node_counts` [K]."""

    feature_sums: np.ndarray
    camera_counts: np.ndarray
    node_counts: np.ndarray

    @classmethod
    def of_clusters(cls, partition: Partition, clusters: Sequence[int] | np.ndarray) -> "Groups":
        """Returns the sums of whole `clusters`."""
        return cls(partition.feature_sums[clusters], partition.camera_counts[clusters], partition.node_counts[clusters])

    def __sub__(self, other: "Groups") -> "Groups":
        return Groups(
            self.feature_sums - other.feature_sums,
            self.camera_counts - other.camera_counts,
            self.node_counts - other.node_counts,
        )


def compute_within_similarity(partition: Partition) -> float:
    """Returns the median over clusters of the mean cosine between two nodes of a cluster."""
    groups = Groups.of_clusters(partition, np.flatnonzero(partition.node_counts > 1))
    if not len(groups.node_counts):
        return DEFAULT_WITHIN_SIMILARITY
    pair_sums = compute_norms(groups.feature_sums) ** 2 - groups.node_counts
    return max(float(np.median(pair_sums / (groups.node_counts * (groups.node_counts - 1)))), 0.05)


def compute_evidence(
    first: Groups, second: Groups, context: np.ndarray, within_similarity: float, is_split: bool
) -> np.ndarray:
    """Returns the regression inputs [K, PRIOR_WEIGHTS.size] for K pairs of groups. A side with one group broadcasts.

    The columns are 1, the cosine of the centroids, the mean cosine between nodes over `within_similarity`, the
    logarithms of the smaller and the larger node count, the cosine of the camera histograms, and the rows of
    `context` [1 or 2, K] over `within_similarity`. For a merge, they are the margin of the centroids' cosine over the
    best alternative, and the cosine of the closest nodes. For a split, it is the mean cosine to the sibling subtree.
    """
    products = (first.feature_sums * second.feature_sums).sum(1)
    camera_products = (first.camera_counts * second.camera_counts).sum(1)
    evidence = np.zeros((len(products), *PRIOR_WEIGHTS.shape))
    columns = evidence[:, int(is_split)].T
    columns[0] = 1
    columns[1] = products / (compute_norms(first.feature_sums) * compute_norms(second.feature_sums))
    columns[2] = products / (first.node_counts * second.node_counts * within_similarity)
    columns[3] = np.log(np.minimum(first.node_counts, second.node_counts).clip(max=MAX_NODE_COUNT))
    columns[4] = np.log(np.maximum(first.node_counts, second.node_counts).clip(max=MAX_NODE_COUNT))
    columns[5] = camera_products / (compute_norms(first.camera_counts) * compute_norms(second.camera_counts))
    columns[6 : 6 + len(context)] = context / within_similarity
    return evidence.reshape(len(products), PRIOR_WEIGHTS.size)


def fit_weights(evidence: np.ndarray, is_same: np.ndarray) -> np.ndarray:
    """Returns the MAP weights for answers `is_same` [A] with `evidence` [A, W], under a Gaussian at PRIOR_WEIGHTS."""
    prior = PRIOR_WEIGHTS.ravel()
    weights = prior.copy()
    for _ in range(NEWTON_STEP_COUNT):
        probabilities = expit(evidence @ weights)
        gradient = evidence.T @ (probabilities - is_same) + PRIOR_PRECISION * (weights - prior)
        curvatures = np.maximum(probabilities * (1 - probabilities), 0.1)  # the floor damps the step far from the fit
        hessian = (evidence.T * curvatures) @ evidence + PRIOR_PRECISION * np.eye(len(prior))
        weights -= np.linalg.solve(hessian, gradient)
    return weights
