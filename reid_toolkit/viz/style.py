"""The Matplotlib style and colors that all figures share, and saving a figure."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from reid_toolkit.console import escape_text
from reid_toolkit.storage.outputs import write_recorded_output

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
CORRECT_COLOR = "#00875a"
INCORRECT_COLOR = "#d7301f"
NEUTRAL_COLOR = "#555555"
STYLE = {
    "font.size": 8,
    "axes.titlesize": 9,
    "figure.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 170,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a "$" in a user's name is not math
    "axes.formatter.use_mathtext": False,
}


@contextmanager
def use_figure_style() -> Iterator[None]:
    """Applies `STYLE` to the figures that are drawn and saved inside the block."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def save_figure(path: Path, draw: Callable[[], Figure]) -> None:
    """Calls `draw` under the shared style, and saves its figure to `path`, which ends in one of `FIGURE_SUFFIXES`."""
    with use_figure_style():
        figure = draw()
        with write_recorded_output(path) as temporary_path:
            figure.savefig(temporary_path, format=path.suffix.lower().removeprefix("."))


def format_label(text: str, max_length: int) -> str:
    """Returns a user's `text` on one line, truncated with an ellipsis to `max_length` characters."""
    text = escape_text(text)
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"
