"""Finds the tracks that may continue one another, from their boxes alone.

The constants come from a logistic regression on simulated walks, with features of Market-1501's training identities.
"""

import numpy as np

from reid_toolkit.data.samples import group_indices
from reid_toolkit.neighbors.linkage_continuations import MAX_GAP_FRAMES, Continuations
from reid_toolkit.tracking.tracks import Tracks

VELOCITY_BOX_COUNT = 20
MIN_SPEED = 1e-3  # box heights per frame
# The expected position error is BOX_NOISE box heights, plus EXTRAPOLATION_NOISE of the distance traveled in the gap.
BOX_NOISE = 0.05
EXTRAPOLATION_NOISE = 0.4
# Costs are in the z-scores of `link_features`.
BASE_COST = -13.6
UNCERTAINTY_WEIGHT = 5.7
POSITION_WEIGHT = 2.5
HEIGHT_WEIGHT = 3.3
VELOCITY_WEIGHT = 1.5
MAX_COST = 6.0  # a pair that scores more is linked by appearance alone


def find_continuations(tracks: Tracks) -> Continuations:
    """Pairs the index of one track's last box with that of a later track's first box, where their motions agree.

    The gap is crossed at the mean of the two velocities, which is exact for a constant acceleration. Distances are in
    box heights and errors are relative to the speed, so the resolution and the frame rate cancel. `tracks` must be
    ordered by ID and frame.
    """
    members = group_indices(tracks.ids)
    firsts = np.array([track[0] for track in members])
    lasts = np.array([track[-1] for track in members])
    box_counts = np.minimum(lasts - firsts + 1, VELOCITY_BOX_COUNT)
    entry_states, entry_velocities = _fit_lines(tracks, firsts, box_counts, direction=1)
    exit_states, exit_velocities = _fit_lines(tracks, lasts, box_counts, direction=-1)
    median_speed = np.median(np.linalg.norm(exit_velocities[:, :2], axis=1) / tracks.boxes[lasts, 3])

    earlier, later = _list_successors(tracks.frames[firsts], tracks.frames[lasts])
    pairs = np.column_stack([lasts[earlier], firsts[later]])
    gaps = np.diff(tracks.frames[pairs])
    heights = tracks.boxes[pairs, 3].mean(1, keepdims=True)
    velocity_changes = (entry_velocities[later] - exit_velocities[earlier]) / heights
    entry_weights = box_counts[later] / (box_counts[earlier] + box_counts[later])
    velocities = exit_velocities[earlier] / heights + entry_weights[:, None] * velocity_changes
    speeds = np.maximum((np.linalg.norm(velocities[:, :2], axis=1, keepdims=True) + median_speed) / 2, MIN_SPEED)
    deviations = BOX_NOISE + EXTRAPOLATION_NOISE * gaps * speeds
    errors = ((entry_states[later] - exit_states[earlier]) / heights - gaps * velocities) / deviations
    # The velocity of a short track is unreliable, so a change from it counts less.
    reliabilities = np.minimum(box_counts[earlier], box_counts[later]) / VELOCITY_BOX_COUNT
    velocity_errors = reliabilities[:, None] * velocity_changes[:, :2] / speeds

    costs = BASE_COST + UNCERTAINTY_WEIGHT * np.log(deviations[:, 0] / BOX_NOISE)
    costs += POSITION_WEIGHT * np.log1p(np.square(errors).sum(1))
    costs += HEIGHT_WEIGHT * np.log1p(np.square(errors[:, 2]))
    costs += VELOCITY_WEIGHT * np.log1p(np.square(velocity_errors).sum(1))
    return Continuations(pairs[costs < MAX_COST], costs[costs < MAX_COST])


def _fit_lines(
    tracks: Tracks, end_indices: np.ndarray, box_counts: np.ndarray, direction: int
) -> tuple[np.ndarray, np.ndarray]:
    """Fits `box_counts` [T] boxes by least squares, starting at `end_indices` [T] and stepping by `direction`.

    Returns:
        The center x, center y and height [T, 3] at `end_indices`, in pixels, and their change [T, 3] per frame.
    """
    steps = np.arange(VELOCITY_BOX_COUNT)
    indices = end_indices[:, None] + direction * np.minimum(steps, box_counts[:, None] - 1)
    is_used = (steps < box_counts[:, None])[..., None]
    boxes = tracks.boxes[indices]
    states = np.concatenate([boxes[..., :2] + boxes[..., 2:] / 2, boxes[..., 3:]], axis=2)
    times = (tracks.frames[indices] - tracks.frames[end_indices, None])[..., None]
    mean_times = times.mean(1, where=is_used)
    centered_times = np.where(is_used, times - mean_times[:, None], 0)
    # The ridge of 1 gives a track of one box a velocity of 0.
    velocities = (centered_times * states).sum(1) / (np.square(centered_times).sum(1) + 1)
    return states.mean(1, where=is_used) - velocities * mean_times, velocities


def _list_successors(first_frames: np.ndarray, last_frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the earlier [M] and the later [M] track of each pair with a gap of 1 to MAX_GAP_FRAMES."""
    order = np.argsort(first_frames, kind="stable")
    windows = np.searchsorted(first_frames[order], last_frames[:, None] + (0, MAX_GAP_FRAMES), "right")
    earlier = np.arange(len(order)).repeat(windows[:, 1] - windows[:, 0])
    return earlier, np.concatenate([order[start:end] for start, end in windows])
