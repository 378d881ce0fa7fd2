"""Logs each step's losses without making the host wait for the GPU."""

from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from reid_toolkit.artifacts.metrics_log import MetricsLog


class _StepRecord(NamedTuple):
    step: int
    lr: float
    names: list[str]
    values: Tensor  # on the host, valid once `copied` has occurred
    copied: torch.cuda.Event | None


class StepLog:
    """Writes per-step losses to `log`, each once its asynchronous copy from the device has finished."""

    def __init__(self, log: MetricsLog) -> None:
        self.log = log
        self._records: deque[_StepRecord] = deque()

    def append(self, step: int, lr: float, losses: dict[str, Tensor]) -> None:
        """Queues the learning rate `lr` and the scalar `losses` of `step`."""
        values = torch.stack([loss.detach() for loss in losses.values()])
        host_values = values.to("cpu", non_blocking=True)
        copied = torch.cuda.current_stream().record_event() if values.is_cuda else None
        self._records.append(_StepRecord(step, lr, list(losses), host_values, copied))
        # Two at most, so that a backlog is written while the GPU works and not while it waits.
        for _ in range(2):
            if self._records and (self._records[0].copied is None or self._records[0].copied.query()):
                self._write_oldest()

    def close(self) -> None:
        """Writes the remaining steps."""
        while self._records:
            self._write_oldest()

    def _write_oldest(self) -> None:
        record = self._records.popleft()
        if record.copied:
            record.copied.synchronize()
        losses = {f"loss/{name}": value for name, value in zip(record.names, record.values.tolist())}
        self.log.write_step(record.step, losses | {"lr": record.lr})
