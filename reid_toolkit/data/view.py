"""The information about the training images that an assigner or a loss may use."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.data.constraints import Constraints
from reid_toolkit.data.samples import REAL, Samples, group_indices
from reid_toolkit.data.targets import Targets
from reid_toolkit.errors import UserError


def _reject_pseudo_label_file(file: Path) -> np.ndarray:
    raise UserError(f"This view has no file names, so it cannot be matched with {file}.")


@dataclass
class TrainingView:
    """The N training images in random order, without file names or hidden labels.

    Attributes:
        samples: The known identity, camera, modality, tracklet, frame and source of each image.
        embed: Maps image indices [n] and a training-mode flag to neck features [n, D].
        classify: Maps neck features [n, D] to logits [n, known identities].
        progress: The completed fraction of the run, in [0, 1].
        rng: A generator seeded from the run's seed and the epoch.
        taught: The targets that this network trained on in the previous epoch.
        state: The assigner's own tensors. They persist across epochs and are saved in checkpoints.
        figures: Scalar metrics that the assigner sets. They are printed and written to metrics.jsonl.
        records: Arrays that the assigner sets. Those of the last epoch are saved for plots.
        scope: A mask [N] of the images that this assigner may label, or True for all.
        other: The second network's view, in co-training.
        read_pseudo_labels: Reads a pseudo_labels.csv as a class index, or -1, for each image [N].
        constraints: Must-link and cannot-link pairs of indices into `samples`.
    """

    samples: Samples
    embed: Callable[[np.ndarray, bool], Tensor]
    classify: Callable[[Tensor], Tensor] | None = None
    progress: float = 0.0
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    taught: Targets | None = None
    state: dict[str, Tensor] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    records: dict[str, np.ndarray] = field(default_factory=dict)
    scope: np.ndarray | bool = True
    other: "TrainingView | None" = None
    read_pseudo_labels: Callable[[Path], np.ndarray] = _reject_pseudo_label_file
    constraints: Constraints = field(default_factory=Constraints)

    @classmethod
    def of_features(cls, samples: Samples, features: Any, constraints: Constraints | None = None) -> Self:
        """Builds a view of precomputed `features` [N, D] of `samples`, to run an assigner without a network."""
        return cls(
            samples,
            lambda indices, training: torch.as_tensor(features)[indices].float(),
            constraints=constraints or Constraints(),
        )

    @property
    def unlabeled(self) -> np.ndarray:
        """The indices of the images to label: those in `scope` that have no known identity."""
        return np.flatnonzero(~self.samples.labeled & self.scope)

    @property
    def real(self) -> np.ndarray:
        """The indices of the images that are not generated."""
        return np.flatnonzero(self.samples.source == REAL)

    @property
    def real_unlabeled(self) -> np.ndarray:
        """The indices in `unlabeled` of the images that are not generated."""
        return np.intersect1d(self.unlabeled, self.real)

    @property
    def real_in_scope(self) -> np.ndarray:
        """The indices of the images that are not generated, and are labeled or in `scope`."""
        return np.flatnonzero((self.samples.source == REAL) & (self.samples.labeled | self.scope))

    @property
    def peer(self) -> "TrainingView":
        """The other network's view in co-training, otherwise this view."""
        return self.other or self

    def split_unlabeled_by_modality(self) -> list[np.ndarray]:
        """Returns the indices in `real_unlabeled`, as one array for each modality that occurs."""
        indices = self.real_unlabeled
        return [indices[members] for members in group_indices(self.samples.modality[indices])]

    def labeled_only(self) -> Targets:
        """Returns targets in which each labeled image has its class, and every other image has weight 0."""
        return Targets.from_labels(self.samples.classes, pairable=self.samples.source == REAL)

    def features(self, rows: Any = slice(None), training: bool = False) -> Tensor:
        """Returns L2-normalized features [n, D] on the training device. Each image is embedded at most once per epoch.

        Args:
            rows: Image indices, a mask or a slice.
            training: Whether BatchNorm uses the statistics of single-modality batches, without storing them.
        """
        return F.normalize(self.embed(self._resolve_indices(rows), training))

    def logits(self, rows: Any = slice(None), training: bool = False) -> Tensor:
        """Returns the classifier's logits [n, known identities]. `rows` and `training` are as in `features`."""
        assert self.classify, "this view has no classifier"
        return self.classify(self.embed(self._resolve_indices(rows), training))

    def _resolve_indices(self, rows: Any) -> np.ndarray:
        return np.arange(len(self.samples))[rows.numpy() if isinstance(rows, Tensor) else rows]
