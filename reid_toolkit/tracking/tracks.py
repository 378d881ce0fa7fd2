"""Reads trackers' output, as MOTChallenge text or ultralytics label files, and writes MOTChallenge text."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from reid_toolkit.errors import UserError, require
from reid_toolkit.storage.files import read_text, write_atomically

MOT_COLUMNS = "frame, id, left, top, width, height"
MAX_COLUMN_COUNT = 10
MAX_HEADER_LINES = 3
MAX_LINE_LENGTH = 1000  # some trackers append each box's features, which are not read
MAX_MAGNITUDE = 1e15  # float64 holds every integer up to it
PERSON_CLASSES = (0, 1)  # in COCO; in MOTChallenge, which has no class 0


@dataclass(frozen=True)
class Tracks:
    """The boxes of one camera.

    Attributes:
        frames: int64 [N], as numbered in the track file.
        ids: int64 [N] track IDs.
        boxes: float64 [N, 4] left, top, width and height in pixels. The top left pixel is (1, 1).
        scores: float64 [N] detection confidence or visibility. Higher is better.
    """

    frames: np.ndarray
    ids: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, indices: np.ndarray) -> Self:
        return type(self)(self.frames[indices], self.ids[indices], self.boxes[indices], self.scores[indices])


def read_mot_file(file: Path, notes: list[str], class_id: int | None = None) -> Tracks:
    """Reads the MOTChallenge text `file`, and appends to `notes` a count of each type of row that it omits.

    Only boxes of `class_id` are kept. By default that is the person class, if the file has several classes.
    """
    values, line_numbers = _read_numbers(file, 6, MOT_COLUMNS)
    require(len(values), f"{file} contains no boxes.")
    is_invalid = (values[:, :2] % 1 != 0).any(1) | (values[:, 0] < 0)
    require(
        not is_invalid.any(),
        f"{file}, line {line_numbers[is_invalid.argmax()]}: frame must be a non-negative integer and id an integer. "
        f"The columns are {MOT_COLUMNS}. For ultralytics labels, pass their directory.",
    )
    scores, classes, visibilities, last_column = values[:, 6:].T
    if not np.isnan(last_column).all():  # with ten columns, the last three are world coordinates
        classes = np.full(len(values), np.nan)
    elif np.isin(scores, (0, 1)).all() and ((visibilities >= 0) & (visibilities <= 1)).all():
        scores = visibilities  # or boxmot's confidence, before its version 17
    is_ignored = (values[:, 6] == 0) & (values[:, 6] != 0).any()
    if is_ignored.any():
        notes.append(f"Skipped {is_ignored.sum():,} boxes that are flagged 0 in column 7.")
    frames, ids = values[:, :2].T.astype(np.int64)
    tracks = Tracks(frames, ids, values[:, 2:6], np.nan_to_num(scores, nan=1.0))
    indices = np.flatnonzero(~is_ignored)
    indices = indices[_select_tracked_class(file, tracks.ids[indices], classes[indices], class_id, notes)]
    return _remove_duplicates(file, tracks[indices], line_numbers[indices], notes)


def read_ultralytics_directory(
    directory: Path, frame_size: tuple[int, int], frame_stems: Sequence[str], notes: list[str], class_id: int | None
) -> Tracks:
    """Reads the files that ultralytics writes with `save_txt`, one per frame.

    Args:
        directory: The directory of label files, or the one that contains it as `labels`.
        frame_size: The frames' width and height in pixels.
        frame_stems: The names of the frames' image files without suffix, or none for a video, whose label files end
            in the frame number.
        notes: Receives a count of each type of row that is omitted.
        class_id: As for `read_mot_file`.
    """
    directory = directory / "labels" if (directory / "labels").is_dir() else directory
    files = sorted(file for file in directory.glob("*.txt") if not file.name.startswith("."))
    require(files, f"{directory} contains no ultralytics label files (*.txt). For MOTChallenge text, pass the file.")
    frame_by_stem = {stem: frame for frame, stem in enumerate(frame_stems, 1)}
    video_names = set()
    tables = []
    frames: list[int] = []
    for file in files:
        frame = frame_by_stem.get(file.stem)
        if frame is None:
            match = re.fullmatch(r"(.*?)(\d{1,15})", file.stem)
            if match is None:
                raise UserError(f"{file} is not named after a frame, as video_12.txt is. For MOT text, pass the file.")
            video_names.add(match[1])
            frame = int(match[2])
        values, line_numbers = _read_numbers(file, 5, "class, center x, center y, width, height")
        is_invalid = (np.abs(values[:, 1:5]) > 2).any(1) | ~np.isnan(values[:, 7])
        if is_invalid.any():
            raise UserError(
                f"{file}, line {line_numbers[is_invalid.argmax()]}: expected a normalized box, as "
                "'class cx cy w h [conf] [id]'. For MOTChallenge text, pass the file and not its directory."
            )
        tables.append(values)
        frames += [frame] * len(values)
    require(len(video_names) <= 1, f"{directory} contains the labels of several videos. Give each its own directory.")

    values = np.concatenate(tables)
    has_confidence = not np.isnan(values[:, 6]).all() or (np.nan_to_num(values[:, 5]) % 1).any()
    ids = np.nan_to_num(values[:, 6 if has_confidence else 5], nan=-1).astype(np.int64)
    scores = np.nan_to_num(values[:, 5], nan=1.0) if has_confidence else np.ones(len(values))
    sizes = values[:, 3:5] * frame_size
    boxes = np.hstack([values[:, 1:3] * frame_size - sizes / 2 + 1, sizes])
    tracks = Tracks(np.array(frames, np.int64), ids, boxes, scores)
    tracks = tracks[_select_tracked_class(directory, ids, values[:, 0], class_id, notes)]
    return _remove_duplicates(directory, tracks, None, notes)


def write_mot_file(file: Path, tracks: Tracks) -> None:
    """Writes `tracks` to `file` atomically, in the ten columns of MOTChallenge results, by frame and ID."""
    tracks = tracks[np.lexsort((tracks.ids, tracks.frames))]
    scores = np.where(tracks.scores == 0, 1e-6, tracks.scores)  # evaluators ignore a row with 0 in column 7
    rows = np.column_stack([tracks.frames, tracks.ids, tracks.boxes, scores]).tolist()
    with write_atomically(file) as temporary_path, temporary_path.open("w", encoding="ascii") as stream:
        stream.writelines("{:.0f},{:.0f},{:.7g},{:.7g},{:.7g},{:.7g},{:.6g},-1,-1,-1\n".format(*row) for row in rows)


def _read_numbers(file: Path, min_column_count: int, column_names: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of `file` as [N, MAX_COLUMN_COUNT], padded with NaN, and their line numbers [N]."""
    lines = read_text(file).splitlines()
    values = np.full((len(lines), MAX_COLUMN_COUNT), np.nan)
    line_numbers: list[int] = []
    for line_number, line in enumerate(lines, 1):
        cells = _split_cells(line)
        if not cells or cells[0].startswith("#"):
            continue
        if not line_numbers and line_number <= MAX_HEADER_LINES and cells[0][:1].isalpha():
            _check_header(file, line, column_names)
            continue
        try:
            row = list(map(float, cells))
        except ValueError:
            row = []
        if len(row) < min_column_count or not sum(map(abs, row)) < MAX_MAGNITUDE:
            raise UserError(
                f"{file}, line {line_number}: expected {min_column_count} or more finite numbers ({column_names}), "
                f"got '{line[:80]}'."
            )
        values[len(line_numbers), : len(row)] = row
        line_numbers.append(line_number)
    return values[: len(line_numbers)], np.array(line_numbers)


