"""Parses the columns of a manifest, and reconciles the rows of one image, tracklet or video."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from reid_toolkit.data.annotations import is_placeholder, normalize_names
from reid_toolkit.data.directory_tree import Row
from reid_toolkit.data.samples import INFRARED, UNKNOWN_FRAME, Samples
from reid_toolkit.errors import UserError, make_unknown_name_error

FRAME_PATTERN = re.compile(r"(\d{1,15})([.,]00?)?")  # 1.000 could be a thousand
MAX_NAME_LENGTH = 255

type Locator = Callable[[int], str]  # from a row index to its location, for messages


def read_column(rows: list[Row], column: str) -> list[str]:
    """Returns the cells of `column` in `rows`, which are empty if it is absent."""
    return [row[column] for row in rows] if column in rows[0] else [""] * len(rows)


def read_names(rows: list[Row], column: str, locate: Locator, notes: list[str]) -> list[str]:
    """Returns the normalized names in `column` of `rows`. Messages on their spelling are appended to `notes`."""
    values = read_column(rows, column)
    longest = max(values, key=len)
    if len(longest) > MAX_NAME_LENGTH:
        raise UserError(
            f"{locate(values.index(longest))}: the {column} has {len(longest):,} characters; "
            f"the limit is {MAX_NAME_LENGTH}."
        )
    return normalize_names(values, column, notes)


def decode_values(values: list[str], column: str, meanings: Mapping[str, Any], locate: Locator) -> list[Any]:
    """Looks each of `values` up in `meanings`, ignoring case. A placeholder means the same as an empty cell."""
    meaning_by_value = {}
    for value in dict.fromkeys(values):
        name = "" if is_placeholder(value) else value.lower()
        if name not in meanings:
            error = make_unknown_name_error(column, value[:MAX_NAME_LENGTH], filter(None, meanings))
            raise UserError(f"{locate(values.index(value))}: {error}")
        meaning_by_value[value] = meanings[name]
    return [meaning_by_value[value] for value in values]


def parse_frames(values: list[str], locate: Locator) -> list[int]:
    """Returns the frame number in each of `values`, or UNKNOWN_FRAME."""
    frame_by_value = {}
    for value in dict.fromkeys(values):
        if match := FRAME_PATTERN.fullmatch(value):
            frame_by_value[value] = int(match[1])
        elif not value or is_placeholder(value):
            frame_by_value[value] = UNKNOWN_FRAME
        else:
            raise UserError(f"{locate(values.index(value))}: frame must be a non-negative integer, got '{value[:80]}'.")
    return [frame_by_value[value] for value in values]


def separate_videos(
    videos: list[str], cameras: list[str], tracklets: list[str], frames: list[int]
) -> tuple[list[str], list[int]]:
    """Returns `tracklets` and `frames` such that no two `videos` of one camera share a tracklet name or a frame."""
    index_by_video: dict[str, dict[str, int]] = defaultdict(dict)  # by camera
    for camera, video in zip(cameras, videos):
        index_by_video[camera].setdefault(video, len(index_by_video[camera]))
    frame_stride = 2 * (max(frames) + 1)  # leaves a gap, so that no track seems to continue in the next video
    unique_tracklets = [
        f"{video}/{tracklet}" if tracklet and len(index_by_video[camera]) > 1 else tracklet
        for video, camera, tracklet in zip(videos, cameras, tracklets)
    ]
    unique_frames = [
        frame if frame == UNKNOWN_FRAME else frame + frame_stride * index_by_video[camera][video]
        for video, camera, frame in zip(videos, cameras, frames)
    ]
    return unique_tracklets, unique_frames


def qualify_tracklet(tracklet: str, camera: str, modality: int) -> str:
    """Returns a unique name for `tracklet`, since each camera's tracker numbers its tracks independently."""
    if tracklet and camera:
        return f"{tracklet} of camera {camera}"
    if tracklet and modality == INFRARED:
        return f"{tracklet} in infrared"
    return tracklet


def fill_duplicates(paths: list[str], values: list[str]) -> list[str]:
    """Fills each empty value from another row of the same path."""
    value_by_path = {path: value for path, value in zip(paths, values) if value}
    return [value or value_by_path.get(path, "") for path, value in zip(paths, values)]


def propagate_labels(samples: Samples, labels: np.ndarray, locate: Locator) -> np.ndarray:
    """Propagates `labels` [N] to the rows of the same image, then of the same tracklet. A conflict is an error."""
    identities: list[str] = labels.tolist()
    for group_type, groups in (("image", samples.image.tolist()), ("tracklet", samples.tracklet.tolist())):
        first_index_by_group: dict[str, int] = {}
        for index, (group, identity) in enumerate(zip(groups, identities)):
            first_index = first_index_by_group.setdefault(group, index) if group and identity else index
            if identities[first_index] != identity:
                raise UserError(
                    f"The {group_type} {group} is '{identities[first_index]}' at {locate(first_index)} and "
                    f"'{identity}' at {locate(index)}. It can have only one identity."
                )
        identities = [identities[first_index_by_group.get(group, index)] for index, group in enumerate(groups)]
    return np.array(identities, str)
