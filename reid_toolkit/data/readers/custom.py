"""A user's own crops, from a CSV file or a directory, with a test set that training never sees."""

from functools import cached_property
from pathlib import Path

import numpy as np

from reid_toolkit.data import holdout
from reid_toolkit.data.annotations import GALLERY, HELD_OUT, JUNK_IDENTITY, QUERY, TEST, TRAIN
from reid_toolkit.data.dataset import Dataset, EvaluationSplit
from reid_toolkit.data.history import ImageHistory, compute_image_digests
from reid_toolkit.data.manifest import Manifest, read_manifest
from reid_toolkit.data.samples import UNKNOWN
from reid_toolkit.errors import require
from reid_toolkit.options import NonNegativeInt, Share
from reid_toolkit.registry import DATASETS

NAME = "custom"


@DATASETS.register(NAME)
def read_custom(
    root: Path, test_share: Share = 0.2, seed: NonNegativeInt = 0, terms: str = "The user's own images."
) -> Dataset:
    """Your own crops. `root` is a CSV file or a directory.

    Args:
        test_share: The fraction of the labeled identities held out for testing when the data names no test images.
            0 holds out none, and also trains on the rows whose split is `held_out`.
        seed: Seeds the choice of held-out identities.
        terms: The license terms of the data, which the model inherits.
    """
    return read_custom_for_model(root, ImageHistory(), test_share, seed, terms)


def read_custom_for_model(root: Path, history: ImageHistory, test_share: float, seed: int, terms: str) -> Dataset:
    """Like `read_custom`, but keeps the test set in a model's `history`, and never scores its training images."""
    manifest = read_manifest(root)
    partition = _Partition(root, manifest, history)
    if not test_share:
        partition.split[partition.split == HELD_OUT] = TRAIN
    if (partition.split == TRAIN).all():
        partition.hold_out_identities(test_share, seed)
    is_train = partition.select_training_images()
    is_test = partition.select_test_images(is_train)

    samples = partition.samples
    held_out_paths = set(samples.image[partition.split == HELD_OUT])
    table = manifest.rows
    if held_out_paths and HELD_OUT not in manifest.split:
        table = [row | {"split": HELD_OUT if row["path"] in held_out_paths else row.get("split", "")} for row in table]
    is_test_only = is_test & samples.labeled & ~np.isin(samples.identity, samples.identity[is_train])
    return Dataset(
        root.name,
        root.resolve() if root.is_dir() else root.parent,
        samples[is_train],
        partition.build_evaluation_splits(is_test),
        terms,
        deviations=partition.deviations,
        notes=partition.notes,
        table=table,
        held_out=samples[is_test_only],
        pseudo_labeled=frozenset(samples.image[is_train & partition.is_pseudo_label]),
    )


