"""Loads what a review starts from: a finished run, or the output of `reid link`.

A run that has training_features.h5 opens without importing torch, so the imports that need it are local.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from reid_toolkit.artifacts import training_features
from reid_toolkit.artifacts.run_directory import CONFIG_FILE, PSEUDO_LABELS_FILE
from reid_toolkit.artifacts.training_features import TrainingFeatures
from reid_toolkit.config import Config, flatten_config, load_config
from reid_toolkit.console import log_message
from reid_toolkit.data.annotations import SPLIT_BY_NAME, TRAIN, normalize_names
from reid_toolkit.data.constraints import Constraints, read_constraints
from reid_toolkit.data.manifest import (
    apply_decisions,
    get_confidence_column,
    list_rejections,
    parse_confidence,
    read_manifest,
)
from reid_toolkit.data.samples import Samples
from reid_toolkit.errors import require
from reid_toolkit.questions.edits import impose_constraints
from reid_toolkit.questions.partition import UNASSIGNED, Partition
from reid_toolkit.storage.table import read_table
from reid_toolkit.tracking.link_file import LinkFile, get_link_file_path, read_link_file


@dataclass(frozen=True)
class ReviewInput:
    """N images with their identities, and the table that they come from.

    Attributes:
        source: The run directory or links file.
        directory: Where the review's files are written.
        rows: The input table. It may have rows outside the review, such as the test set's, and repeated images.
        image_index_by_row: int64 [len(rows)], the image index of each row, or -1.
        row_index_by_image: int64 [N], the first row of each image.
        partition: The identities, with the constraints of earlier reviews.
        confidences: float [N] in [0, 1], the confidence of each image's pseudo-label.
        settings: The run's config keys. Empty for the output of `reid link`.
        links: The result of `reid link`, or None for a run.
    """

    source: Path
    directory: Path
    rows: list[dict[str, str]]
    image_index_by_row: np.ndarray
    row_index_by_image: np.ndarray
    partition: Partition
    confidences: np.ndarray
    settings: dict
    links: LinkFile | None


def load_review_input(source: Path, user_dir: str | None = None) -> ReviewInput:
    """Loads `source`, a run directory or a links CSV file. `user_dir` registers the components that the run used."""
    source = source.expanduser().absolute()
    require(source.exists(), f"There is no run directory or links file {source}.")
    return _load_run(source, user_dir) if source.is_dir() else _load_links(source)


def embed_training_images(config: Config) -> TrainingFeatures:
    """Embeds the training images of `config` with its MODEL.WEIGHTS."""
    from reid_toolkit.workflows.suggest import open_training_view

    with open_training_view(config) as (view, dataset, indices):
        return TrainingFeatures.from_samples(dataset.train[indices], dataset.image_names[indices], view.features())


def _load_run(directory: Path, user_dir: str | None) -> ReviewInput:
    for name in (CONFIG_FILE, PSEUDO_LABELS_FILE):
        require(
            (directory / name).is_file(),
            f"{directory} has no {name}. Pass the directory of a finished `reid train` run, or a `reid link` CSV file.",
        )
    table_file = directory / PSEUDO_LABELS_FILE
    table = read_table(table_file)
    rows = table.rows
    require("guess" in rows[0], f"{table_file} has no column 'guess'. Restore the file that `reid train` wrote.")
    apply_decisions(rows, lambda index: f"{table_file}, line {table.lines[index]}")
    features_file = directory / training_features.FILE_NAME
    if not features_file.exists():
        from reid_toolkit.workflows.configure import load_follow_up_config

        log_message(f"Embedding the training images. They are saved in {features_file} for the next start.")
        embed_training_images(load_follow_up_config(None, ["MODEL.WEIGHTS", str(directory)], user_dir)).save(
            features_file
        )
    settings = dict(flatten_config(load_config(directory / CONFIG_FILE, sections=())))
    images = TrainingFeatures.load(features_file)
    return _build_input(directory, directory, rows, images, settings, None)


def _load_links(file: Path) -> ReviewInput:
    import torch

    require(
        file.suffix.lower() == ".csv" and get_link_file_path(file).exists(),
        f"{file} is not an output of `reid link`: there is no {get_link_file_path(file).name} beside it. "
        "To review a run, pass its directory.",
    )
    links = read_link_file(file)
    manifest = read_manifest(links.manifest)
    index_by_path = dict(zip(links.images.tolist(), count()))
    indices = np.array([index_by_path.get(path, -1) for path in manifest.samples.image])
    require((indices >= 0).all(), f"{links.manifest} has changed since {file} was written. Run `reid link` again.")
    confidence_column = get_confidence_column(manifest.rows[0])
    rows = [
        row | {"identity": row.get("identity", ""), "guess": identity, confidence_column: f"{confidence:.3f}"}
        for row, identity, confidence in zip(
            manifest.rows, links.identities[indices].tolist(), links.confidences[indices]
        )
    ]
    for row, is_input_label in zip(rows, manifest.samples.labeled & ~manifest.is_pseudo_label):
        if is_input_label:
            row["guess"] = ""
    images = TrainingFeatures.from_samples(
        manifest.samples, manifest.samples.image, torch.from_numpy(links.features[indices])
    )
    # Linking again renumbers the identities, so a different result must not inherit this review's journal.
    digest = hashlib.sha256(json.dumps([links.images.tolist(), links.identities.tolist()]).encode()).hexdigest()
    directory = file.with_name(f"{file.stem}_review_{digest[:6]}")
    return _build_input(file, directory, rows, images, {}, links)


def _build_input(
    source: Path,
    directory: Path,
    rows: list[dict[str, str]],
    images: TrainingFeatures,
    settings: dict,
    links: LinkFile | None,
) -> ReviewInput:
    stored_indices = _find_images([row["path"] for row in rows], images, directory)
    is_reviewable, test_names = _select_reviewable_rows(rows)
    stored_indices[~is_reviewable] = -1
    indices, first_rows = np.unique(stored_indices, return_index=True)
    row_index_by_image = np.sort(first_rows[indices >= 0])
    require(len(row_index_by_image), f"No path in the table of {source} is one of its training images.")
    image_index_by_stored = np.full(len(images.paths) + 1, -1)
    image_index_by_stored[stored_indices[row_index_by_image]] = np.arange(len(row_index_by_image))
    images = images.select(stored_indices[row_index_by_image])
    require(
        any(map(os.path.isfile, images.paths[:: 1 + len(images.paths) // 100])),
        f"The images of {source} are missing, such as {images.paths[0]}. Move them back, or train again.",
    )

    image_rows = [rows[index] for index in row_index_by_image.tolist()]
    names, is_labeled, constraints = _read_identities(image_rows, images, directory)
    partition = Partition(images, names, is_labeled)
    partition.reserved_names = test_names
    if constraints_file := links.constraints_file if links else settings["DATA.CONSTRAINTS_FILE"]:
        samples = Samples.of(images.paths, np.where(is_labeled, names, ""), tracklet=images.tracklets)
        constraints += read_constraints(Path(constraints_file).expanduser(), samples)
    impose_constraints(partition, constraints)
    confidences = _read_confidences(image_rows)
    image_index_by_row = image_index_by_stored[stored_indices]
    return ReviewInput(
        source, directory, rows, image_index_by_row, row_index_by_image, partition, confidences, settings, links
    )


def _find_images(paths: Sequence[str], images: TrainingFeatures, directory: Path) -> np.ndarray:
    """Returns the index in `images`, or -1, of each path: absolute, within the dataset, or relative to `directory`."""
    index_by_path = dict(zip(images.paths, count()))
    indices = np.array([index_by_path.get(path, -1) for path in paths], np.int64)
    if (indices < 0).any():
        index_by_path.update(zip(images.names, count()))
    for position in np.flatnonzero(indices < 0).tolist():
        path = paths[position].replace("\\", "/")
        indices[position] = index_by_path.get(path, index_by_path.get(os.path.normpath(f"{directory}/{path}"), -1))
    return indices


def _select_reviewable_rows(rows: list[dict[str, str]]) -> tuple[np.ndarray, set[str]]:
    """Returns a mask of the training rows that match no test identity, and the names of the test identities."""
    is_training = np.array([SPLIT_BY_NAME.get(row.get("split", "").lower(), TRAIN) == TRAIN for row in rows])
    labels = _read_names(rows, "identity")
    test_names = set(labels[~is_training]) - set(labels[is_training]) - {UNASSIGNED}
    return is_training & [row["guess"] not in test_names for row in rows], test_names


def _read_names(rows: list[dict[str, str]], column: str) -> np.ndarray:
    return np.array(normalize_names([row.get(column, "") for row in rows], column, []), dtype=object)


def _read_identities(
    rows: list[dict[str, str]], images: TrainingFeatures, directory: Path
) -> tuple[np.ndarray, np.ndarray, Constraints]:
    """Returns each row's identity, whether it is a label, and the table's rejections that no label overrules."""
    labels = _read_names(rows, "identity")
    names = np.where(labels == UNASSIGNED, _read_names(rows, "guess"), labels)
    rejections = [path for pair in list_rejections(rows) for path in pair]
    pairs = _find_images(rejections, images, directory).reshape(-1, 2) if rejections else np.empty((0, 2), np.int64)
    pairs = pairs[(pairs >= 0).all(1)]
    is_violated = names[pairs[:, 0]] == names[pairs[:, 1]]
    is_overruled = is_violated & (labels[pairs[:, 0]] != UNASSIGNED)
    is_overruled |= images.tracklets[pairs[:, 0]] == images.tracklets[pairs[:, 1]]
    names[np.isin(images.tracklets, images.tracklets[pairs[is_violated & ~is_overruled, 0]])] = UNASSIGNED
    is_labeled = labels != UNASSIGNED
    return np.where(is_labeled, labels, names), is_labeled, Constraints.from_pairs(cannot_link=pairs[~is_overruled])


def _read_confidences(rows: list[dict[str, str]]) -> np.ndarray:
    column = get_confidence_column(rows[0])
    cells = [row.get(column, "") for row in rows]
    value_by_cell = {cell: parse_confidence(cell) for cell in set(cells)}
    return np.array([value_by_cell[cell] for cell in cells])
