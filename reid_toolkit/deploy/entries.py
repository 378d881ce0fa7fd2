"""The metadata table of a gallery, and how it is read from a directory or CSV file."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from reid_toolkit.console import log_message
from reid_toolkit.data.manifest import read_manifest
from reid_toolkit.data.samples import MODALITIES, UNKNOWN, VISIBLE
from reid_toolkit.errors import require
from reid_toolkit.storage.files import get_file_signature

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")  # the CSV reader explains how to save a workbook
DEFAULT_MODALITY = MODALITIES[VISIBLE]


@dataclass
class Entries:
    """String columns with one row per image. Each is given as a sequence or as one value for all; "" is unknown.

    Attributes:
        path: The image file's absolute path.
        name: The identity.
        modality: "visible" or "infrared".
        tracklet: The tracklet ID, which is unique within its source, camera and modality.
        stamp: The file's signature when it was embedded. Empty if the entry is not tied to a file.
        camera: The camera's name.
        source: The absolute path of the directory or CSV file that listed the image.
    """

    path: Any
    name: Any = UNKNOWN
    modality: Any = DEFAULT_MODALITY
    tracklet: Any = UNKNOWN
    stamp: Any = UNKNOWN
    camera: Any = UNKNOWN
    source: Any = UNKNOWN

    def __post_init__(self) -> None:
        row_count = len(self.path)
        for column_name, values in vars(self).items():
            column = np.asarray(values, object)
            require(
                column.shape in ((), (row_count,)), f"{column_name} has {column.size} values for {row_count} images."
            )
            setattr(self, column_name, column if column.ndim else np.full(row_count, values, object))

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """Joins the rows of `tables`, in order."""
        return cls(*map(np.concatenate, zip(*(vars(table).values() for table in tables))))

    def __len__(self) -> int:
        return len(self.path)

    def __getitem__(self, indices: Any) -> Self:
        return type(self)(*(column[indices] for column in vars(self).values()))

    def get_feature_keys(self) -> list[tuple[str, str, str]]:
        """Returns, for each row, the values that its feature depends on."""
        return list(zip(self.path, self.modality, self.stamp))

    def find_under_paths(self, paths: Iterable[str]) -> np.ndarray:
        """Returns bool [N], true for rows whose image, source or any parent directory is one of `paths`."""
        absolute_paths = list_absolute_paths(paths)
        prefixes = tuple(path + os.sep for path in absolute_paths)
        is_in_directory = np.array([path.startswith(prefixes) for path in self.path], bool)
        return is_in_directory | find_members(self.path, absolute_paths) | find_members(self.source, absolute_paths)

    def group_tracklets(self) -> list[list[int]]:
        """Returns the row indices of each tracklet. A row without a tracklet is a group of its own."""
        groups: dict[Any, list[int]] = {}
        for index, key in enumerate(zip(self.tracklet, self.camera, self.modality, self.source)):
            groups.setdefault(key if self.tracklet[index] else index, []).append(index)
        return list(groups.values())


def is_manifest(source: Path) -> bool:
    """Returns whether `source` is a directory or a CSV file, as opposed to an image or a gallery file."""
    return source.is_dir() or source.suffix.lower() in TABLE_SUFFIXES


def list_absolute_paths(paths: Iterable[str]) -> list[str]:
    """Returns each of `paths` in both forms that an entry can have: with and without symbolic links resolved."""
    expanded_paths = [Path(path).expanduser() for path in paths if path]
    return [str(convert(path)) for path in expanded_paths for convert in (os.path.abspath, os.path.realpath)]


def find_members(column: Iterable[Any], values: Iterable[Any]) -> np.ndarray:
    """Returns bool [N], true where `column` [N] is in `values`. `np.isin` takes quadratic time on object arrays."""
    value_set = set(values)
    return np.array([value in value_set for value in column], bool)


def read_entries(source: Path, modality: str | None = None, previous: Entries | None = None) -> Entries:
    """Lists each image of a directory or CSV file once.

    Args:
        source: The directory or CSV file.
        modality: The modality of all the images. It overrides `source` and `previous`.
        previous: Earlier entries. An image keeps their metadata wherever `source` does not state its own. If there
            are any, a CSV row whose image was deleted is skipped instead of being an error.
    """
    manifest = read_manifest(source, skip_missing=previous is not None and len(previous) > 0)
    samples = manifest.samples
    for note in manifest.notes:
        log_message(note)
    has_modality = (samples.modality != VISIBLE) | np.array([bool(row.get("modality")) for row in manifest.rows])
    entries = Entries(
        path=samples.image,
        name=samples.identity.tolist(),
        modality=np.where(has_modality, np.array(MODALITIES)[samples.modality], UNKNOWN).tolist(),
        tracklet=manifest.tracklet_names.tolist(),
        stamp=list(map(get_file_signature, samples.image)),
        camera=manifest.camera_names.tolist(),
        source=str(source.resolve()),
    )
    entries = entries[np.sort(np.unique(entries.path, return_index=True)[1])]
    if previous is not None:
        _inherit_metadata(entries, previous, source.is_dir())
    return replace(entries, modality=modality or np.where(entries.modality, entries.modality, DEFAULT_MODALITY))


def _inherit_metadata(entries: Entries, previous: Entries, is_from_directory: bool) -> None:
    """Copies into `entries` the values of `previous` that the new source does not state.

    A CSV file states each column in which it has a value, so a blank cell there clears a name. A directory states
    only what its layout implies, and does not override values that may have come from a CSV file.
    """
    previous_indices = {path: index for index, path in enumerate(previous.path)}
    indices = np.flatnonzero(find_members(entries.path, previous_indices))
    previous = previous[np.array([previous_indices[path] for path in entries.path[indices]], np.int64)]
    was_from_csv = find_members(previous.source, filter(_is_csv_or_unknown, set(previous.source)))
    is_overridden = is_from_directory & was_from_csv
    # The source scopes tracklet IDs, so an inherited tracklet keeps its source.
    keeps_source = is_overridden | ((entries.tracklet == UNKNOWN).all() & (previous.tracklet != UNKNOWN))
    entries.source[indices[keeps_source]] = previous.source[keeps_source]
    for column_name in ("name", "camera", "tracklet", "modality"):
        column = getattr(entries, column_name)
        if is_from_directory or column_name == "modality" or (column == UNKNOWN).all():
            is_inherited = is_overridden | (column[indices] == UNKNOWN)
            column[indices[is_inherited]] = getattr(previous, column_name)[is_inherited]


def _is_csv_or_unknown(source: str) -> bool:
    return source == UNKNOWN or source.lower().endswith(TABLE_SUFFIXES)