class _Partition:
    """Divides the distinct images of `manifest` into training, test and excluded ones. Masks have shape [N]."""

    def __init__(self, root: Path, manifest: Manifest, history: ImageHistory) -> None:
        self.root = root
        self.history = history
        self.notes = list(manifest.notes)
        self.deviations: list[str] = []
        indices = np.sort(np.unique(manifest.samples.image + manifest.split, return_index=True)[1])
        if duplicate_count := len(manifest.samples) - len(indices):
            self.notes.append(f"{duplicate_count:,} rows repeat an earlier image, and are merged with it.")
        is_junk = np.array([row.get("identity") == JUNK_IDENTITY for row in manifest.rows])
        is_junk &= ~manifest.samples.labeled & (manifest.split != TRAIN)
        if is_junk.any():
            self.notes.append(f"{is_junk.sum():,} test images with identity {JUNK_IDENTITY} are ignored as junk.")
        indices = indices[~is_junk[indices]]
        self.samples = manifest.samples[indices]
        self.split = manifest.split[indices].astype(object)
        self.is_pseudo_label = manifest.is_pseudo_label[indices]
        self.has_input_label = self.samples.labeled & ~self.is_pseudo_label
        self.was_trained = self._find_images(history.trained)

    @cached_property
    def digests(self) -> np.ndarray:
        """The content digest of each image. Data without a test set or a model's history never needs them."""
        return compute_image_digests(self.samples.image)

    def _find_images(self, digests: np.ndarray) -> np.ndarray:
        return np.isin(self.digests, digests) if len(digests) else np.zeros(len(self.samples), bool)

    def hold_out_identities(self, fraction: float, seed: int) -> None:
        """Marks as HELD_OUT the model's earlier test images, or else a `fraction` of the identities, by `seed`."""
        if not fraction:
            self.notes.append("There will be no score: DATA.custom.test_share is 0.")
            return
        is_chosen = self.has_input_label & self._find_images(self.history.tested)
        reason = "The model was tested on some of these images before"
        if len(self.samples[is_chosen].identities) < holdout.MIN_TEST_IDENTITIES:
            trained_identities = self.samples[self.was_trained].identities
            identities = holdout.choose_test_identities(
                self.samples[self.has_input_label], trained_identities, fraction, seed
            )
            is_chosen = self.has_input_label & np.isin(self.samples.identity, identities)
            reason = "No query and gallery were given"
        self.split[is_chosen] = HELD_OUT
        if is_chosen.any():
            identity_count = len(self.samples[is_chosen].identities)
            self.notes.append(f"{reason}, so {identity_count:,} labeled identities are held out for testing.")
            return
        note = (
            f"There will be no score: a test needs {2 * holdout.MIN_TEST_IDENTITIES} labeled identities with two "
            "images or tracklets each, not counting accepted pseudo-labels."
        )
        if self.was_trained.any():
            note += (
                f" {holdout.MIN_TEST_IDENTITIES} of them must be new to the model, "
                f"which was trained on {self.was_trained.sum():,} of these images."
            )
        self.notes.append(note)

    def select_training_images(self) -> np.ndarray:
        """Returns the mask of TRAIN rows, without those that would leak the test set."""
        samples = self.samples
        is_train = self.split == TRAIN
        if is_train.all():
            return is_train
        tested = samples[~is_train]
        test_only_identities = np.setdiff1d(tested.identities, samples.identity[is_train & self.has_input_label])
        held_out_identities = np.union1d(samples[self.split == HELD_OUT].identities, test_only_identities)
        is_in_test_tracklet = (samples.tracklet != UNKNOWN) & np.isin(samples.tracklet, tested.tracklet)
        is_copy = holdout.find_copies(samples, self.digests, self.digests[~is_train])
        leaks = {
            "their tracklets are in the test set": is_in_test_tracklet,
            "they are identical copies of test images, or share a tracklet with one": is_copy,
            "their identities are held out for testing": np.isin(samples.identity, held_out_identities),
        }
        for reason, is_leak in leaks.items():
            if leak_count := (is_train & is_leak).sum():
                self.notes.append(f"{leak_count:,} training images are excluded, because {reason}.")
            is_train &= ~is_leak
        return is_train

    def select_test_images(self, is_train: np.ndarray) -> np.ndarray:
        """Returns the mask of test rows, without pseudo-labels, or identities with a test image that trained."""
        samples = self.samples
        require(
            (QUERY in self.split) == (GALLERY in self.split),
            f"{self.root} needs both query and gallery images, or neither.",
        )
        require(
            samples.labeled[self.split == QUERY].all(),
            f"{self.root} has query images with no identity. Label them, or remove them.",
        )
        is_test = (self.split != TRAIN) & ~self.is_pseudo_label
        is_known_to_model = self.was_trained | np.isin(samples.identity, samples[is_test & self.was_trained].identities)
        if excluded_count := (is_test & is_known_to_model).sum():
            self.deviations.append(
                f"{excluded_count:,} of {is_test.sum():,} test images are not scored, "
                "because the model was trained on them or on test images of the same identity"
            )
        is_test &= ~is_known_to_model
        is_seen = is_train | (self.was_trained & self.has_input_label)
        if shared_count := len(np.intersect1d(samples[is_seen].identities, samples[is_test].identities)):
            self.deviations.append(f"{shared_count:,} identities are in both training and test")
        return is_test

    def build_evaluation_splits(self, is_test: np.ndarray) -> list[EvaluationSplit]:
        """Returns one evaluation split for each type of test row in the mask `is_test`."""
        evaluation_splits = []
        is_query = is_test & (self.split == QUERY)
        is_gallery = is_test & (self.split == GALLERY)
        if is_query.any() and is_gallery.any():
            mask = is_query | is_gallery
            evaluation_splits.append(holdout.build_query_gallery_split(self.samples[mask], is_query[mask]))
        for split, title in ((TEST, "test set"), (HELD_OUT, "held-out people")):
            samples = self.samples[is_test & (self.split == split)]
            if samples.labeled.any():
                evaluation_splits.append(holdout.build_all_against_all_split(title, samples))
        return evaluation_splits
