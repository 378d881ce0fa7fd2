"""The statistics and checks that `reid data` reports."""

import math
from collections import defaultdict

import numpy as np

from reid_toolkit.console import track_progress
from reid_toolkit.data.dataset import Dataset
from reid_toolkit.data.history import compute_image_digests
from reid_toolkit.data.images.decoding import check_readable
from reid_toolkit.data.samples import INFRARED, Samples
from reid_toolkit.data.splits import Split

COUNT_COLUMNS = ("part", "images", "infrared", "identities", "cameras", "expected images")
HISTOGRAM_COLUMNS = ("images", "identities", "")
MAX_BAR_LENGTH = 40  # characters


def format_counts(dataset: Dataset, split: Split) -> list[list[str]]:
    """Returns a row of COUNT_COLUMNS for each part of `dataset` under `split`."""
    parts = {"train": dataset.train, "  labeled": dataset.train[split.hide_labels(dataset.train).labeled]}
    if split.held_out.any():
        parts["  validation"] = dataset.train[split.held_out]
    if dataset.evaluation_splits:
        primary = dataset.evaluation_splits[0]
        parts |= {"query": primary.query, "gallery": primary.galleries[0]}
    rows = []
    for name, part in parts.items():
        counts = [len(part), (part.modality == INFRARED).sum(), len(part.identities), len(set(part.camera) - {0})]
        expected = f"{dataset.expected[name]:,}" if name in dataset.expected else ""
        rows.append([name, *(f"{count:,}" for count in counts), expected])
    return rows


def describe_protocols(dataset: Dataset) -> str:
    """Returns a sentence that lists the evaluation protocols of `dataset`."""
    if not dataset.evaluation_splits:
        return "There is no test set, so training will report no score."
    return f"Test protocols: {'; '.join(split.title for split in dataset.evaluation_splits)}."


def format_size_histogram(train: Samples) -> list[list[str]]:
    """Returns rows of HISTOGRAM_COLUMNS: the number of identities in `train` by image count, in powers of two."""
    image_counts = np.bincount(train.classes[train.labeled])
    identity_counts = np.bincount(np.log2(image_counts).astype(int))
    rows = []
    for exponent, identity_count in enumerate(identity_counts):
        interval = f"{2**exponent} to {2 ** (exponent + 1) - 1}" if exponent else "1"
        bar = "#" * math.ceil(MAX_BAR_LENGTH * identity_count / identity_counts.max())
        rows.append([interval, f"{identity_count:,}", bar.ljust(MAX_BAR_LENGTH)])
    return rows


def check_images(dataset: Dataset) -> int:
    """Decodes every image of `dataset`, and returns their number. One UserError names all the unreadable ones."""
    pooled_paths = [path for split in dataset.evaluation_splits if split.pooled for path in split.pooled.image]
    paths = sorted({*dataset.train.image, *dataset.test_paths, *pooled_paths})
    check_readable(paths)
    return len(paths)


def find_duplicates(dataset: Dataset) -> list[list[str]]:
    """Returns the groups of byte-identical files in `dataset` that contain a training image."""
    training_paths = set(dataset.train.image)
    paths = sorted(training_paths.union(dataset.test_paths))
    paths_by_digest = defaultdict(list)
    for path, digest in zip(paths, compute_image_digests(track_progress(paths, "Comparing files")).tolist()):
        paths_by_digest[digest].append(path)
    return [group for group in paths_by_digest.values() if len(group) > 1 and training_paths.intersection(group)]
