"""What is known about tracklets, as groups that must be linked and tokens that no two linked tracklets may share."""

import numpy as np
from scipy import sparse

from reid_toolkit.neighbors.linkage_tree import build_membership, find_components

MAX_GAP_STEPS = 4  # a gap of more than this many of a tracklet's median frame steps is an absence, not subsampling


def group_must_links(labels: np.ndarray, must_link: np.ndarray) -> np.ndarray:
    """Returns a group index per tracklet that joins equal `labels` [T] (-1: unknown) and `must_link` pairs [M, 2]."""
    labeled = np.flatnonzero(labels >= 0)
    same_label = labeled[_pair_with_first_member(labels[labeled])]
    return find_components(len(labels), np.concatenate([same_label, must_link]))


def merge_must_links(clusters: np.ndarray, groups: np.ndarray, tokens: sparse.csr_array) -> np.ndarray:
    """Merges the `clusters` [T] that must-link `groups` [T] connect, so that a must-link carries its neighbors along.

    A merged cluster in which two groups share a column of `tokens` [T, K] is split into its groups instead.
    """
    pairs = [_pair_with_first_member(partition) for partition in (clusters, groups)]
    merged = find_components(len(clusters), np.concatenate(pairs))
    merged_by_group = merged[np.unique(groups, return_index=True)[1]]
    holder_counts = (build_membership(merged_by_group) @ (build_membership(groups) @ tokens).sign()).tocoo()
    has_conflict = np.isin(merged, holder_counts.row[holder_counts.data > 1])
    return find_components(len(clusters), np.concatenate([pairs[0][~has_conflict], pairs[1]]))


def _pair_with_first_member(partition: np.ndarray) -> np.ndarray:
    """Returns [N, 2] pairs of each index and the first index with the same value of `partition` [N]."""
    _, first_indices, inverse = np.unique(partition, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(partition)), first_indices[inverse]])


def build_tokens(tracklet_count: int, tracklets: np.ndarray, tokens: np.ndarray) -> sparse.csr_array:
    """Returns the [tracklet_count, K] indicator matrix in which `tracklets[i]` holds `tokens[i]`."""
    shape = tracklet_count, tokens.max(initial=0) + 1
    return sparse.csr_array((np.ones(len(tokens), np.float32), (tracklets, tokens)), shape=shape)


def build_pair_tokens(tracklet_count: int, cannot_link: np.ndarray) -> sparse.csr_array:
    """Returns one token for each of the `cannot_link` pairs [M, 2] of tracklets."""
    return build_tokens(tracklet_count, cannot_link.ravel(), np.repeat(np.arange(len(cannot_link)), 2))


def build_frame_tokens(cameras: np.ndarray, tracklets: np.ndarray, frames: np.ndarray) -> sparse.csr_array:
    """Returns tokens that two tracklets share exactly if they are in view of one camera at the same time.

    Crops sample a track, so a tracklet is in view between its listed frames too, except during an absence.

    Args:
        cameras: [T] camera index of each tracklet.
        tracklets: [N] tracklet index of each observation.
        frames: [N] frame of each observation, or -1.
    """
    is_known = frames >= 0
    if not is_known.any():
        return sparse.csr_array((len(cameras), 0), dtype=np.float32)
    owners, starts, ends = _find_intervals(tracklets[is_known], frames[is_known])
    # Ranks on one time axis, on which the cameras follow one another.
    times = np.unique(np.concatenate([starts, ends]), return_inverse=True)[1].reshape(2, -1)
    starts, ends = times + cameras[owners] * times.size
    # Overlapping intervals both contain the last start before the earlier one's end.
    sorted_starts = np.sort(starts)
    instants = np.unique(sorted_starts[np.searchsorted(sorted_starts, ends, "right") - 1])
    first_tokens = np.searchsorted(instants, starts)
    token_counts = np.searchsorted(instants, ends, "right") - first_tokens
    shifts = np.repeat(first_tokens - (token_counts.cumsum() - token_counts), token_counts)
    return build_tokens(len(cameras), np.repeat(owners, token_counts), np.arange(len(shifts)) + shifts)


def _find_intervals(tracklets: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the tracklet, first frame and last frame of each interval without an absence."""
    order = np.lexsort((frames, tracklets))
    tracklets = tracklets[order]
    frames = frames[order]
    steps = np.diff(frames)
    is_continued = np.diff(tracklets) == 0

    is_step = is_continued & (steps > 0)
    step_owners = tracklets[1:][is_step]
    sorted_steps = steps[is_step][np.lexsort((steps[is_step], step_owners))]
    middles = (np.searchsorted(step_owners, step_owners) + np.searchsorted(step_owners, step_owners, "right")) // 2
    is_continued[is_step] = steps[is_step] <= MAX_GAP_STEPS * sorted_steps[middles]

    is_start = np.append(True, ~is_continued)
    return tracklets[is_start], frames[is_start], frames[np.append(~is_continued, True)]
