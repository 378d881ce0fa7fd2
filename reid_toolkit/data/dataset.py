"""What a dataset reader returns: training images, and the evaluation splits that test a model."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reid_toolkit.data.history import ImageHistory
from reid_toolkit.data.samples import Samples


@dataclass(frozen=True)
class EvaluationSplit:
    """Queries and galleries under one protocol: one row of a results table.

    Attributes:
        title: The row's name.
        query: The query images.
        galleries: One gallery per trial. Scores are averaged over the trials.
        protocol: A key of `evaluation.protocols.PROTOCOLS`.
        pooled: For multi-query, the images whose mean feature replaces each query of the same identity and camera.
        swapped: Whether each of `galleries` is the query set, and `query` is its gallery.
    """

    title: str
    query: Samples
    galleries: list[Samples]
    protocol: str = "market"
    pooled: Samples | None = None
    swapped: bool = False


@dataclass(frozen=True)
class Dataset:
    """A dataset's training images and evaluation splits. A reader must set only the first four attributes.

    Attributes:
        title: The name, with the release or trial where there are several.
        root: The directory that image names are relative to.
        train: The training images.
        evaluation_splits: The protocols. The first is the primary one.
        terms: The license terms, which a model trained on the dataset inherits.
        expected: The `counts` of a complete copy.
        deviations: Reasons, other than missing images, why results are non-standard.
        notes: Messages for the user.
        people_from: The name of the identity pool, where trials re-split it. A model is not tested on another trial.
        table: The rows of a user's own CSV file or directory, which pseudo_labels.csv returns.
        trained_with: The other datasets whose training images are at the end of `train`.
        tested_with: The other datasets whose protocols are in `evaluation_splits`.
        held_out: Labeled test images of identities that may also appear among the unlabeled training images.
        pseudo_labeled: The paths of training images whose identity is an accepted pseudo-label.
        history: The images that the initial model was trained and tested on.
    """

    title: str
    root: Path
    train: Samples
    evaluation_splits: list[EvaluationSplit]
    terms: str = "The terms of the data's owner apply."
    expected: dict[str, int] = field(default_factory=dict)
    deviations: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    people_from: str = ""
    table: list[dict[str, str]] = field(default_factory=list)
    trained_with: list["Dataset"] = field(default_factory=list)
    tested_with: list["Dataset"] = field(default_factory=list)
    held_out: Samples = field(default_factory=lambda: Samples.of([]))
    pseudo_labeled: frozenset[str] = frozenset()
    history: ImageHistory = field(default_factory=ImageHistory)

    @property
    def image_names(self) -> np.ndarray:
        """The path [N] of each training image within its dataset, which is the same on every system."""
        own_count = len(self.train) - sum(len(other.train) for other in self.trained_with)
        parts = [("", self.root, self.train.image[:own_count])]
        parts += [(f"({number}) ", other.root, other.train.image) for number, other in enumerate(self.trained_with, 2)]
        names = [
            prefix + path.removeprefix(f"{root}{os.sep}").replace(os.sep, "/")
            for prefix, root, paths in parts
            for path in paths
        ]
        return np.array(names, dtype=object)

    @property
    def has_input_label(self) -> np.ndarray:
        """Boolean [N]: the training images whose identity is known and is not an accepted pseudo-label."""
        return self.train.labeled & np.array([path not in self.pseudo_labeled for path in self.train.image], bool)

    @property
    def training_rows(self) -> list[dict[str, str]]:
        """The rows of `table`, then those of the tables of `trained_with`."""
        return [row for part in (self, *self.trained_with) for row in part.table]

    @property
    def test_paths(self) -> list[str]:
        """The distinct paths of all query and gallery images, sorted."""
        parts = [part for split in self.evaluation_splits for part in (split.query, *split.galleries)]
        return sorted({path for part in parts for path in part.image})

    @property
    def counts(self) -> dict[str, int]:
        """The number of training images, and of the primary protocol's query and gallery images."""
        counts = {"train": len(self.train)}
        if self.evaluation_splits:
            primary = self.evaluation_splits[0]
            counts |= {"query": len(primary.query), "gallery": len(primary.galleries[0])}
        return counts

    @property
    def warnings(self) -> list[str]:
        """Every message to show before training or testing."""
        return self.notes + [f"Non-standard: {reason}." for reason in self.non_standard]

    @property
    def non_standard(self) -> list[str]:
        """The reasons why scores on this copy are not comparable with published ones."""
        counts = self.counts
        return self.deviations + [
            f"found {counts.get(part, 0):,} {part} images where a complete copy has {expected_count:,}"
            for part, expected_count in self.expected.items()
            if counts.get(part) != expected_count
        ]
