"""checkpoint.pt: the state of a run between two steps."""

import io
import pickle
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from reid_toolkit.engine.task import Task
from reid_toolkit.errors import UserError
from reid_toolkit.hardware import synchronize_device
from reid_toolkit.storage.files import check_version, write_atomically

FORMAT_VERSION = 1
MAX_TIME_FRACTION = 0.05  # spent writing; checkpoints that come more often are skipped
DEVICE_SPECIFIC_OPTIONS = ("lr", "capturable", "fused")  # of an optimizer: a resumed run keeps its own


class CheckpointWriter:
    """Writes checkpoints of `task`, which is on `device`, to `file` in a background thread."""

    def __init__(self, file: Path, task: Task, device: torch.device) -> None:
        self.file = file
        self.task = task
        self.device = device
        self._executor = ThreadPoolExecutor(1)
        self._pending_write: Future[None] | None = None
        self._next_save_time = 0.0

    def save(self, progress: dict[str, Any], is_required: bool) -> None:
        """Copies the task's state and the trainer's `progress` to host memory, and starts to write them.

        Unless it `is_required`, a checkpoint is skipped while writing would exceed MAX_TIME_FRACTION of the time.
        """
        if not is_required and self._pending_write and not self._pending_write.done():
            return
        self.wait()
        started = time.monotonic()
        if not is_required and started < self._next_save_time:
            return
        optimizers = [optimizer.state_dict() for optimizer in self.task.optimizers]
        state = {"format_version": FORMAT_VERSION, "task": self.task.state_dict(), "optimizers": optimizers, **progress}
        snapshot = tree_map_only(Tensor, lambda tensor: tensor.to("cpu", non_blocking=True, copy=True), state)
        synchronize_device(self.device)
        self._pending_write = self._executor.submit(self._write, snapshot, started)

    def wait(self) -> None:
        """Blocks until the last checkpoint is on disk, and raises the error of its write, if any."""
        pending_write = self._pending_write
        self._pending_write = None
        if pending_write:
            pending_write.result()

    def close(self) -> None:
        """Waits for the last checkpoint, and ends the thread."""
        self._executor.shutdown()
        self.wait()

    def _write(self, snapshot: dict[str, Any], started: float) -> None:
        content = io.BytesIO()  # through memory, because torch reports a full disk as an internal error
        torch.save(snapshot, content)
        with write_atomically(self.file, locked=True) as temporary_path:
            temporary_path.write_bytes(content.getvalue())
        self._next_save_time = started + (time.monotonic() - started) / MAX_TIME_FRACTION


def load_checkpoint(file: Path, task: Task) -> dict[str, Any]:
    """Restores `task` and its optimizers from `file`, and returns the trainer's progress."""
    try:
        saved = torch.load(file, "cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
        raise UserError(f"{file} is damaged. Restore it, or delete it to train this run from the start.") from None
    check_version(file, saved.pop("format_version", None), FORMAT_VERSION)
    state = saved.pop("task")
    for name, tensor in task.state_dict(keep_vars=True).items():
        if torch.is_tensor(tensor) and tensor.shape != state[name].shape:  # memories and classifiers change size
            tensor.data = tensor.new_empty(state[name].shape)
    task.load_state_dict(state)
    for optimizer, optimizer_state in zip(task.optimizers, saved.pop("optimizers")):
        for group, saved_group in zip(optimizer.param_groups, optimizer_state["param_groups"]):
            saved_group.update({name: group[name] for name in DEVICE_SPECIFIC_OPTIONS if name in group})
        optimizer.load_state_dict(optimizer_state)
    return saved
