"""A run's metrics: one row per epoch in the log and metrics.jsonl, and TensorBoard's event files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reid_toolkit.console import log_message
from reid_toolkit.storage.files import name_path_in_errors, write_text

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

FORMAT_VERSION = 1
FILE_NAME = "metrics.jsonl"
EVENTS_DIRECTORY = "tensorboard"


class MetricsLog:
    """Writes the metrics of the run in `directory`. `first_epoch`, counted from 1, is the next to be written."""

    def __init__(self, directory: Path, first_epoch: int) -> None:
        self.file = directory / FILE_NAME
        self._events_directory = directory / EVENTS_DIRECTORY
        self._epoch_writer = _open_writer(self._events_directory, purge_step=first_epoch)
        self._step_writer: SummaryWriter | None = None

    def write(self, history: list[dict[str, Any]], epoch_count: int) -> None:
        """Records the last row of `history`, which has one row per finished epoch out of `epoch_count`.

        The whole file is rewritten, so that an epoch that is repeated after a crash appears once.
        """
        write_text(self.file, "".join(json.dumps({"format_version": FORMAT_VERSION, **row}) + "\n" for row in history))
        epoch = history[-1]["epoch"]
        metrics = {name: value for name, value in history[-1].items() if name not in ("epoch", "step")}
        with name_path_in_errors(self._events_directory):
            for name, value in metrics.items():
                self._epoch_writer.add_scalar(name, value, epoch)
            self._epoch_writer.flush()
        fields = [
            f"{name.removeprefix('loss/')} {_format_value(value)}" for name, value in metrics.items() if name != "lr"
        ]
        log_message("  ".join([f"epoch {epoch}/{epoch_count}", *fields]))

    def write_step(self, step: int, metrics: Mapping[str, float]) -> None:
        """Records `metrics`, such as `loss/triplet` and `lr`, at `step`, as `step/NAME` in TensorBoard."""
        # A separate event file: resuming purges all tags of a file from one index on, and epochs index the other.
        if self._step_writer is None:
            self._step_writer = _open_writer(self._events_directory / "steps", purge_step=step)
        with name_path_in_errors(self._events_directory):
            for name, value in metrics.items():
                self._step_writer.add_scalar(f"step/{name}", value, step)

    def close(self) -> None:
        """Flushes and closes the event files."""
        with name_path_in_errors(self._events_directory):
            self._epoch_writer.close()
            if self._step_writer is not None:
                self._step_writer.close()


def write_test_scores(directory: Path, rows: Sequence[Mapping[str, Any]], metrics: Sequence[str], epoch: int) -> None:
    """Records `metrics` from the `rows` of results.json in TensorBoard, at `epoch`.

    The tags are `test/METRIC` for the primary protocol, and `test/PROTOCOL/METRIC` for the others.
    """
    events_directory = directory / EVENTS_DIRECTORY
    with name_path_in_errors(events_directory), _open_writer(events_directory) as writer:
        for index, row in enumerate(rows):
            prefix = f"test/{row['protocol']}" if index else "test"
            for metric in metrics:
                writer.add_scalar(f"{prefix}/{metric}", row[metric], epoch)


def _open_writer(events_directory: Path, purge_step: int | None = None) -> "SummaryWriter":
    from torch.utils.tensorboard import SummaryWriter

    with name_path_in_errors(events_directory):
        return SummaryWriter(str(events_directory), purge_step=purge_step)


def _format_value(value: float) -> str:
    if value % 1 == 0:
        return f"{value:.0f}"
    return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"
