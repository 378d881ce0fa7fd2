"""Log messages, progress bars and tables.

Messages go to the `reid_toolkit` logger, from the main process only. They are printed unless the application has
configured `logging`: to standard error, or to the cell's output in a notebook. Tables go to standard output.
"""

import html
import logging
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import length_hint
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from rich.table import Table

REFRESHES_PER_SECOND = 2
LOG_FILE_WIDTH = 200  # characters, so that each row of a table stays on one line
# Control characters, line separators, bidirectional overrides and the surrogates of undecodable file names.
UNPRINTABLE_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

# Markup is off because names from users' data are printed.
console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def escape_text(text: object) -> str:
    """Returns `text` as one line that is safe for a terminal: control characters become backslash escapes."""
    return UNPRINTABLE_PATTERN.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def escape_lines(text: str) -> str:
    """Applies `escape_text` to each line of `text`."""
    return "\n".join(map(escape_text, text.split("\n")))


class _ConsoleHandler(logging.Handler):
    """Prints records, unless the root logger has handlers that receive them."""

    is_forced = False
    prefix = ""

    def emit(self, record: logging.LogRecord) -> None:
        if logging.getLogger().handlers and not self.is_forced:
            return
        message = self.prefix + record.getMessage()
        if console.is_jupyter:
            print(message)  # a notebook shows standard error as a warning
        else:
            console.print(message, soft_wrap=True)


_handler = _ConsoleHandler()
logger = logging.getLogger("reid_toolkit")
logger.addHandler(_handler)
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


@contextmanager
def log_to_console(prefix: str = "") -> Iterator[None]:
    """Sends messages to the console and nowhere else, as a command does.

    Args:
        prefix: Starts each message, in a process that shares the terminal with others. It also hides progress bars.
    """
    previous_state = _handler.is_forced, _handler.prefix, logger.propagate
    _handler.is_forced = True
    _handler.prefix = prefix
    logger.propagate = False
    try:
        yield
    finally:
        _handler.is_forced, _handler.prefix, logger.propagate = previous_state


def log_message(message: str) -> None:
    """Logs `message` at level INFO, with control characters escaped."""
    if _is_logging_enabled():
        logger.info(escape_lines(message), stacklevel=2)


def _is_logging_enabled() -> bool:
    return os.environ.get("RANK", "0") == "0" and logger.isEnabledFor(logging.INFO)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str] = ()) -> None:
    """Prints `title`, a table of `header` and `rows`, then each of `notes`, to standard output."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(escape_text(name), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(escape_text, row))
    output = Console(markup=False, highlight=False, emoji=False, force_jupyter=False)
    if not output.is_terminal:
        output.width = LOG_FILE_WIDTH
    with output.capture() as capture:
        output.print(_handler.prefix + escape_text(title), style="bold")
        output.print(table)
        for note in notes:
            output.print(escape_lines(note), soft_wrap=True)
    sys.stdout.write(capture.get())  # in one write, so that parallel runs do not interleave their tables


class _NotebookProgress(Progress):
    """Shows progress as one HTML element that is updated in place, which needs no widget extension."""

    _display_handle: Any = None
    _next_refresh_time = 0.0

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        super().advance(task_id, advance)
        if time.monotonic() < self._next_refresh_time:
            return
        self._next_refresh_time = time.monotonic() + 1 / REFRESHES_PER_SECOND
        task = self._tasks[task_id]
        remaining_time = TimeRemainingColumn().render(task).plain
        text = f"{task.description} {task.completed:,.0f}/{task.total or 0:,.0f}, {remaining_time} left"
        element = f'<progress value="{task.completed}" max="{task.total}"></progress> {html.escape(text)}'
        content = {"text/plain": text, "text/html": element}
        if self._display_handle is None:
            from IPython.display import DisplayHandle

            self._display_handle = DisplayHandle()
            self._display_handle.display(content, raw=True)
        else:
            self._display_handle.update(content, raw=True)

    def stop(self) -> None:
        if self._display_handle is not None:
            self._display_handle.update({"text/plain": "", "text/html": ""}, raw=True)


def make_progress_bar() -> Progress:
    """Returns a progress display for a terminal or a notebook. It is cleared on exit, and hidden elsewhere."""
    is_visible = _is_logging_enabled() and not _handler.prefix
    if is_visible and console.is_jupyter:
        return _NotebookProgress(console=console, disable=True, speed_estimate_period=600)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not (is_visible and console.is_terminal),
        refresh_per_second=REFRESHES_PER_SECOND,
        speed_estimate_period=600,
    )


def track_progress[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Yields `items` under a progress bar labeled `description`. `total` is their count, if they have no length."""
    with make_progress_bar() as progress_bar:
        task_id = progress_bar.add_task(description, total=total or length_hint(items))
        for item in items:  # not `Progress.track`, whose thread can outlive an error and block the exit
            yield item
            progress_bar.advance(task_id)
