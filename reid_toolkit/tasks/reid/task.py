"""Re-identification: before each epoch an assigner gives every image a target, and a learner trains on them."""

import math
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from reid_toolkit.assigners import Assigner
from reid_toolkit.assigners.generated import BySource
from reid_toolkit.config import Config
from reid_toolkit.data.images.generated import GENERATOR_BY_SOURCE
from reid_toolkit.engine.runtime import Runtime
from reid_toolkit.engine.task import Metrics, Task
from reid_toolkit.errors import require
from reid_toolkit.registry import ASSIGNERS, TASKS
from reid_toolkit.tasks.reid.inputs import Inputs
from reid_toolkit.tasks.reid.labeling import Labeling
from reid_toolkit.tasks.reid.learner import Learner
from reid_toolkit.tasks.reid.outputs import write_final_outputs, write_initial_outputs
from reid_toolkit.zoo.provenance import build_encoder


@TASKS.register("reid")
class ReID(Task):
    """Trains one encoder, or two in co-training, as `config` describes, on the device of `runtime`."""

    def __init__(self, config: Config, runtime: Runtime) -> None:
        super().__init__()
        self.config = config
        self.runtime = runtime
        self.assigner = _build_assigner(config.ASSIGNER)
        require(
            self.assigner.obeys_constraints or not config.DATA.CONSTRAINTS_FILE,
            f"The {config.ASSIGNER.NAME} assigner cannot use DATA.CONSTRAINTS_FILE. Set ASSIGNER.NAME anchored.",
        )
        self.inputs = Inputs(config, self.assigner)
        encoders = [build_encoder(config, fine_tuning=True) for _ in range(self.assigner.networks)]
        require(
            not (config.INPUT.EARLY_HEIGHTS and encoders[0].trunk.backbone.fixed_size),
            f"{config.MODEL.BACKBONE} takes images of one size only. Set INPUT.EARLY_HEIGHTS [].",
        )
        self.inputs.load_images(encoders[0], runtime.device)
        self.data = self.inputs.training_set
        self.epoch_sizes = compute_epoch_sizes(config.INPUT.SIZE, config.INPUT.EARLY_HEIGHTS, config.SOLVER.EPOCHS)
        self.learners = [
            Learner(config, runtime, encoder, self.data, self.assigner.needs_classifier) for encoder in encoders
        ]
        self.networks = nn.ModuleList(self.learners)  # registers them for checkpoints
        self.assigner.check(self._start_labeling(0).build_views()[0])
        self.optimizers = [learner.optimizer for learner in self.learners]
        steps_per_pass = math.ceil(len(self.data.samples) / self.learners[0].sampler.batch_size)
        self.steps_per_epoch = config.SOLVER.STEPS_PER_EPOCH or int(np.clip(steps_per_pass, *config.SOLVER.PASS_STEPS))

    def start(self, directory: Path) -> None:
        write_initial_outputs(directory, self.inputs)

    def get_extra_state(self) -> str:
        return self.inputs.compute_digest()

    def set_extra_state(self, digest: str) -> None:
        self.inputs.check_digest(digest)

    def begin_epoch(self, epoch: int) -> Metrics:
        self._set_image_size(epoch)
        labeling = self._start_labeling(epoch)
        held_out_metrics = self.inputs.exclude_held_out_identities(self.learners[0].teacher, labeling.build_views()[0])
        all_targets, metrics = labeling.assign(self.assigner)
        # In co-training, each network learns from the other's targets.
        for learner, targets, view in zip(self.learners, reversed(all_targets), labeling.build_views()):
            learner.begin_epoch(targets, view, self.steps_per_epoch)
        return metrics | held_out_metrics | self.inputs.hidden_labels.score(all_targets[-1], self.data.samples)

    def load_batch(self, step: int) -> Hashable:
        self._set_image_size(step // self.steps_per_epoch)  # a resumed run may start inside an epoch
        progress = step / (self.config.SOLVER.EPOCHS * self.steps_per_epoch)
        return tuple(learner.load_batch(step, progress) for learner in self.learners)

    def run_step(self) -> dict[str, Tensor]:
        return {
            f"{name}_{index + 1}" if index else name: loss
            for index, learner in enumerate(self.learners)
            for name, loss in learner.run_step().items()
        }

    def end_epoch(self, epoch: int) -> Metrics:
        is_due = (epoch + 1) % self.config.TEST.VALIDATE_EVERY_EPOCHS == 0 or epoch + 1 == self.config.SOLVER.EPOCHS
        return self.inputs.validate(self.learners[0].teacher) if self.inputs.validator and is_due else {}

    def finish(self, directory: Path, training: dict[str, Any]) -> None:
        labeling = self._start_labeling(self.config.SOLVER.EPOCHS)
        write_final_outputs(directory, self.inputs, self.learners[0].teacher, labeling, self.assigner, training)

    def _start_labeling(self, epoch: int) -> Labeling:
        return Labeling(self.learners, self.inputs.dataset, epoch)

    def _set_image_size(self, epoch: int) -> None:
        self.data.images.size = self.epoch_sizes[epoch]


def compute_epoch_sizes(size: tuple[int, int], early_heights: tuple[int, ...], epochs: int) -> list[tuple[int, int]]:
    """Returns the image height and width for each of `epochs`, in progressive resizing from `early_heights` to `size`.

    Epochs are counted from the end, so that the shortest run still ends at `size`.
    """
    heights = [size[0], *(min(height, size[0]) for height in reversed(early_heights))]
    epoch_heights = (heights[remaining * len(heights) // epochs] for remaining in reversed(range(epochs)))
    return [(height, max(1, round(height * size[1] / size[0]))) for height in epoch_heights]


def _build_assigner(section: Config) -> Assigner:
    default = ASSIGNERS.build(section.NAME, section)
    names = {source: section[f"FOR_{source.upper()}"] for source in GENERATOR_BY_SOURCE}
    by_source = {source: ASSIGNERS.build(name, section) for source, name in names.items() if name}
    return BySource(default, by_source) if by_source else default
