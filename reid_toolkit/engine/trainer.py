"""The only training loop."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor

from reid_toolkit import distributed
from reid_toolkit.artifacts.metrics_log import MetricsLog
from reid_toolkit.artifacts.run_directory import CHECKPOINT_FILE
from reid_toolkit.artifacts.step_log import StepLog
from reid_toolkit.console import log_message, make_progress_bar
from reid_toolkit.engine import checkpoint
from reid_toolkit.engine.cuda_graph import GraphRunner
from reid_toolkit.engine.runtime import RandomStream, Runtime
from reid_toolkit.engine.task import Metrics, Task
from reid_toolkit.errors import Interrupted, require
from reid_toolkit.hardware import describe_device
from reid_toolkit.solver.lr_schedule import LRScheduler

LOSS_CHECK_INTERVAL = 100  # steps; reading a loss makes the host wait for the GPU


class Trainer:
    """Trains `task` with `runtime`. It owns the LR schedule, CUDA graph capture, logging and checkpoints."""

    def __init__(self, task: Task, runtime: Runtime) -> None:
        self.task = task
        self.runtime = runtime
        config = runtime.config
        self.epochs = config.SOLVER.EPOCHS
        self.total_steps = self.epochs * task.steps_per_epoch
        is_capturable = (
            runtime.device.type == "cuda" and distributed.get_world_size() == 1 and type(task).step is Task.step
        )
        self.graph_runner = GraphRunner(task, runtime.device) if is_capturable and config.CUDA_GRAPH else None
        self.scheduler = LRScheduler(config.SOLVER, task.optimizers, runtime.device if self.graph_runner else None)
        self.step = 0
        self.seconds = 0.0
        self.history: list[dict[str, Any]] = []  # the metrics of each finished epoch
        self.epoch_metrics: Metrics = {}
        self.loss_sums: dict[str, Tensor] = {}  # over the current epoch

    def train(self, directory: Path) -> None:
        """Trains to the end, from the checkpoint in `directory` if there is one, and writes the run's outputs there."""
        checkpoint_file = directory / CHECKPOINT_FILE
        if checkpoint_file.exists():
            self._restore_progress(checkpoint.load_checkpoint(checkpoint_file, self.task))
            log_message(f"Resuming after step {self.step:,} of {self.total_steps:,}.")
        with _catch_stop_signals() as stop_request, make_progress_bar() as bar, ExitStack() as stack:
            log = step_log = writer = None
            if distributed.is_main_process():
                log = stack.enter_context(closing(MetricsLog(directory, len(self.history) + 1)))
                step_log = stack.enter_context(closing(StepLog(log)))
                writer = checkpoint.CheckpointWriter(checkpoint_file, self.task, self.runtime.device)
                stack.callback(writer.close)
            progress_id = bar.add_task("Training", total=self.total_steps, completed=self.step)
            started = time.monotonic() - self.seconds
            while self.step < self.total_steps:
                losses = self.take_step()
                bar.advance(progress_id)
                is_epoch_end = self.step % self.task.steps_per_epoch == 0
                is_stopping = distributed.all_reduce_any(stop_request.is_set())
                if step_log:
                    step_log.append(self.step, self.scheduler.lr, losses)
                if is_epoch_end or is_stopping or self.step % LOSS_CHECK_INTERVAL == 0:
                    self.read_mean_losses()
                self.seconds = time.monotonic() - started
                if is_epoch_end or is_stopping:
                    self._average_batch_norm_statistics()
                    if is_epoch_end:
                        self._end_epoch(directory, log)
                    if writer:
                        writer.save(self._get_progress(), is_required=is_stopping or self.step == self.total_steps)
                if is_stopping:
                    stack.close()
                    distributed.all_reduce_any(True)  # no process exits before the checkpoint is written
                    raise Interrupted(
                        f"Stopped after step {self.step:,}. To resume, add: --resume OUTPUT_DIR {directory}"
                    )
        self.graph_runner = None  # frees its memory for the final test
        self.task.finish(directory, self._describe_training())

    def take_step(self) -> dict[str, Tensor]:
        """Runs the next step, after `begin_epoch` if it is an epoch's first, and returns its loss terms."""
        if self.step % self.task.steps_per_epoch == 0:
            self.begin_epoch()
        return self.update()

    def begin_epoch(self) -> None:
        """Prepares the epoch that holds the next step."""
        epoch = self.step // self.task.steps_per_epoch
        if self.graph_runner:
            self.graph_runner.reset()
        self.runtime.seed(RandomStream.EPOCH, epoch)
        self.epoch_metrics = self.task.begin_epoch(epoch)
        self.loss_sums = {}

    def update(self) -> dict[str, Tensor]:
        """Runs the next step of the current epoch, and returns its loss terms."""
        self.runtime.seed(RandomStream.STEP, self.step)
        self.scheduler.set_progress(self.step / self.total_steps)
        losses = (self.graph_runner or self.task).step(self.step)
        for name, loss in losses.items():
            self.loss_sums[name] = self.loss_sums.get(name, 0) + loss.detach()
        self.step += 1
        return losses

    def read_mean_losses(self) -> Metrics:
        """Returns each loss term's mean over the epoch so far. Raises UserError if one is not finite."""
        step_count = (self.step - 1) % self.task.steps_per_epoch + 1
        means = {name: float(total) / step_count for name, total in self.loss_sums.items()}
        non_finite_names = ", ".join(name for name, mean in means.items() if not math.isfinite(mean))
        require(
            not non_finite_names,
            f"The loss {non_finite_names} is not finite by step {self.step}. Lower SOLVER.LR or set PRECISION float32.",
        )
        return means

    def _end_epoch(self, directory: Path, log: MetricsLog | None) -> None:
        epoch = self.step // self.task.steps_per_epoch
        losses = {f"loss/{name}": mean for name, mean in self.read_mean_losses().items()}
        metrics = losses | self.epoch_metrics | self.task.end_epoch(epoch - 1)
        self.history.append(
            {"epoch": epoch, "step": self.step, **metrics, "lr": self.scheduler.lr, "minutes": self.seconds / 60}
        )
        if log:
            log.write(self.history, self.epochs)
            self.task.show(directory, epoch - 1)

    def _average_batch_norm_statistics(self) -> None:
        """Each process's running statistics come from its own BatchNorm groups."""
        distributed.all_reduce_mean(buffer for name, buffer in self.task.named_buffers() if ".running_" in name)

    def _get_progress(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "seconds": self.seconds,
            "history": self.history,
            "figures": self.epoch_metrics,
            "loss_sums": self.loss_sums,
            "scaler": self.runtime.scaler.state_dict(),
        }

    def _restore_progress(self, progress: dict[str, Any]) -> None:
        self.step = progress["step"]
        self.seconds = progress["seconds"]
        self.history = progress["history"]
        self.epoch_metrics = progress["figures"]
        self.loss_sums = {name: total.to(self.runtime.device) for name, total in progress["loss_sums"].items()}
        if progress["scaler"]:
            self.runtime.scaler.load_state_dict(progress["scaler"])

    def _describe_training(self) -> dict[str, Any]:
        return {
            "steps": self.total_steps,
            "minutes": round(self.seconds / 60, 2),
            "hardware": describe_device(self.runtime.device),
            "processes": distributed.get_world_size(),
            "precision": str(self.runtime.dtype).removeprefix("torch."),
        }


@contextmanager
def _catch_stop_signals() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM set the event, so that the step can finish. A second Ctrl-C stops at once."""
    stop_request = threading.Event()

    def request_stop(number: int, frame: Any) -> None:
        if stop_request.is_set() and number == signal.SIGINT and distributed.get_world_size() == 1:
            raise KeyboardInterrupt
        stop_request.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous_handlers = {number: signal.signal(number, request_stop) for number in numbers}
    try:
        yield stop_request
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
