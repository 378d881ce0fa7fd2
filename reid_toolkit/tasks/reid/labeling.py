"""One round of pseudo-labeling: the views that the assigner gets, and the targets that it returns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from reid_toolkit import distributed
from reid_toolkit.artifacts.pseudo_labels import read_pseudo_labels
from reid_toolkit.assigners import Assigner
from reid_toolkit.console import log_message
from reid_toolkit.data.dataset import Dataset
from reid_toolkit.data.targets import NONE, Targets
from reid_toolkit.data.view import TrainingView
from reid_toolkit.engine.runtime import RandomStream
from reid_toolkit.engine.task import Metrics
from reid_toolkit.tasks.reid.learner import Learner

MAX_INSTANCE_CLASSES = 4096


class Labeling:
    """Assigns the targets of `epoch` for each of `learners`, which train on `dataset`.

    Attributes:
        records: Arrays that the assigner keeps for plots.
    """

    def __init__(self, learners: Sequence[Learner], dataset: Dataset, epoch: int) -> None:
        self.learners = learners
        self.dataset = dataset
        self.epoch = epoch
        self.data = learners[0].data
        self.runtime = learners[0].runtime
        self.config = learners[0].config
        self.records: dict[str, np.ndarray] = {}
        for learner in learners:
            learner.feature_cache.clear()

    def build_views(self, embed: Callable[..., Tensor] | None = None) -> list[TrainingView]:
        """Returns a view for each learner. `embed(learner_index, indices, training)` replaces the feature caches."""
        views = [
            TrainingView(
                self.data.samples,
                partial(embed or self._embed, learner_index),
                learner.classifier.compute_known_logits,
                progress=self.epoch / self.config.SOLVER.EPOCHS,
                rng=self.runtime.seed(RandomStream.LABELING, self.epoch, learner_index, embed is None),
                records=self.records,
                scope=self.data.scope,
                constraints=self.data.constraints,
                taught=learner.targets,
                state=learner.assigner_state,
                read_pseudo_labels=partial(
                    read_pseudo_labels, dataset=self.dataset, dataset_indices=self.data.dataset_indices
                ),
            )
            for learner_index, learner in enumerate(self.learners)
        ]
        if len(views) == 2:
            views[0].other, views[1].other = replace(views[1]), replace(views[0])
        return views

    @torch.no_grad()
    def assign(self, assigner: Assigner) -> tuple[list[Targets], Metrics]:
        """Runs `assigner` in the main process, while the others compute the features that it requests."""

        def assign_all(embed: Callable[..., Tensor]) -> tuple[list[Targets], Metrics]:
            views = self.build_views(embed)
            targets = [self._assign_targets(assigner, view) for view in views]
            return targets, {name: float(value) for name, value in views[0].figures.items()}

        with self.runtime.timer.measure("assigning pseudo-labels"):
            return distributed.run_on_main_with_workers(assign_all, self._embed)

    def _assign_targets(self, assigner: Assigner, view: TrainingView) -> Targets:
        labeled_targets = view.labeled_only()
        is_warming_up = view.progress < self.config.ASSIGNER.WARMUP_SHARE and labeled_targets.num_known >= 2
        if is_warming_up or not len(view.unlabeled):
            return labeled_targets
        targets = assigner.assign(labeled_targets, view)
        if len(targets.label[targets.label != NONE].unique()) < 2:
            log_message("The assigner found fewer than two classes, so each unlabelled image is a class this epoch.")
            indices = view.real_unlabeled[:MAX_INSTANCE_CLASSES]
            components = view.constraints.find_components(len(view.samples))[indices]
            labels = labeled_targets.num_classes + np.unique(components, return_inverse=True)[1]
            return labeled_targets.set(indices, label=labels, weight=1.0)
        if view.figures and not targets.trained[view.unlabeled].any():
            log_message("No unlabelled image got a target, so this epoch trains on the labelled ones.")
        if len(view.real) < len(targets) and not targets.trained[len(view.real) :].any():
            log_message(
                "The generated images got no target. ASSIGNER.FOR_D_IMAGES and FOR_C_IMAGES name their assigners."
            )
        return targets

    def _embed(self, learner_index: int, indices: np.ndarray, training: bool) -> Tensor:
        return self.learners[learner_index].feature_cache(indices, training)
