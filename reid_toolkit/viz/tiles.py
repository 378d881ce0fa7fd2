"""Grids of captioned thumbnails."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from reid_toolkit.data.images.decoding import Resize
from reid_toolkit.viz.pages import load_thumbnails
from reid_toolkit.viz.style import CORRECT_COLOR, INCORRECT_COLOR, NEUTRAL_COLOR, format_label

THUMBNAIL_RESIZE = Resize(128, 64)
CELL_WIDTH_INCHES = 0.46
CELL_HEIGHT_INCHES = 1.08  # includes the caption
IMAGE_WIDTH = 0.86  # as a fraction of a cell
IMAGE_HEIGHT = 0.76
GROUP_GAP = 0.35  # in cells
# Color, caption prefix, line style and line width by `Tile.is_correct`. They differ in grayscale print too.
BORDER_STYLES = {
    True: (CORRECT_COLOR, "✓ ", "-", 1.8),
    False: (INCORRECT_COLOR, "✗ ", (0, (2, 0.8)), 1.8),
    None: (NEUTRAL_COLOR, "", "-", 0.5),
}


@dataclass(frozen=True)
class Tile:
    """The image at `path` with a `caption`. `is_correct` is None if it is unknown or does not apply."""

    path: str
    caption: str = ""
    is_correct: bool | None = None


def draw_tiles(axes: Axes, rows: Sequence[Sequence[Tile | None]], leading_count: int, column_count: int) -> None:
    """Draws `rows` on a grid of `column_count` columns, with a gap after the first `leading_count`. None is blank."""
    thumbnails = load_thumbnails([tile.path for row in rows for tile in row if tile], THUMBNAIL_RESIZE)
    for row_index, row in enumerate(rows):
        for column_index, tile in enumerate(row):
            if tile is not None:
                gap = GROUP_GAP if column_index >= leading_count else 0
                _draw_tile(axes, tile, thumbnails[tile.path], left=column_index + gap + 0.07, top=row_index + 0.02)
    axes.set(xlim=(0, column_count + GROUP_GAP + 0.05), ylim=(max(len(rows), 1), 0))
    axes.set_axis_off()


def _draw_tile(axes: Axes, tile: Tile, pixels: np.ndarray, left: float, top: float) -> None:
    color, prefix, line_style, line_width = BORDER_STYLES[tile.is_correct]
    axes.imshow(pixels, extent=(left, left + IMAGE_WIDTH, top + IMAGE_HEIGHT, top), aspect="auto")
    axes.add_patch(
        Rectangle((left, top), IMAGE_WIDTH, IMAGE_HEIGHT, fill=False, ec=color, ls=line_style, lw=line_width)
    )
    caption = format_label(prefix + tile.caption, 8)
    axes.text(left + IMAGE_WIDTH / 2, top + IMAGE_HEIGHT + 0.04, caption, color=color, ha="center", va="top", size=6)
