"""pseudo_labels.csv: each training image, with its given identity and the run's final pseudo-label, called `guess`."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np

from reid_toolkit.artifacts.run_directory import PSEUDO_LABELS_FILE
from reid_toolkit.data.annotations import is_placeholder
from reid_toolkit.data.dataset import Dataset
from reid_toolkit.data.manifest import get_confidence_column, list_rejections
from reid_toolkit.data.samples import MODALITIES, UNKNOWN, Samples
from reid_toolkit.data.targets import NONE, Targets
from reid_toolkit.errors import format_list, require
from reid_toolkit.storage.files import check_version
from reid_toolkit.storage.hdf5 import open_hdf5, write_hdf5
from reid_toolkit.storage.table import read_table, write_table

FORMAT_VERSION = 1
FILE_NAME = PSEUDO_LABELS_FILE
RECORDS_FILE = "assigner.h5"
RESERVED_COLUMNS = ("accepted", "format_version")  # a user's own columns of these names get a prefix


def format_pseudo_labels(dataset: Dataset, samples: Samples, targets: Targets) -> np.ndarray:
    """Returns the identity [R] that `targets` give each of the real `samples`, or UNKNOWN.

    Novel classes are named new_0001 and so on, skipping the names that `dataset` already uses.
    """
    used_names = {row.get("identity") for row in dataset.table} | set(dataset.train.identities)
    unused_names = (name for number in count(1) if (name := f"new_{number:04d}") not in used_names)
    names = [*samples.identities.tolist(), *islice(unused_names, targets.num_classes - targets.num_known)]
    labels = targets.pair_label[: len(samples)].tolist()
    return np.array([UNKNOWN if label == NONE else names[label] for label in labels], object)


def write_pseudo_labels(
    file: Path,
    dataset: Dataset,
    samples: Samples,
    dataset_indices: np.ndarray,
    pseudo_label_names: np.ndarray,
    confidence: np.ndarray,
) -> None:
    """Writes the pseudo-labels into a user's whole table, or beside a benchmark's images and visible labels.

    Args:
        file: The CSV file.
        dataset: The run's dataset.
        samples: The R real training images, as training saw them.
        dataset_indices: int64 [R], their indices in `dataset.train`.
        pseudo_label_names: [R], their pseudo-labels as identity names, or UNKNOWN.
        confidence: float [R], in [0, 1].
    """
    paths = _list_row_paths(dataset)[dataset_indices]
    rows = dataset.table or list(_describe_training_images(samples, paths, np.argsort(dataset_indices)))
    pseudo_label_by_path = dict(zip(paths, pseudo_label_names))
    identity_by_path = pseudo_label_by_path | {row["path"]: row["identity"] for row in rows if _has_identity(row)}
    for path, other_path in list_rejections(rows):
        if pseudo_label_by_path.get(path) == identity_by_path.get(other_path):
            pseudo_label_by_path[path] = UNKNOWN
    confidence_by_path = dict(zip(paths, confidence.tolist()))
    labeled_paths = set(paths[samples.labeled])
    confidence_column = get_confidence_column(rows[0])
    renamed_columns = {name: f"input_{name}" for name in RESERVED_COLUMNS if "guess" not in rows[0]}

    def add_pseudo_label(row: dict[str, str]) -> dict[str, str]:
        path = row["path"]
        row = {renamed_columns.get(name, name): cell for name, cell in row.items()}
        cells = {"identity": row.get("identity", ""), "guess": "", confidence_column: "", "accepted": ""}
        if cells["identity"] and cells["identity"] == row.get("guess"):  # an accepted pseudo-label stays recognizable
            cells |= {name: row.get(name, "") for name in cells}
        elif pseudo_label_by_path.get(path) and not (_has_identity(row) and path in labeled_paths):
            cells |= {"guess": pseudo_label_by_path[path], confidence_column: f"{confidence_by_path[path]:.3f}"}
        return row | cells | {"format_version": str(FORMAT_VERSION)}

    write_table(file, map(add_pseudo_label, rows))


def read_pseudo_labels(file: Path, dataset: Dataset, dataset_indices: np.ndarray) -> np.ndarray:
    """Returns the pseudo-label in `file`, as a class or NONE, of each of `dataset_indices` [R] in `dataset.train`.

    Given identities are not read, since this run may hide them.
    """
    rows = read_table(file).rows
    require("guess" in rows[0], f"{file} has no column 'guess'. Pass a run's {FILE_NAME}.")
    check_version(file, rows[0].get("format_version") or FORMAT_VERSION, FORMAT_VERSION)
    pseudo_label_by_path = {row["path"].replace("\\", "/"): row["guess"] for row in rows}
    paths = [path.replace("\\", "/") for path in _list_row_paths(dataset)[dataset_indices]]
    missing = [path for path in paths if path not in pseudo_label_by_path]
    require(not missing, f"{file} is not from a run on {dataset.title}. It lacks:{format_list(missing, 5)}")
    names = np.array([pseudo_label_by_path[path] for path in paths])
    return np.where(names == UNKNOWN, NONE, np.unique(names, return_inverse=True)[1])


def write_records(directory: Path, records: dict[str, np.ndarray]) -> None:
    """Writes to `directory` the `records` that the assigner kept of its last round, for plots."""
    if records:
        with write_hdf5(directory / RECORDS_FILE, FORMAT_VERSION) as stored:
            stored.update(records)


def read_records(directory: Path) -> dict[str, np.ndarray]:
    """Returns what `write_records` wrote to `directory`, or {}."""
    if not (directory / RECORDS_FILE).exists():
        return {}
    with open_hdf5(directory / RECORDS_FILE, FORMAT_VERSION) as stored:
        return {name: values[()] for name, values in stored.items()}


def _list_row_paths(dataset: Dataset) -> np.ndarray:
    """Returns the `path` cell [N] of each training image: absolute for own data, else within the dataset."""
    return dataset.train.image if dataset.table else dataset.image_names


def _describe_training_images(samples: Samples, paths: np.ndarray, order: np.ndarray) -> Iterator[dict[str, str]]:
    for index in order:
        yield {
            "path": paths[index],
            "identity": str(samples.identity[index]),
            "camera": str(samples.camera[index] or ""),
            "modality": MODALITIES[samples.modality[index]],
        }


def _has_identity(row: dict[str, str]) -> bool:
    return bool(row.get("identity")) and not is_placeholder(row["identity"])
