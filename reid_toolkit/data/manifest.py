"""Reads a user's own images from a CSV file or a directory. Every command that takes such images uses this reader."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from reid_toolkit.data.annotations import (
    GALLERY,
    MODALITY_BY_NAME,
    QUERY,
    SPLIT_BY_NAME,
    TEST,
    is_placeholder,
)
from reid_toolkit.data.directory_tree import Row, read_directory_tree
from reid_toolkit.data.layout import list_images_recursively
from reid_toolkit.data.manifest_columns import (
    Locator,
    decode_values,
    fill_duplicates,
    parse_frames,
    propagate_labels,
    qualify_tracklet,
    read_column,
    read_names,
    separate_videos,
)
from reid_toolkit.data.samples import UNKNOWN, Samples
from reid_toolkit.errors import format_list, require
from reid_toolkit.options import BOOLEANS
from reid_toolkit.storage.table import read_table

INPUT_COLUMNS = ("path", "identity", "camera", "modality", "tracklet", "frame", "video", "split")
REVIEW_COLUMNS = ("guess", "confidence", "guess_confidence", "accepted", "different_from", "format_version")
COLUMN_ALIASES = {
    **dict.fromkeys(("file", "filename", "file_name", "filepath", "file_path", "image", "image_path"), "path"),
    **dict.fromkeys(("img", "img_path", "image_name"), "path"),
    **dict.fromkeys(("pid", "person", "person_id", "personid", "identity_id", "global_id", "label"), "identity"),
    **dict.fromkeys(("camid", "cam", "cam_id", "camera_id", "cameraid"), "camera"),
    **dict.fromkeys(("track", "track_id", "trackid", "tracker_id", "tracklet_id"), "tracklet"),
    **dict.fromkeys(("frame_id", "frame_index", "frame_idx", "frame_number"), "frame"),
    **dict.fromkeys(("video_id", "video_name", "sequence", "sequence_id", "clip", "clip_id"), "video"),
}
DECISIONS = BOOLEANS | {"": None, "x": True, "y": True, "n": False}
DIRECTORY_TABLE = "crops.csv"
PATH_SEPARATOR = "|"
OVERSIZED_IDENTITY_FACTOR = 20  # times the median image count


@dataclass(frozen=True)
class Manifest:
    """A user's images. Every sequence but `notes` has one element per input row, so an image may repeat.

    Attributes:
        samples: The annotations. A label is propagated to the other rows of its image and of its tracklet.
        split: TRAIN, QUERY, GALLERY, TEST or HELD_OUT.
        rows: The input cells, with absolute paths, standard column names, and accepted pseudo-labels as identities.
        notes: Messages for the user on how the input was interpreted.
        camera_names: The input's camera names, or UNKNOWN.
        tracklet_names: The input's tracklet names, which are unique only within a camera, or UNKNOWN.
        is_pseudo_label: Whether the identity is an accepted pseudo-label rather than a label that the user gave.
    """

    samples: Samples
    split: np.ndarray
    rows: list[Row]
    notes: list[str]
    camera_names: np.ndarray
    tracklet_names: np.ndarray
    is_pseudo_label: np.ndarray


def read_manifest(source: Path, skip_missing: bool = False) -> Manifest:
    """Reads `source`, a CSV file or a directory of images. docs/own_data.md describes both.

    A row whose image does not exist is an error. With `skip_missing` it is dropped, unless all rows would be.
    """
    require(source.exists(), f"There is no file or directory {source}. Pass a CSV file, or a directory of images.")
    notes: list[str] = []
    rows, locate = (
        _read_directory(source.resolve(), notes) if source.is_dir() else _read_csv(source, skip_missing, notes)
    )
    if "guess" in rows[0]:
        apply_decisions(rows, locate)

    paths = [row["path"] for row in rows]
    camera_names = fill_duplicates(paths, read_names(rows, "camera", locate, notes))
    tracklet_names = fill_duplicates(paths, read_names(rows, "tracklet", locate, notes))
    frames = parse_frames(fill_duplicates(paths, read_column(rows, "frame")), locate)
    if "video" in rows[0]:
        videos = fill_duplicates(paths, read_column(rows, "video"))
        tracklet_names, frames = separate_videos(videos, camera_names, tracklet_names, frames)
    modality_names = fill_duplicates(paths, read_column(rows, "modality"))
    modalities = decode_values(modality_names, "modality", MODALITY_BY_NAME, locate)
    camera_numbers = {name: number for number, name in enumerate(sorted({UNKNOWN, *camera_names}))}
    samples = Samples.of(
        paths,
        camera=[camera_numbers[name] for name in camera_names],
        modality=modalities,
        tracklet=list(map(qualify_tracklet, tracklet_names, camera_names, modalities)),
        frame=frames,
    )

    identities = read_names(rows, "identity", locate, notes)
    is_pseudo_label = [bool(row.get("guess")) and row["guess"] == row.get("identity") for row in rows]
    input_labels = propagate_labels(samples, np.where(is_pseudo_label, UNKNOWN, identities), locate)
    pseudo_label_names = propagate_labels(samples, np.where(input_labels == UNKNOWN, identities, UNKNOWN), locate)
    samples = samples.replace(identity=np.where(input_labels == UNKNOWN, pseudo_label_names, input_labels))
    is_pseudo_label = samples.labeled & (input_labels == UNKNOWN)

    splits = decode_values(read_column(rows, "split"), "split", SPLIT_BY_NAME, locate)
    if QUERY in splits and GALLERY not in splits:
        splits = [GALLERY if split == TEST else split for split in splits]
    notes += _describe_unread_columns(rows[0]) + _describe_oversized_identity(input_labels)
    return Manifest(
        samples, np.array(splits), rows, notes, np.array(camera_names), np.array(tracklet_names), is_pseudo_label
    )


def get_confidence_column(row: Mapping[str, str]) -> str:
    """Returns the column of `row` for its pseudo-label's confidence: `confidence`, unless that is the user's own."""
    has_own_confidence = "guess_confidence" in row or ("confidence" in row and "guess" not in row)
    return "guess_confidence" if has_own_confidence else "confidence"


def parse_confidence(cell: str) -> float:
    """Returns the confidence in `cell`, which may have a decimal comma, or 0 unless it is a number in [0, 1]."""
    try:
        confidence = float(cell.replace(",", "."))
    except ValueError:
        return 0.0
    return confidence if 0 <= confidence <= 1 else 0.0


def list_rejections(rows: Iterable[Row]) -> list[tuple[str, str]]:
    """Returns a pair for each rejected pseudo-label in `rows`: the row's path, and an image of that identity."""
    return [
        (row["path"], other_path)
        for row in rows
        if row.get("different_from")
        for other_path in row["different_from"].split(PATH_SEPARATOR)
    ]


