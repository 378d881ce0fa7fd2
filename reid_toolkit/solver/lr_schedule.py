"""The learning rate schedule."""

import math
from collections.abc import Sequence

import torch

from reid_toolkit.config import Config


class LRScheduler:
    """Scales each parameter group's peak learning rate by the schedule.

    Args:
        solver: The config's SOLVER section.
        optimizers: Each group's `lr` is its peak.
        graph_device: Where a CUDA graph runs the optimizers, if one does. The rates are then tensors on that device,
            because a graph would keep the Python floats that it captured.
    """

    def __init__(
        self, solver: Config, optimizers: Sequence[torch.optim.Optimizer], graph_device: torch.device | None = None
    ) -> None:
        self.solver = solver
        self.optimizers = optimizers
        self.base_lrs = [group["lr"] for group in self._get_groups()]
        self.lr = 0.0  # of the first parameter group
        self._device_lrs = None
        if graph_device:
            self._device_base_lrs = torch.tensor(self.base_lrs, dtype=torch.float32, device=graph_device)
            self._device_lrs = torch.empty_like(self._device_base_lrs)
            for group in self._get_groups():
                if "capturable" in group:
                    group["capturable"] = True

    def set_progress(self, progress: float) -> None:
        """Sets every group's learning rate for `progress`, the fraction of the run that is done."""
        multiplier = compute_lr_multiplier(self.solver, progress)
        self.lr = self.base_lrs[0] * multiplier
        lrs: Sequence[float | torch.Tensor]
        if self._device_lrs is None:
            lrs = [base_lr * multiplier for base_lr in self.base_lrs]
        else:
            lrs = torch.mul(self._device_base_lrs, multiplier, out=self._device_lrs).unbind()
        for group, lr in zip(self._get_groups(), lrs):
            group["lr"] = lr

    def _get_groups(self) -> list[dict]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]


def compute_lr_multiplier(solver: Config, progress: float) -> float:
    """Returns the fraction of the peak learning rate that the SOLVER section gives at `progress` in [0, 1]."""
    if progress < solver.WARMUP_SHARE:
        return solver.WARMUP_FACTOR + (1 - solver.WARMUP_FACTOR) * progress / solver.WARMUP_SHARE
    if solver.SCHEDULE == "step":
        return 0.1 ** sum(progress >= milestone for milestone in solver.MILESTONE_SHARES)
    decay_start = max([solver.WARMUP_SHARE, *solver.MILESTONE_SHARES[:1]])
    decay_progress = (progress - decay_start) / (1 - decay_start) if progress > decay_start else 0
    return 1 - decay_progress if solver.SCHEDULE == "linear" else (1 + math.cos(math.pi * decay_progress)) / 2
