"""Turns a tracker's output and its video into crops and a `custom` CSV file."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from reid_toolkit.console import log_message, track_progress
from reid_toolkit.data.manifest import DIRECTORY_TABLE
from reid_toolkit.data.samples import group_indices
from reid_toolkit.errors import require
from reid_toolkit.storage.files import read_text
from reid_toolkit.tracking.crop_directory import TRACKS_FILE, add_camera, check_new_camera, encode_camera_name
from reid_toolkit.tracking.frames import FrameSource, open_frames
from reid_toolkit.tracking.selection import MIN_HEIGHT, MIN_WIDTH, convert_mot_boxes, is_large_enough, select_boxes
from reid_toolkit.tracking.tracks import Tracks, read_mot_file, read_ultralytics_directory, write_mot_file

JPEG_QUALITY = 95
MAX_OUTSIDE_FRACTION = 0.2  # of the boxes' centers


@dataclass(frozen=True)
class CropSummary:
    """The `table_file` that `crop_tracks` extended, by `crop_count` crops of `tracklet_count` tracklets."""

    table_file: Path
    crop_count: int
    tracklet_count: int


def crop_tracks(
    tracks_path: Path,
    video: Path,
    camera: str,
    output_directory: Path,
    crops_per_track: int = 8,
    class_id: int | None = None,
    first_frame: int | None = None,
    replace: bool = False,
) -> CropSummary:
    """Adds the crops of one camera to `output_directory` and its crops.csv. After an error, both are unchanged.

    Args:
        tracks_path: A MOTChallenge text file, or a directory of ultralytics label files.
        video: The video that was tracked, or a directory of its frames.
        camera: The camera's name.
        output_directory: It is created if necessary.
        crops_per_track: The maximum number of crops of one track.
        class_id: The class to keep. By default the person class, if there are several.
        first_frame: The number of the video's first frame. By default 0 if the tracks have a frame 0, else 1.
        replace: Whether to discard the crops and rows that `camera` already has.
    """
    require(crops_per_track >= 1, f"--crops-per-track must be at least 1, got {crops_per_track}.")
    check_new_camera(output_directory, camera, replace)
    camera_directory = (output_directory / encode_camera_name(camera)).resolve()
    for path in (tracks_path, video):
        require(not path.resolve().is_relative_to(camera_directory), f"--replace would delete the input {path}.")
    notes: list[str] = []
    with open_frames(video) as frames:
        if tracks_path.is_dir():
            tracks = read_ultralytics_directory(tracks_path, frames.size, frames.stems, notes, class_id)
        else:
            tracks = read_mot_file(tracks_path, notes, class_id)
        if first_frame is None:
            first_frame = min(int(tracks.frames.min()), 1)
        _check_frame_size(tracks, tracks_path, frames.size, video)
        frame_range = _FrameRange(tracks_path, video, first_frame, int(tracks.frames.min()), int(tracks.frames.max()))
        if frames.frame_count or frame_range.first_tracked < first_frame:
            frame_range.check(frames.frame_count)
        selected, corners = _select_crops(tracks, tracks_path, frames.size, crops_per_track, notes)
        names = [f"{track_id}_{frame:06d}.jpg" for track_id, frame in zip(selected.ids, selected.frames)]

        output_directory.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", suffix=".partial", dir=output_directory) as temporary_directory:
            staging_directory = Path(temporary_directory) / "crops"
            write_mot_file(staging_directory / TRACKS_FILE, tracks)
            paths = [staging_directory / name for name in names]
            frame_indices = selected.frames - first_frame
            frame_range.check(_save_crops(frames, frame_range.frame_count, frame_indices, corners, paths))
            prefix = encode_camera_name(camera)
            rows = [
                {"path": f"{prefix}/{name}", "camera": camera, "tracklet": str(track_id), "frame": str(frame)}
                for name, track_id, frame in zip(names, selected.ids, selected.frames)
            ]
            add_camera(output_directory, camera, staging_directory, rows, replace)
    for note in notes:
        log_message(note)
    return CropSummary(output_directory / DIRECTORY_TABLE, len(rows), len(np.unique(selected.ids)))


@dataclass(frozen=True)
class _FrameRange:
    """The frames that the tracks in `tracks_path` span, and the number `first_frame` at which `video` starts."""

    tracks_path: Path
    video: Path
    first_frame: int
    first_tracked: int
    last_tracked: int

    @property
    def frame_count(self) -> int:
        """The number of frames that the video must have."""
        return self.last_tracked - self.first_frame + 1

    def check(self, actual_frame_count: int) -> None:
        """Raises `UserError` unless a video of `actual_frame_count` frames contains the range."""
        require(self.first_tracked >= self.first_frame, f"{self.tracks_path} has a frame 0. Omit --first-frame 1.")
        require(
            actual_frame_count >= self.frame_count,
            f"{self.tracks_path} has boxes up to frame {self.last_tracked:,}, but {self.video} has only "
            f"{actual_frame_count:,} frames, numbered from {self.first_frame}. Pass the video that was tracked.",
        )


def _check_frame_size(tracks: Tracks, tracks_path: Path, frame_size: tuple[int, int], video: Path) -> None:
    """Raises `UserError` if the boxes, or the seqinfo.ini of a MOTChallenge sequence, belong to another size."""
    mismatch = f"{tracks_path} does not fit {video}, whose frames are {frame_size[0]} x {frame_size[1]} pixels"
    hint = "Pass the video that was tracked, at the same resolution."
    sequence_file = tracks_path.absolute().parent.parent / "seqinfo.ini"
    if sequence_file.is_file():
        fields = dict(re.findall(r"(imWidth|imHeight)\s*=\s*(\d{1,9})", read_text(sequence_file)))
        size = int(fields.get("imWidth", frame_size[0])), int(fields.get("imHeight", frame_size[1]))
        require(size == frame_size, f"{mismatch}: {sequence_file} says {size[0]} x {size[1]}. {hint}")
    starts = tracks.boxes[:, :2]
    sizes = tracks.boxes[:, 2:]
    centers = starts + sizes / 2
    is_outside = ((centers < 0) | (centers > frame_size)).any(1)
    right, bottom = (starts + sizes).max(0)
    require(
        is_outside.mean() <= MAX_OUTSIDE_FRACTION,
        f"{mismatch}: {is_outside.mean():.0%} of the boxes are centered outside them, and they extend to "
        f"{right:.0f} x {bottom:.0f}. {hint} Boxes must be left, top, width, height.",
    )


def _select_crops(
    tracks: Tracks, tracks_path: Path, frame_size: tuple[int, int], crops_per_track: int, notes: list[str]
) -> tuple[Tracks, np.ndarray]:
    """Returns the boxes to crop and their clipped corners, and appends the counts of unusable boxes to `notes`."""
    corners = convert_mot_boxes(tracks.boxes, frame_size)
    is_usable = is_large_enough(corners)
    description = f"empty or smaller than {MIN_WIDTH} x {MIN_HEIGHT} pixels within the frame"
    require(is_usable.any(), f"Every box of {tracks_path} is {description}. MOTChallenge boxes are in pixels.")
    if not is_usable.all():
        notes.append(f"Skipped {(~is_usable).sum():,} boxes that are {description}.")
    if lost_count := len(np.setdiff1d(tracks.ids, tracks.ids[is_usable])):
        notes.append(f"Skipped {lost_count:,} tracks that have no other box.")
    indices = np.flatnonzero(is_usable)[select_boxes(tracks[is_usable], corners[is_usable], crops_per_track)]
    return tracks[indices], corners[indices]


def _save_crops(
    frames: FrameSource, frame_count: int, frame_indices: np.ndarray, corners: np.ndarray, paths: list[Path]
) -> int:
    """Reads `frame_count` frames, and saves box `corners[i]` of frame `frame_indices[i]` as `paths[i]`.

    Returns the number of frames read, which is lower if the video ends first.
    """
    crops_by_frame = {int(frame_indices[indices[0]]): indices for indices in group_indices(frame_indices)}
    read_count = 0
    for frame in track_progress(islice(frames, frame_count), "Cropping", frame_count):
        if read_count in crops_by_frame:
            indices = crops_by_frame[read_count]
            for index, image in zip(indices, frames.crop(frame, corners[indices])):
                image.save(paths[index], quality=JPEG_QUALITY, subsampling=0)
        read_count += 1
    return read_count