def _read_csv(file: Path, skip_missing: bool, notes: list[str]) -> tuple[list[Row], Locator]:
    table = read_table(file, aliases=COLUMN_ALIASES)
    directory = str(file.absolute().parent)

    def resolve_path(path: str) -> str:
        return os.path.normpath(os.path.join(directory, path.replace("\\", "/")))  # noqa: PTH118

    rows = []
    line_numbers = []
    missing = []
    for row, line_number in zip(table.rows, table.lines):
        path = resolve_path(row["path"])
        if not os.path.isfile(path):  # noqa: PTH113
            missing.append(f"line {line_number}: '{row['path'][:200]}'")
            continue
        row["path"] = path
        if row.get("different_from"):
            row["different_from"] = PATH_SEPARATOR.join(map(resolve_path, row["different_from"].split(PATH_SEPARATOR)))
        rows.append(row)
        line_numbers.append(line_number)
    require(
        not missing or (skip_missing and rows),
        f"{file} lists {len(missing):,} images that do not exist. "
        f"Paths are absolute, or relative to the CSV file:{format_list(missing, 20)}",
    )
    if missing:
        notes.append(f"Skipped {len(missing):,} rows of {file} whose images do not exist.")
    return rows, lambda index: f"{file}, line {line_numbers[index]}"


