"""Chooses which boxes of each track to crop."""

import numpy as np

from reid_toolkit.data.samples import group_indices
from reid_toolkit.tracking.tracks import Tracks

MIN_WIDTH = 8  # pixels
MIN_HEIGHT = 16
REAR_OCCLUSION_WEIGHT = 0.3  # a person behind the box is clutter, and hides nothing
SIZE_WEIGHT = 0.2
SCORE_WEIGHT = 0.5
CENTER_WEIGHT = 0.02  # breaks ties towards the middle of a segment
MIN_RELATIVE_VISIBILITY = 0.6  # of the track's most visible box


def convert_mot_boxes(boxes: np.ndarray, frame_size: tuple[int, int]) -> np.ndarray:
    """Converts MOT `boxes` [N, 4] to zero-based left, top, right, bottom within `frame_size` (width, height)."""
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) - 1
    return corners.round().clip(0, np.tile(frame_size, 2)).astype(np.int64)


def is_large_enough(corners: np.ndarray) -> np.ndarray:
    """Returns a mask of the clipped boxes `corners` [N, 4] that reach MIN_WIDTH and MIN_HEIGHT."""
    return (corners[:, 2:] - corners[:, :2] >= (MIN_WIDTH, MIN_HEIGHT)).all(1)


def select_boxes(tracks: Tracks, corners: np.ndarray, max_crop_count: int) -> np.ndarray:
    """Returns the indices of at most `max_crop_count` boxes of each track, spread over its duration.

    A track's boxes that are not much more occluded than its best one are split into equal segments. Each segment gives
    the box with the best mix of visibility, size and score.

    Args:
        tracks: N boxes, by ID and frame.
        corners: [N, 4] the same boxes from `convert_mot_boxes`, none of them empty.
        max_crop_count: The number of segments.
    """
    visibilities = compute_visibilities(tracks, corners)
    heights = corners[:, 3] - corners[:, 1]
    scores = tracks.scores / max(np.abs(tracks.scores).max(), 1)
    selected = []
    for track in group_indices(tracks.ids):
        qualities = visibilities[track] + SIZE_WEIGHT * heights[track] / heights[track].max()
        qualities += SCORE_WEIGHT * scores[track]
        candidates = np.flatnonzero(visibilities[track] >= MIN_RELATIVE_VISIBILITY * visibilities[track].max())
        for segment in np.array_split(candidates, min(max_crop_count, len(candidates))):
            offsets = np.abs(np.linspace(-1, 1, len(segment)))
            selected.append(track[segment[(qualities[segment] - CENTER_WEIGHT * offsets).argmax()]])
    return np.array(selected)


def compute_visibilities(tracks: Tracks, corners: np.ndarray) -> np.ndarray:
    """Estimates the fraction [N] of each box that is inside the frame and not covered by another box of its frame.

    Of two overlapping boxes, the one with the lower bottom edge is taken to be nearer to the camera.
    """
    areas = (corners[:, 2:] - corners[:, :2]).prod(1)
    bottoms = tracks.boxes[:, 1] + tracks.boxes[:, 3]
    visibilities = np.minimum(areas / tracks.boxes[:, 2:].prod(1), 1)
    # Each pass pairs every box with the one `distance` positions later in the same frame.
    order = np.argsort(tracks.frames, kind="stable")
    frames = tracks.frames[order]
    positions = np.arange(len(order))
    for distance in range(1, len(order)):
        positions = positions[positions + distance < len(order)]
        positions = positions[frames[positions] == frames[positions + distance]]
        if not len(positions):
            break
        first = order[positions]
        second = order[positions + distance]
        sides = np.minimum(corners[first, 2:], corners[second, 2:]) - np.maximum(
            corners[first, :2], corners[second, :2]
        )
        overlaps = sides.clip(0).prod(1)
        for covered, covering in ((first, second), (second, first)):
            weights = np.where(bottoms[covering] >= bottoms[covered], 1, REAR_OCCLUSION_WEIGHT)
            visibilities[covered] *= 1 - weights * overlaps / areas[covered]
    return visibilities
