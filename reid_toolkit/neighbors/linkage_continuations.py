"""Repairs broken tracks: the end of a tracklet is matched to the start of at most one later tracklet."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import sparse

from reid_toolkit.neighbors.linkage_tree import score_pairs, share_token

MAX_GAP_FRAMES = 100
GAP_COST_RATIOS = (0.8, 1.1)  # of the linking threshold, at gaps of 0 and of MAX_GAP_FRAMES
MIN_CONTINUATION_SCORE = -1.5  # no motion outweighs a lower z-score


@dataclass(frozen=True)
class Continuations:
    """Candidates for the two sides of a break in a track.

    Attributes:
        pairs: [K, 2] the earlier and the later tracklet. No pair is listed twice.
        costs: [K] the z-score of appearance above which the pair is worth linking. Matching motion makes it negative.
    """

    pairs: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))
    costs: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __add__(self, other: Self) -> Self:
        return type(self)(np.concatenate([self.pairs, other.pairs]), np.concatenate([self.costs, other.costs]))


def find_frame_continuations(
    cameras: np.ndarray, tracklets: np.ndarray, frames: np.ndarray, candidates: np.ndarray, threshold: float
) -> Continuations:
    """Returns the `candidates` in which one tracklet starts soon after the other ends, in the same camera.

    Args:
        cameras: [T] camera index of each tracklet.
        tracklets: [N] tracklet index of each crop.
        frames: [N] frame of each crop, or -1.
        candidates: [M, 2] pairs of similar tracklets, in either order.
        threshold: The score that any two tracklets need to be linked.
    """
    is_known = frames >= 0
    first_frames = np.full(len(cameras), np.inf)
    last_frames = np.full(len(cameras), -np.inf)
    np.minimum.at(first_frames, tracklets[is_known], frames[is_known])
    np.maximum.at(last_frames, tracklets[is_known], frames[is_known])
    pairs = candidates[cameras[candidates[:, 0]] == cameras[candidates[:, 1]]]
    pairs = np.concatenate([pairs, pairs[:, ::-1]])
    gaps = first_frames[pairs[:, 1]] - last_frames[pairs[:, 0]]
    is_near = (gaps > 0) & (gaps <= MAX_GAP_FRAMES)
    pairs, indices = np.unique(pairs[is_near], axis=0, return_index=True)
    return Continuations(pairs, threshold * np.interp(gaps[is_near][indices], (0, MAX_GAP_FRAMES), GAP_COST_RATIOS))


def match_continuations(nodes: np.ndarray, continuations: Continuations, tokens: sparse.csr_array) -> np.ndarray:
    """Returns pairs [M, 2] whose score exceeds their cost, best first, using each end and each start at most once.

    The matching is greedy. An optimal assignment is no more accurate here, and takes quadratic time.

    Args:
        nodes: [T, D] standardized features.
        continuations: The pairs to choose from.
        tokens: [T, K] indicator matrix. Tracklets that share a token are never matched.
    """
    if not len(continuations.pairs):
        return continuations.pairs
    earlier, later = continuations.pairs.T
    scores = score_pairs(nodes, earlier, later).tocsr()[earlier, later]
    gains = scores - continuations.costs
    is_allowed = (gains > 0) & (scores >= MIN_CONTINUATION_SCORE) & ~share_token(tokens, earlier, later)
    successors: dict[int, int] = {}
    matched_starts = set()
    for end, start in continuations.pairs[is_allowed][np.argsort(-gains[is_allowed], kind="stable")].tolist():
        if end not in successors and start not in matched_starts:
            successors[end] = start
            matched_starts.add(start)
    return np.array(list(successors.items()), np.int64).reshape(-1, 2)