def _read_directory(root: Path, notes: list[str]) -> tuple[list[Row], Locator]:
    """Reads the images under `root`, annotated by its DIRECTORY_TABLE if it has one, else by their paths."""
    if not (root / DIRECTORY_TABLE).is_file():
        rows = read_directory_tree(root, notes)
        return rows, lambda index: rows[index]["path"]
    rows, locate = _read_csv(root / DIRECTORY_TABLE, skip_missing=True, notes=notes)
    listed_count = len(rows)
    listed_paths = {row["path"] for row in rows}
    empty_row = dict.fromkeys(rows[0], "")
    rows += [empty_row | {"path": path} for path in list_images_recursively(root) if path not in listed_paths]
    notes.append(f"{root / DIRECTORY_TABLE} annotates {listed_count:,} of the {len(rows):,} images.")
    return rows, lambda index: locate(index) if index < listed_count else rows[index]["path"]


def apply_decisions(rows: list[Row], locate: Locator) -> None:
    """Applies the `accepted` column to `rows`, in place. `locate` names a row in messages.

    An accepted pseudo-label is copied to `identity`. A rejected one adds an image of its identity to `different_from`.
    """
    decisions = decode_values(read_column(rows, "accepted"), "accepted", DECISIONS, locate)
    rejected_rows = []
    for row, decision in zip(rows, decisions):
        identity = row.setdefault("identity", "")
        if not row["guess"] or decision is None:
            continue
        if decision and (not identity or is_placeholder(identity)):
            row["identity"] = row["guess"]
        elif not decision and identity in ("", row["guess"]):
            row["identity"] = ""
            rejected_rows.append(row)
    if not rejected_rows:
        return
    confidence_column = get_confidence_column(rows[0])
    rejected_tracklets = {(row.get("camera"), row["tracklet"]) for row in rejected_rows if row.get("tracklet")}
    candidates = [
        row
        for row, decision in zip(rows, decisions)
        if decision is not False and (row.get("camera"), row.get("tracklet")) not in rejected_tracklets
    ]
    # Later rows win: input labels, then accepted pseudo-labels, then others by confidence (of fixed precision).
    candidates.sort(key=lambda row: (bool(row["identity"]), not row["guess"], row.get(confidence_column, "")))
    path_by_identity = {row["identity"] or row["guess"]: row["path"] for row in candidates}
    for row in rows:
        row.setdefault("different_from", "")
    for row in rejected_rows:
        paths = [*row["different_from"].split(PATH_SEPARATOR), path_by_identity.get(row["guess"], "")]
        row["different_from"] = PATH_SEPARATOR.join(dict.fromkeys(filter(None, paths)))


def _describe_unread_columns(columns: Iterable[str]) -> list[str]:
    unread = [name for name in columns if name not in (*INPUT_COLUMNS, *REVIEW_COLUMNS)]
    if not unread:
        return []
    return [f"Columns that are not read: {', '.join(unread)}. The known ones are {', '.join(INPUT_COLUMNS)}."]


def _describe_oversized_identity(labels: np.ndarray) -> list[str]:
    """Reports a name, such as 0 or "other", that may be a placeholder because it has far more images than the rest."""
    counts = Counter(labels[labels != UNKNOWN].tolist()).most_common()
    if len(counts) < 3:
        return []
    name, count = counts[0]
    median_count = median(count for _, count in counts[1:])
    if count < OVERSIZED_IDENTITY_FACTOR * median_count:
        return []
    return [
        f"The identity '{name}' has {count:,} images, and the median is {median_count:g}. "
        "If it means unknown, leave those cells empty."
    ]
