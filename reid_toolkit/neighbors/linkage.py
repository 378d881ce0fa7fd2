"""Links tracklets into identities, under constraints and with a threshold that is chosen from the data.

The constants of the `linkage_*` modules were tuned on the training identities of Market-1501 and VIPeR.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special
from torch import Tensor

from reid_toolkit.neighbors.knn import find_nearest_neighbors
from reid_toolkit.neighbors.linkage_constraints import (
    build_frame_tokens,
    build_pair_tokens,
    build_tokens,
    group_must_links,
    merge_must_links,
)
from reid_toolkit.neighbors.linkage_continuations import Continuations, find_frame_continuations, match_continuations
from reid_toolkit.neighbors.linkage_features import (
    compute_tracklet_features,
    estimate_null_variance,
    is_single_identity,
    standardize_scores,
)
from reid_toolkit.neighbors.linkage_threshold import (
    MIN_SCORE,
    choose_threshold,
    compute_peer_scores,
    compute_threshold_factor,
)
from reid_toolkit.neighbors.linkage_tree import build_membership, build_merge_tree, score_pairs

NEIGHBOR_COUNT = 24
NO_PAIRS = np.empty((0, 2), np.int64)


@dataclass(frozen=True)
class Links:
    """The result of `link_features`.

    Attributes:
        identities: int64 [T]. The given label of a tracklet's cluster, or else an index above every given label.
        confidences: float [T] in [0, 1]. It is 1 for a labeled tracklet, and 0.5 where another cluster, or none, would
            score as high. It ranks the tracklets, and is not a calibrated probability.
    """

    identities: np.ndarray
    confidences: np.ndarray


def link_features(
    features: Tensor,
    cameras: np.ndarray,
    tracklet_indices: np.ndarray,
    frames: np.ndarray | None = None,
    labels: np.ndarray | None = None,
    must_link: np.ndarray | None = None,
    cannot_link: np.ndarray | None = None,
    one_track_per_camera: bool = False,
    continuations: Continuations | None = None,
) -> Links:
    """Gives each of T tracklets an identity, by average linkage on features from which camera bias is removed.

    `labels` and `must_link` take precedence over `frames` and `one_track_per_camera`. The caller checks that they
    agree with each other and with `cannot_link`.

    Args:
        features: [N, D] features of the crops.
        cameras: [N] integer camera of each crop.
        tracklet_indices: [N] index in [0, T) of each crop's tracklet. Every index occurs.
        frames: [N] frame of each crop, or -1. Tracklets that overlap in time in one camera are never linked,
            and one that starts soon after another ends is a continuation.
        labels: [N] known class of each crop, or -1. Equal labels are linked, and different ones never are.
        must_link: [M, 2] pairs of crops whose tracklets are linked.
        cannot_link: [C, 2] pairs of crops whose tracklets are never linked.
        one_track_per_camera: Whether an identity has at most one tracklet in each camera.
        continuations: More pairs of tracklets that may be one broken track, for example by their motion. They are
            matched one to one, and linked first.
    """
    tracklet_count = tracklet_indices.max() + 1
    singletons = np.arange(tracklet_count, dtype=np.int32)
    tracklet_cameras = np.zeros(tracklet_count, np.int64)
    tracklet_cameras[tracklet_indices] = np.unique(cameras, return_inverse=True)[1]
    tracklet_labels = np.full(tracklet_count, -1)
    if labels is not None:
        np.maximum.at(tracklet_labels, tracklet_indices, labels)
    labeled = np.flatnonzero(tracklet_labels >= 0)

    exclusions = [build_pair_tokens(tracklet_count, NO_PAIRS if cannot_link is None else tracklet_indices[cannot_link])]
    if frames is not None:
        exclusions.append(build_frame_tokens(tracklet_cameras, tracklet_indices, frames))
    if one_track_per_camera:
        exclusions.append(build_tokens(tracklet_count, singletons, tracklet_cameras))
    tokens = sparse.hstack(exclusions, "csr")

    unit_features = compute_tracklet_features(features, tracklet_cameras[tracklet_indices], tracklet_indices)
    neighbors = find_nearest_neighbors(unit_features, NEIGHBOR_COUNT).indices[:, 0]
    candidates = np.column_stack([singletons.repeat(neighbors.shape[1]), neighbors.ravel()])[neighbors.ravel() >= 0]
    nodes = standardize_scores(unit_features).numpy()
    del unit_features
    tree = build_merge_tree(nodes, candidates, tokens, singletons, MIN_SCORE)
    threshold = choose_threshold(tree, estimate_null_variance(nodes, tracklet_cameras), one_track_per_camera)
    if not one_track_per_camera:  # that rule already bounds the chance links, and a weak model needs its true ones
        threshold *= compute_threshold_factor(nodes, neighbors, tree.cut(threshold))

    continuations = continuations or Continuations()
    has_motion = len(continuations.pairs) > 0
    if frames is not None:
        continuations += find_frame_continuations(tracklet_cameras, tracklet_indices, frames, candidates, threshold)
    matches = match_continuations(nodes, continuations, tokens)
    if len(matches):
        chains = build_merge_tree(nodes, matches, tokens, singletons, -np.inf).cut(-np.inf)
        tree = build_merge_tree(nodes, candidates, tokens, chains, threshold)
    clusters = tree.cut(threshold)
    # Chains from frames alone may join strangers, which would inflate the variation within a track.
    track_indices = tree.clusters[tracklet_indices] if has_motion else tracklet_indices
    may_be_one_identity = not tracklet_cameras.any() and tokens.sign().sum(0).max(initial=0) <= 1
    if may_be_one_identity and is_single_identity(features, track_indices):
        clusters = np.zeros_like(clusters)

    groups = group_must_links(tracklet_labels, NO_PAIRS if must_link is None else tracklet_indices[must_link])
    if len(labeled) or groups.max() + 1 < tracklet_count:
        # Each label is now one group, so a token that all labeled tracklets share separates the labels.
        tokens = sparse.hstack([tokens, build_tokens(tracklet_count, labeled, np.zeros_like(labeled))], "csr")
        clusters = merge_must_links(clusters, groups, tokens)
        clusters = build_merge_tree(nodes, candidates, tokens, clusters, threshold).cut(threshold)

    identities = np.full(clusters.max() + 1, -1)
    identities[clusters[labeled]] = tracklet_labels[labeled]
    is_novel = identities < 0
    identities[is_novel] = tracklet_labels.max() + 1 + np.arange(is_novel.sum())
    confidences = compute_confidences(nodes, candidates, clusters, threshold)
    confidences[labeled] = 1
    return Links(identities[clusters], confidences)


def compute_confidences(
    nodes: np.ndarray, candidates: np.ndarray, clusters: np.ndarray, threshold: float
) -> np.ndarray:
    """Returns the logistic of each node's margin over its best alternative, in units of half the `threshold`.

    Args:
        nodes: [T, D] standardized features.
        candidates: [M, 2] pairs of neighboring nodes.
        clusters: [T] dense cluster indices.
        threshold: The score of being alone in a cluster.
    """
    sizes = np.bincount(clusters).astype(np.float32)
    sums = build_membership(clusters) @ nodes
    scores = score_pairs(np.concatenate([nodes, sums]), candidates[:, 0], len(nodes) + clusters[candidates[:, 1]])
    scored_clusters = scores.col - len(nodes)
    is_own = scored_clusters == clusters[scores.row]
    has_peers = sizes[clusters] > 1
    own_scores = np.where(has_peers, compute_peer_scores(nodes, clusters), threshold)
    alternative_scores = np.where(has_peers, threshold, 0.0)
    np.maximum.at(alternative_scores, scores.row[~is_own], (scores.data / sizes[scored_clusters])[~is_own])
    return special.expit(2 * (own_scores - alternative_scores) / threshold)
