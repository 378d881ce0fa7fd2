"""The interface between the trainer and what it trains."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

type Metrics = dict[str, float]


class Task(nn.Module):
    """Modules and optimizers, with the definition of an epoch and of a step.

    The constructor takes the config and a `Runtime`, then its own options. It validates all that it can, and writes
    nothing. Submodules, `optimizers` and `get_extra_state()` are saved in checkpoints. A task implements either
    `load_batch` and `run_step`, which one GPU replays as a CUDA graph, or `step` alone, which runs eagerly.

    Attributes:
        optimizers: Every optimizer. Each parameter group's `lr` is its peak learning rate.
        steps_per_epoch: The number of steps between `begin_epoch` and `end_epoch`.
    """

    optimizers: list[torch.optim.Optimizer]
    steps_per_epoch: int

    def start(self, directory: Path) -> None:
        """Writes to the run's `directory` what must be the same when the run resumes."""

    def begin_epoch(self, epoch: int) -> Metrics:
        """Prepares `epoch`, counted from 0, and returns metrics to log. Tensor shapes may change here."""
        return {}

    def load_batch(self, step: int) -> Hashable:
        """Fills preallocated device tensors with the input of `step`, counted from 0 over the run.

        Returns:
            The batch's layout: every host value that `run_step` reads and that may change within an epoch, or None.
            Steps with equal layouts replay the same CUDA graph.
        """
        raise NotImplementedError

    def run_step(self) -> dict[str, Tensor]:
        """Trains on the loaded batch, and returns each loss term as a scalar tensor.

        It runs on the device only: it reads no tensor's value, has static shapes, and changes no Python state.
        """
        raise NotImplementedError

    def step(self, step: int) -> dict[str, Tensor]:
        """Makes the updates of `step`, and returns each loss term as a scalar tensor."""
        self.load_batch(step)
        return self.run_step()

    def end_epoch(self, epoch: int) -> Metrics:
        """Returns metrics to log for `epoch`, such as validation scores."""
        return {}

    def show(self, directory: Path, epoch: int) -> None:
        """Saves visualizations of `epoch` to `directory`. Only the main process calls it."""

    def finish(self, directory: Path, training: dict[str, Any]) -> None:
        """Writes the run's outputs to `directory`. `training` holds its step count, duration and hardware."""
