"""One network in training, with its losses, its optimizer and its current targets."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from reid_toolkit import distributed
from reid_toolkit.config import Config
from reid_toolkit.console import log_message
from reid_toolkit.data.sampler import Sampler, count_max_instances
from reid_toolkit.data.samples import VISIBLE
from reid_toolkit.data.targets import Targets
from reid_toolkit.data.transforms.augment import Augment
from reid_toolkit.data.transforms.infrared_lut import InfraredLut, fit_lut
from reid_toolkit.data.view import TrainingView
from reid_toolkit.engine.runtime import Runtime
from reid_toolkit.errors import require
from reid_toolkit.losses import Batch, Loss
from reid_toolkit.modeling.classifier import Classifier
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.modeling.necks import WhitenedNeck
from reid_toolkit.registry import LOSSES
from reid_toolkit.solver.build import build_optimizer
from reid_toolkit.tasks.reid.feature_cache import FeatureCache
from reid_toolkit.tasks.reid.step import StepInput
from reid_toolkit.tasks.reid.training_set import TrainingSet


class Learner(nn.Module):
    """Trains `encoder` on `data`. Processes divide the trunk's work; all after it sees the whole batch in each.

    With `needs_classifier`, a cross-entropy loss is added unless a loss of `config` trains the classifier.

    Attributes:
        averaged: The exponential moving average (EMA) of `encoder`, if SOLVER.EMA_DECAY is set.
    """

    def __init__(
        self, config: Config, runtime: Runtime, encoder: Encoder, data: TrainingSet, needs_classifier: bool
    ) -> None:
        super().__init__()
        self.config = config
        self.runtime = runtime
        self.data = data
        self.sampler = Sampler.from_config(config, len(data.samples))
        self.augment = Augment.from_config(config)
        if not data.samples.modality.any():  # with no infrared to imitate, color is too useful to discard
            self.augment = replace(self.augment, dye_prob=0.0)
        if isinstance(encoder.neck, WhitenedNeck):  # initial weights hold a whitening that was fitted to other data
            encoder.neck.reset_whitening()
        self.encoder = encoder
        self.classifier = Classifier(encoder.feature_dim, len(data.samples.identities))
        self.averaged = deepcopy(encoder).requires_grad_(False) if config.SOLVER.EMA_DECAY else None
        self._build_losses(needs_classifier)
        runtime.move_to_device(self)

        trunk = encoder.trunk
        head = nn.ModuleList([trunk.pooling, encoder.neck, self.classifier, self.losses])
        self.optimizer = build_optimizer(config.SOLVER, trunk, head)
        blocks = trunk.backbone.get_blocks()
        self.run_trunk = runtime.wrap_for_training(trunk, self.sampler.images_per_step, blocks=blocks)
        self.feature_cache = FeatureCache(self.teacher, data, runtime)
        self.step_input = StepInput(data, self.sampler, self.augment)
        self.ema_weight = torch.zeros((), device=runtime.device)
        self.visible_count: int | None = None
        self.assigner_state: dict[str, Tensor] = {}
        self.targets: Targets | None = None
        self.infrared_lut: InfraredLut | None = None

    @property
    def teacher(self) -> Encoder:
        """The encoder that assigns pseudo-labels and is saved."""
        return self.averaged or self.encoder

    def begin_epoch(self, targets: Targets, view: TrainingView, step_count: int) -> None:
        """Samples `step_count` batches for `targets`, and initializes the novel classes and losses from `view`."""
        self._set_targets(targets, self.sampler.sample_epoch(targets, view.samples, step_count, view.rng))
        novel_indices = (targets.label >= targets.first_novel_class).nonzero()[:, 0]
        novel_count = targets.num_classes - targets.first_novel_class
        feature_sums = torch.zeros(novel_count, self.encoder.feature_dim, device=self.runtime.device)
        if len(novel_indices):
            novel_labels = targets.label[novel_indices] - targets.first_novel_class
            feature_sums.index_add_(0, novel_labels.to(feature_sums.device), view.features(novel_indices))
        self.classifier.reset_novel_weights(F.normalize(feature_sums), self.optimizer)
        for loss in self.losses.values():
            loss.begin_epoch(targets, view)

    def load_batch(self, step: int, progress: float) -> int | None:
        """Loads the batch of `step`, at `progress` of the run. Returns its visible count, if stems depend on that."""
        indices = self.batches[step % len(self.batches)]
        self.step_input.load(indices, progress)
        if self.averaged:
            decay = min(self.config.SOLVER.EMA_DECAY, (1 + step) / (10 + step))  # soon forgets the initial weights
            self.ema_weight.fill_(1 - decay)
        if self.encoder.trunk.stems:
            self.visible_count = int((self.data.samples.modality[indices[self.step_input.shard]] == VISIBLE).sum())
        return self.visible_count

    def run_step(self) -> dict[str, Tensor]:
        """Trains on the loaded batch, and returns each weighted loss term."""
        batch = self._forward_batch()
        terms = {name: self.loss_weights[name] * loss(batch) for name, loss in self.losses.items()}
        self.runtime.update(self.optimizer, torch.stack(list(terms.values())).sum())
        with torch.no_grad():
            for loss in self.losses.values():
                loss.after_step(batch)
            self._update_ema()
        return terms

    def get_extra_state(self) -> dict[str, Any]:
        if self.targets is None:
            return {}
        return {
            "targets": self.targets.as_dict(),
            "batches": torch.from_numpy(self.batches),
            "assigner": self.assigner_state,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._set_targets(Targets(**state["targets"]), state["batches"].numpy())
        self.assigner_state = state["assigner"]

    def _forward_batch(self) -> Batch:
        indices = self.step_input.indices
        modality = self.data.modality[indices]
        images = self.step_input.augment_images(self.infrared_lut)
        with_stages = any(loss.needs_stages for loss in self.losses.values())
        outputs = self.run_trunk(images, modality[self.step_input.shard], with_stages, self.visible_count)
        *stages, pooled = map(distributed.all_gather, outputs)
        return Batch(
            pooled=pooled,
            neck=self.encoder.neck(pooled),
            stages=stages,
            targets=self.device_targets[indices],
            camera=self.data.camera[indices],
            modality=modality,
            indices=indices,
            classifier=self.classifier.get_weight(self.device_targets.first_novel_class),
            progress=self.step_input.progress,
            dropout=self.config.MODEL.DROPOUT,
            max_instances_per_label=self.max_instances_per_label,
        )

    def _set_targets(self, targets: Targets, batches: np.ndarray) -> None:
        self.targets = targets
        self.device_targets = targets.to(self.runtime.device)
        self.batches = batches
        pair_labels = targets.pair_label.numpy()
        self.max_instances_per_label = count_max_instances(pair_labels[batches])
        if self.augment.dye_prob and self.augment.dye_fit:
            table = fit_lut(self.data.images.store, self.data.samples.modality, pair_labels)
            self.infrared_lut = None if table is None else InfraredLut(table.to(self.runtime.device))

    def _build_losses(self, needs_classifier: bool) -> None:
        names = self.config.LOSS.NAMES
        require(names, "LOSS.NAMES is empty. Name at least one loss, such as [cross_entropy, triplet].")
        self.losses: Any = nn.ModuleDict({name: self._build_loss(name) for name in names})
        self.loss_weights = {name: self.config.LOSS[name].weight for name in names}
        if needs_classifier and not any(loss.trains_classifier for loss in self.losses.values()):
            log_message("Adding the cross_entropy loss, since the assigner uses the classifier.")
            self.losses["cross_entropy"] = LOSSES["cross_entropy"]()
            self.loss_weights["cross_entropy"] = 1.0

    def _build_loss(self, name: str) -> Loss:
        options = {key: value for key, value in self.config.LOSS[name].items() if key != "weight"}
        loss: Loss = LOSSES[name](**options)
        require(
            self.sampler.images_per_identity > 1 or not loss.needs_pairs,
            f"The {name} loss needs pairs: set SAMPLER.IMAGES_PER_IDENTITY to 2 or more.",
        )
        loss.prepare(self.encoder)
        return loss

    def _update_ema(self) -> None:
        if self.averaged:
            ema_tensors = _get_float_tensors(self.averaged)
            torch._foreach_lerp_(ema_tensors, _get_float_tensors(self.encoder), [self.ema_weight] * len(ema_tensors))


def _get_float_tensors(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*module.parameters(), *module.buffers()) if tensor.is_floating_point()]