def _split_cells(line: str) -> list[str]:
    """Splits `line` at semicolons, tabs, commas or spaces. With the first two, a comma is a decimal separator."""
    delimiter = next((character for character in ";\t," if character in line), " ")
    line = line[:MAX_LINE_LENGTH].strip().rstrip(delimiter)
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])[:MAX_COLUMN_COUNT]
    return cells if delimiter == "," else [cell.replace(",", ".") for cell in cells]


def _check_header(file: Path, line: str, column_names: str) -> None:
    """Rejects a header that announces corner coordinates, or the frame in another column than the first."""
    names = re.split(r"[,;\t]", line.lower())
    has_corners = re.search(r"\b(x2|x_?max|(bb_)?right)\b", line.lower())
    has_late_frame = "frame" not in names[0] and any("frame" in name for name in names)
    require(not has_corners and not has_late_frame, f"{file} has the header '{line[:80]}'; expected {column_names}.")


def _select_tracked_class(
    source: Path, ids: np.ndarray, classes: np.ndarray, class_id: int | None, notes: list[str]
) -> np.ndarray:
    """Returns a mask of the boxes that have a track ID and belong to `class_id`, by default the person class."""
    is_tracked = ids >= 0
    require(is_tracked.any(), f"{source} contains no track IDs, as in a detector's output. Run a tracker on it first.")
    if not is_tracked.all():
        notes.append(f"Skipped {(~is_tracked).sum():,} boxes that have no track ID.")
    present = np.unique(classes[is_tracked & (classes >= 0) & (classes % 1 == 0)]).astype(np.int64).tolist()
    if class_id is None and len(present) <= 1:
        return is_tracked
    if class_id is None:
        class_id = next((index for index in PERSON_CLASSES if index in present), PERSON_CLASSES[0])
    require(
        class_id in present, f"{source} has no box of class {class_id}; its classes are {present[:20]}. Set --class."
    )
    is_selected = is_tracked & (classes == class_id)
    if other_count := (is_tracked & ~is_selected).sum():
        notes.append(f"Skipped {other_count:,} boxes whose class is not {class_id}. --class selects another.")
    return is_selected


def _remove_duplicates(source: Path, tracks: Tracks, line_numbers: np.ndarray | None, notes: list[str]) -> Tracks:
    """Returns `tracks` by ID and frame, without repeated rows. Two boxes for one ID in one frame are an error."""
    order = np.lexsort((tracks.frames, tracks.ids))
    tracks = tracks[order]
    is_repeated = (np.diff(tracks.ids) == 0) & (np.diff(tracks.frames) == 0)
    conflicts = np.flatnonzero(is_repeated & np.diff(tracks.boxes, axis=0).any(1))
    if len(conflicts):
        index = conflicts[0]
        location = "" if line_numbers is None else ", lines {} and {}".format(*line_numbers[order[index : index + 2]])
        raise UserError(
            f"{source}{location}: track {tracks.ids[index]} has two boxes in frame {tracks.frames[index]}. "
            "If the tracker appended a second run to its output, keep only one run."
        )
    if is_repeated.any():
        notes.append(f"Skipped {is_repeated.sum():,} repeated boxes.")
    return tracks[np.append(True, ~is_repeated)]
