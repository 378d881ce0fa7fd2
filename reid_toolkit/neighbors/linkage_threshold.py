"""Chooses from the data the score at which the linking of tracklets stops."""

import math

import numpy as np
from scipy import special

from reid_toolkit.neighbors.linkage_tree import MergeTree, build_membership, score_pairs
from reid_toolkit.neighbors.similarity import iterate_slices

MIN_SCORE = 0.5  # scores are z-scores
# The threshold as a fraction of the linked pairs' mean score. It falls with the mean number of links per tracklet,
# because the mean score between larger clusters is less noisy.
LINKS_PER_TRACKLET = (1, 12)
THRESHOLD_RATIOS = (0.7, 0.58)
ONE_TRACK_RATIO_FACTOR = 0.85  # under that rule a wrong link cannot grow into a large wrong cluster
MAX_FALSE_DISCOVERY_RATE = 0.4
ALTERNATIVE_COUNT = 5
MIN_TESTED_CLUSTER_COUNT = 15  # with fewer, the mean margin is too noisy
# The mean margin is about 1.4 where no identity has two tracklets, and 2 to 4 where many do.
MEAN_MARGINS = (1.4, 1.8)
THRESHOLD_FACTORS = (1.5, 1.0)
CHUNK_SIZE = 4096


def choose_threshold(tree: MergeTree, null_variance: float, one_track_per_camera: bool) -> float:
    """Returns the score at which to cut `tree`, a dendrogram of tracklets whose pair scores are standardized.

    It lies just under the lowest merge that passes two tests. The merge's score reaches a fraction of the mean score
    of all pairs linked so far, which estimates the score of a true match. And a normal distribution, fitted to the
    pairs that remain, would explain at most MAX_FALSE_DISCOVERY_RATE of the linked pairs (Benjamini-Hochberg), so that
    noise is not linked.

    Args:
        tree: The merges of single tracklets.
        null_variance: The mean square score of the pairs that compete for links, at least 1.
        one_track_per_camera: Whether that rule built `tree`.
    """
    tracklet_count = len(tree.clusters)
    link_counts = tree.link_counts.cumsum()
    link_sums = (tree.link_counts * tree.scores).cumsum()
    ratios = np.interp(np.log(2 * link_counts / tracklet_count), np.log(LINKS_PER_TRACKLET), THRESHOLD_RATIOS)
    if one_track_per_camera:
        ratios *= ONE_TRACK_RATIO_FACTOR
    is_similar = tree.scores >= ratios * link_sums / link_counts

    pair_count = math.comb(tracklet_count, 2)
    null_counts = np.maximum(pair_count / null_variance - link_counts, 1)
    null_means = -link_sums / null_counts
    null_squares = (pair_count - (tree.link_counts * tree.scores**2).cumsum()) / null_counts
    null_deviations = np.sqrt(np.maximum(null_squares - null_means**2, 1e-6))
    expected_counts = null_counts * special.ndtr((null_means - tree.scores) / null_deviations)
    is_significant = expected_counts <= MAX_FALSE_DISCOVERY_RATE * link_counts

    accepted = np.flatnonzero(is_similar & is_significant)
    if not len(accepted):
        return float(tree.scores.max(initial=0) + MIN_SCORE)
    # Halfway to the next merge, so that a clear gap gives confident links.
    return float(np.append(tree.scores, MIN_SCORE)[accepted[-1] : accepted[-1] + 2].mean())


def compute_threshold_factor(nodes: np.ndarray, neighbors: np.ndarray, clusters: np.ndarray) -> float:
    """Returns a factor of at least 1 for the threshold, which is larger if `clusters` look like chance matches.

    Different people can be more similar than normal noise explains, but then the next best people are nearly as
    similar. A node's margin is its mean score in its cluster less its best score outside, in units of the spacing of
    the best scores outside (the mean excess of ALTERNATIVE_COUNT of them over the next one).

    Args:
        nodes: [T, D] standardized features.
        neighbors: [T, K] nearest nodes of each node.
        clusters: [T] dense cluster indices at the threshold.
    """
    sizes = np.bincount(clusters)[clusters]
    is_outside = clusters[neighbors] != clusters[:, None]
    tested = np.flatnonzero((sizes > 1) & (is_outside.sum(1) > ALTERNATIVE_COUNT))
    if len(np.unique(clusters[tested])) < MIN_TESTED_CLUSTER_COUNT:
        return 1.0
    scores = score_pairs(nodes, tested.repeat(neighbors.shape[1]), neighbors[tested].ravel())
    outside_scores = np.where(clusters[scores.row] == clusters[scores.col], -np.inf, scores.data)
    alternatives = -np.sort(-outside_scores.reshape(len(tested), -1))
    spacing = (alternatives[:, :ALTERNATIVE_COUNT] - alternatives[:, ALTERNATIVE_COUNT, None]).mean()
    margin = (compute_peer_scores(nodes, clusters)[tested] - alternatives[:, 0]).mean()
    return float(np.interp(margin, spacing * np.array(MEAN_MARGINS), THRESHOLD_FACTORS))


def compute_peer_scores(nodes: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Returns the mean score [T] of each of `nodes` [T, D] with the rest of its cluster (`clusters` [T]), or 0."""
    sums = build_membership(clusters) @ nodes
    peer_sums = np.empty(len(nodes), np.float32)
    for chunk in iterate_slices(len(nodes), CHUNK_SIZE):
        peer_sums[chunk] = np.einsum("ij,ij->i", nodes[chunk], sums[clusters[chunk]] - nodes[chunk])
    return peer_sums / np.maximum(np.bincount(clusters)[clusters] - 1, 1)
