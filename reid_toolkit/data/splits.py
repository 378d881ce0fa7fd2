"""Chooses which training images keep their labels, and which identities are held out for validation."""

import math
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Self

import numpy as np

from reid_toolkit.data.dataset import Dataset, EvaluationSplit
from reid_toolkit.data.hashing import compute_hash_keys, shuffle_by_hash
from reid_toolkit.data.history import compute_image_digests
from reid_toolkit.data.holdout import build_all_against_all_split, find_copies
from reid_toolkit.data.samples import INFRARED, UNKNOWN, VISIBLE, Samples, group_indices
from reid_toolkit.errors import format_list, require
from reid_toolkit.storage.files import read_json, write_json

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Split:
    """Two boolean masks [N] over a dataset's training images: those that stay `labeled`, and those `held_out`."""

    labeled: np.ndarray
    held_out: np.ndarray

    @classmethod
    def sample(cls, dataset: Dataset, ratio: float, labeled_by: str, validation_count: int, seed: int) -> Self:
        """Samples a split of `dataset`.

        Args:
            dataset: The dataset.
            ratio: The fraction of the labels to keep.
            labeled_by: The unit of `ratio`: "image", "identity", or "modality" for visible images only.
            validation_count: The number of identities to hold out.
            seed: Seeds both choices.
        """
        train = dataset.train
        salt = f"labelled {seed}"  # stored splits depend on this spelling
        held_out = _sample_validation_images(dataset, validation_count, seed)
        candidates = train.labeled & ~held_out
        if labeled_by == "identity":
            identities = shuffle_by_hash(train[candidates].identities, salt)
            return cls(np.isin(train.identity, identities[: round_fraction(ratio, len(identities))]), held_out)
        if labeled_by == "modality":
            require(
                (train.modality == INFRARED).any(),
                f"DATA.LABELED_BY modality hides the infrared labels, and {dataset.title} has no infrared images.",
            )
            candidates &= train.modality == VISIBLE
        labeled = np.zeros(len(train), bool)
        hash_keys = compute_hash_keys(dataset.image_names, salt)
        for modality in (VISIBLE, INFRARED):
            indices = np.flatnonzero(candidates & (train.modality == modality))
            order = _order_evenly(train.identity[indices], hash_keys[indices])
            labeled[indices[order[: round_fraction(ratio, len(indices))]]] = True
        return cls(labeled, held_out)

    def save(self, file: Path, dataset: Dataset) -> None:
        """Writes the names, within `dataset`, of the labeled and held-out images to the JSON `file`."""
        names = dataset.image_names
        lists = {"labeled": sorted(names[self.labeled]), "held_out": sorted(names[self.held_out])}
        write_json(file, {"format_version": FORMAT_VERSION, "dataset": dataset.title, **lists})

    @classmethod
    def load(cls, file: Path, dataset: Dataset) -> Self:
        """Reads a `file` that `save` wrote for `dataset`."""
        stored = read_json(file, FORMAT_VERSION)
        require({"labeled", "held_out"} <= set(stored), f"{file} is not a split. Pass a run's split.json.")
        names = dataset.image_names
        held_out_names = set(stored["held_out"])
        labeled_names = set(stored["labeled"]) - held_out_names
        missing = sorted(labeled_names.difference(names[dataset.train.labeled]) | held_out_names.difference(names))
        require(
            not missing, f"{file} lists images that {dataset.title} has no training label for:{format_list(missing, 5)}"
        )
        labeled = np.array([name in labeled_names for name in names], bool)
        held_out = np.array([name in held_out_names for name in names], bool)
        # Images that were added to a validation identity after the split was saved must not train either.
        held_out |= np.isin(dataset.train.identity, dataset.train[held_out].identities)
        return cls(labeled & ~held_out, held_out)

    def hide_labels(self, train: Samples) -> Samples:
        """Returns `train` with only the labels that this split keeps, propagated along tracklets."""
        return train.replace(identity=np.where(self.labeled, train.identity, UNKNOWN)).with_tracklet_labels()

    def select_validation_images(self, dataset: Dataset) -> Samples:
        """Returns the held-out images of `dataset` that are scored: those with a label that is not a pseudo-label."""
        return dataset.train[self.held_out & dataset.has_input_label]

    def build_validation_split(self, dataset: Dataset) -> EvaluationSplit | None:
        """Returns the protocol that scores the held-out identities of `dataset`, or None if there are none."""
        samples = self.select_validation_images(dataset)
        return build_all_against_all_split("validation", samples) if len(samples) else None


def round_fraction(ratio: float, count: int) -> int:
    """Returns `ratio` x `count`, rounded half up in exact arithmetic. In floats, 0.29 x 50 is less than 14.5."""
    return math.floor(Fraction(str(ratio)) * count + Fraction(1, 2))


def _sample_validation_images(dataset: Dataset, identity_count: int, seed: int) -> np.ndarray:
    """Returns a mask [N] of the images of `identity_count` identities that are new to the initial model."""
    train = dataset.train
    if not identity_count:
        return np.zeros(len(train), bool)
    identities = train[dataset.has_input_label].identities
    require(
        2 <= identity_count <= len(identities) - 2,
        f"DATA.VAL_IDENTITIES must be at least 2 and leave 2 of {len(identities)} identities, got {identity_count}.",
    )
    digests = compute_image_digests(train.image)
    candidates = np.setdiff1d(identities, train[np.isin(digests, dataset.history.trained)].identities)
    require(
        identity_count <= len(candidates),
        f"DATA.VAL_IDENTITIES is {identity_count}, but MODEL.WEIGHTS was trained on all but {len(candidates)} of the "
        f"identities of {dataset.title}. Lower it, or start from other weights.",
    )
    held_out = np.isin(train.identity, shuffle_by_hash(candidates, f"validation {seed}")[:identity_count])
    return held_out | (find_copies(train, digests, digests[held_out]) & ~train.labeled)


def _order_evenly(identities: np.ndarray, hash_keys: np.ndarray) -> np.ndarray:
    """Orders images so that each identity's first comes first, and its others in proportion to its size.

    A split is a prefix of this order, so smaller splits are subsets of larger ones.
    """
    quantiles = np.zeros(len(hash_keys))
    for indices in group_indices(identities):
        quantiles[indices[np.argsort(hash_keys[indices])][1:]] = (np.arange(1, len(indices)) + 0.5) / len(indices)
    # An identity's first image has its lowest key, which would favor large classes. The key's low bits do not.
    return np.lexsort((hash_keys, hash_keys % 2**24, quantiles))
