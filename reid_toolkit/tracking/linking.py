"""Links tracklets whose features the caller has computed."""

from typing import Any

import numpy as np
import torch

from reid_toolkit.data.annotations import is_placeholder
from reid_toolkit.errors import UserError, require
from reid_toolkit.neighbors.linkage import link_features
from reid_toolkit.neighbors.similarity import l2_normalize


def link_tracklets(
    features: Any, cameras: Any, tracklets: Any, frames: Any = None, one_track_per_camera: bool = False
) -> np.ndarray:
    """Gives each tracklet a global identity, with no labels and no threshold.

    Args:
        features: An array or tensor [N, D], with one row for each crop, or for each tracklet.
        cameras: [N] camera of each row, as integers or text. None if there is only one.
        tracklets: [N] track ID of each row, which only needs to be unique within its camera. A row with -1, None or
            "" is a tracklet of its own.
        frames: [N] frame number of each row, or -1. Tracklets that overlap in time in one camera are never linked.
        one_track_per_camera: Whether each identity passes each camera at most once.

    Returns:
        int64 [N] identity of each row, numbered from 0. A tracklet that matches nothing has its own.
    """
    if getattr(features, "shape", ())[:1] == (0,):
        return np.empty(0, np.int64)
    row_count = len(l2_normalize(features))  # only validates: keeping the copy would double the memory
    rows = (
        features
        if isinstance(features, torch.Tensor)
        else torch.from_numpy(np.require(features, np.float32, ["C", "W"]))
    )
    camera_indices = _encode_column("cameras", np.zeros(row_count) if cameras is None else cameras, row_count) + 1
    track_indices = _encode_column("tracklets", tracklets, row_count)
    keys = np.where(track_indices < 0, -1 - np.arange(row_count), camera_indices * row_count + track_indices)
    tracklet_indices = np.unique(keys, return_inverse=True)[1]
    if frames is not None:
        frames = _convert_column("frames", frames, row_count)
        is_integer = frames.dtype.kind in "iuf" and np.isfinite(frames).all() and not (frames % 1).any()
        require(is_integer, "frames must be integers, with -1 for unknown.")
        frames = frames.astype(np.int64)
    links = link_features(rows, camera_indices, tracklet_indices, frames, one_track_per_camera=one_track_per_camera)
    return links.identities[tracklet_indices]


def _convert_column(name: str, values: Any, row_count: int) -> np.ndarray:
    try:
        column = np.asarray(values.cpu() if isinstance(values, torch.Tensor) else values)
    except ValueError:
        raise UserError(f"{name} must have one value for each of the {row_count:,} rows of features.") from None
    require(
        column.shape == (row_count,),
        f"{name} must have one value for each of the {row_count:,} rows of features, got shape {list(column.shape)}.",
    )
    return column


def _encode_column(name: str, values: Any, row_count: int) -> np.ndarray:
    """Returns an index [row_count] for each distinct one of `values`, or -1 for a placeholder."""
    column = _convert_column(name, values, row_count)
    names, indices = np.unique(column.astype(str) if column.dtype == object else column, return_inverse=True)
    is_unknown = np.array([not name or is_placeholder(name) for name in names.astype(str).tolist()])
    return np.where(is_unknown[indices], -1, indices)
