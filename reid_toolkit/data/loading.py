"""Reads the datasets, split and generated sets that a config names."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reid_toolkit.config import Config
from reid_toolkit.data.dataset import Dataset
from reid_toolkit.data.history import ImageHistory, compute_image_digests
from reid_toolkit.data.holdout import find_copies
from reid_toolkit.data.images.generated import GENERATOR_BY_SOURCE, read_generated_samples
from reid_toolkit.data.layout import resolve_data_root
from reid_toolkit.data.readers import custom
from reid_toolkit.data.samples import UNKNOWN, Samples
from reid_toolkit.data.splits import Split
from reid_toolkit.errors import require
from reid_toolkit.registry import DATASETS

SPLIT_FILE = "split.json"


def read_dataset(config: Config, history: ImageHistory | None = None) -> Dataset:
    """Reads DATA.NAME, with the training images of DATA.ALSO_TRAIN and the protocols of DATA.ALSO_TEST.

    With the `history` of a model, a user's own data keeps that model's test set and never scores its training images.
    """
    data = config.DATA
    history = history or ImageHistory()
    main = replace(_build_dataset(config, data.NAME, data.ROOT, history), history=history)
    if not data.ALSO_TRAIN and not data.ALSO_TEST:
        return main
    trained_with = [read_named_dataset(config, entry, history) for entry in data.ALSO_TRAIN]
    tested_with = [read_named_dataset(config, entry, history) for entry in data.ALSO_TEST]
    others = trained_with + tested_with
    evaluation_splits = [
        replace(split, title=f"{other.title}: {split.title}")
        for other in tested_with
        for split in other.evaluation_splits
    ]
    main = replace(
        main,
        evaluation_splits=main.evaluation_splits + evaluation_splits,
        deviations=main.non_standard
        + [f"{other.title}: {reason}" for other in others for reason in other.non_standard],
        expected={},
        tested_with=tested_with,
    )
    parts = [main, *trained_with]
    if any(dataset.table for dataset in (main, *others)):
        test_digests = compute_image_digests(main.test_paths)
        parts = [_exclude_copies(part, test_digests) for part in parts]
    excluded_count = sum(len(part.train) for part in (main, *trained_with)) - sum(len(part.train) for part in parts)
    notes = list(main.notes)
    if excluded_count:
        notes.append(f"{excluded_count:,} training images are excluded, because another dataset tests on them.")
    pseudo_labeled = frozenset(path for part in parts for path in part.pseudo_labeled)
    train, held_out = _join_datasets(parts)
    return replace(
        main, train=train, held_out=held_out, notes=notes, trained_with=parts[1:], pseudo_labeled=pseudo_labeled
    )


def read_named_dataset(config: Config, entry: str, history: ImageHistory | None = None) -> Dataset:
    """Reads `entry`, a dataset's name or name=root. Nothing is held out of own data that only trains."""
    name, _, root = entry.partition("=")
    default_root = "" if config.DATA.NAME == custom.NAME else config.DATA.ROOT
    only_trains = entry in config.DATA.ALSO_TRAIN and entry not in config.DATA.ALSO_TEST
    options = {"test_share": 0} if only_trains else {}
    return _build_dataset(config, name, root or default_root, history or ImageHistory(), **options)


def _build_dataset(config: Config, name: str, root: str, history: ImageHistory, **options: Any) -> Dataset:
    """Builds the dataset `name`. `history` and `options` apply only to a user's own data."""
    if name != custom.NAME:
        return DATASETS.build(name, config.DATA, resolve_data_root(root))
    defaults = {key: option.default for key, option in DATASETS.options(name).items()}
    options = {**defaults, **config.DATA.get(name, {}), **options}
    return custom.read_custom_for_model(resolve_data_root(root), history, **options)


def _exclude_copies(dataset: Dataset, test_digests: np.ndarray) -> Dataset:
    train = dataset.train
    return replace(dataset, train=train[~find_copies(train, compute_image_digests(train.image), test_digests)])


def _join_datasets(datasets: list[Dataset]) -> tuple[Samples, Samples]:
    """Concatenates the `train` and the `held_out` images of `datasets`, which share no identity, camera or tracklet."""
    training_parts = []
    held_out_parts = []
    camera_offset = 0
    for number, dataset in enumerate(datasets, 1):
        prefix = f"{dataset.title} ({number}): " if number > 1 else ""
        training_parts.append(_qualify_annotations(dataset.train, prefix, camera_offset))
        held_out_parts.append(_qualify_annotations(dataset.held_out, prefix, camera_offset))
        camera_offset += 1 + max(dataset.train.camera.max(initial=0), dataset.held_out.camera.max(initial=0))
    train = Samples.join(training_parts)
    require(len(set(train.image)) == len(train), "DATA.ALSO_TRAIN repeats images that are already in training.")
    return train, Samples.join(held_out_parts)


def _qualify_annotations(samples: Samples, prefix: str, camera_offset: int) -> Samples:
    identity, tracklet = (
        np.where(column == UNKNOWN, UNKNOWN, np.char.add(prefix, column))
        for column in (samples.identity, samples.tracklet)
    )
    return samples.replace(identity=identity, tracklet=tracklet, camera=samples.camera + camera_offset)


def choose_split(config: Config, dataset: Dataset) -> Split:
    """Loads DATA.SPLIT_FILE, or samples the split of `dataset` that `config` describes."""
    data = config.DATA
    if data.SPLIT_FILE:
        return Split.load(Path(data.SPLIT_FILE).expanduser(), dataset)
    return Split.sample(dataset, data.LABELED_RATIO, data.LABELED_BY, data.VAL_IDENTITIES, config.SEED)


def read_generated_sets(config: Config) -> list[tuple[Samples, str]]:
    """Returns the samples and license terms of each generated set that `config` names."""
    generated_sets = []
    for source in GENERATOR_BY_SOURCE:
        key = source.upper()
        location = config.DATA[key]
        image_count = config.DATA[f"{key[0]}_COUNT"]
        require(location or not image_count, f"Set DATA.{key} to the set that its {image_count:,} images come from.")
        if location:
            generated_sets.append(read_generated_samples(location, image_count, source, config.DATA.NAME))
    return generated_sets
