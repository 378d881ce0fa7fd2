"""Optimal-transport label assignment (Wang et al., 2022)."""

import os
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from reid_toolkit.assigners.base import Assigner
from reid_toolkit.data.samples import Samples
from reid_toolkit.data.targets import Targets
from reid_toolkit.data.view import TrainingView
from reid_toolkit.options import PositiveFloat, PositiveInt
from reid_toolkit.registry import ASSIGNERS


@cache
def _import_pot() -> ModuleType:
    """Imports POT, which is slow, without the backends that it would initialize. JAX reserves most GPU memory."""
    names = {f"POT_BACKEND_DISABLE_{library}" for library in ("JAX", "TENSORFLOW", "CUPY")} - os.environ.keys()
    os.environ.update(dict.fromkeys(names, "1"))
    try:
        import ot
    finally:
        for name in names:
            del os.environ[name]
    return ot


def solve_transport(logits: Tensor, class_mass: Tensor, sharpness: float = 25.0, max_iterations: int = 300) -> Tensor:
    """Finds the class distributions nearest to the predictions that have the given class marginal.

    Sinkhorn's algorithm runs in the log domain, because (1 / 395) ** 25 underflows in float32.

    Args:
        logits: Class logits [N, C].
        class_mass: The class marginal [C], up to a factor.
        sharpness: The inverse of the entropic regularization.
        max_iterations: The limit on Sinkhorn iterations.

    Returns:
        The transport plan [N, C], scaled so that each row sums to 1.
    """
    ot = _import_pot()
    cost = -logits.log_softmax(1)
    image_marginal = torch.full_like(cost[:, 0], 1 / len(cost))
    class_marginal = (class_mass / class_mass.sum()).to(cost)
    tolerance = 0.01 * float(class_marginal.norm())
    plan = ot.sinkhorn(
        image_marginal, class_marginal, cost, 1 / sharpness, "sinkhorn_log", max_iterations, tolerance, warn=False
    )
    return plan * len(cost)


def count_labeled_images(samples: Samples, modality: int) -> np.ndarray:
    """Counts each class's labeled `samples` [C] in `modality`, or in all modalities if a class has none in it."""
    classes = samples.classes
    counts = np.bincount(classes[samples.labeled & (samples.modality == modality)], minlength=len(samples.identities))
    return counts if counts.all() else np.bincount(classes[samples.labeled])


@ASSIGNERS.register("otla")
@dataclass
class OptimalTransport(Assigner):
    """Distributes each modality's unlabeled images among the known identities by optimal transport.

    Args:
        sharpness: The inverse of the entropic regularization. Higher values give a plan nearer to one-hot.
        marginal: The fraction of the images that each identity receives: `uniform`, or in proportion to its `labeled`
            images (those of the same modality, if every identity has some).
        max_iterations: The limit on Sinkhorn iterations.
        training_mode: Whether BatchNorm uses the statistics of single-modality batches, as in the authors' code.
    """

    sharpness: PositiveFloat = 25.0
    marginal: Literal["uniform", "labeled"] = "uniform"
    max_iterations: PositiveInt = 300
    training_mode: bool = True
    needs_classifier = True
    closed_set = True

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        """Returns `targets` with the top class of the transport plan for each real unlabeled image of `view`."""
        for indices in view.split_unlabeled_by_modality():
            probability, labels = self.compute_plan(view, indices).max(1)
            targets = targets.set(indices, label=labels, weight=1.0, confidence=probability.clamp(max=1))
        return targets

    def compute_plan(self, view: TrainingView, indices: np.ndarray) -> Tensor:
        """Returns the transport plan [n, C], on the CPU, for the images `indices` [n] of one modality of `view`."""
        logits = view.logits(indices, self.training_mode)
        if self.marginal == "labeled":
            class_mass = torch.tensor(count_labeled_images(view.samples, view.samples.modality[indices[0]]))
        else:
            class_mass = torch.ones(logits.shape[1], dtype=torch.int64)
        return solve_transport(logits, class_mass, self.sharpness, self.max_iterations).cpu()
