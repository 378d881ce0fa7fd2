"""The assigner's output: each class's labeled images, and the images that it pseudo-labeled as that class."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reid_toolkit.data.manifest import get_confidence_column, parse_confidence
from reid_toolkit.errors import require
from reid_toolkit.viz.style import CORRECT_COLOR, INCORRECT_COLOR, NEUTRAL_COLOR
from reid_toolkit.viz.tiles import CELL_HEIGHT_INCHES, CELL_WIDTH_INCHES, Tile, draw_tiles
from reid_toolkit.workflows.run import Run

DEFAULT_CLASS_COUNT = 5
DEFAULT_IMAGE_COUNT = 11
LABELED_COLUMN_COUNT = 2


@dataclass(frozen=True)
class PseudoLabel:
    """One image's pseudo-label, with a `confidence` in [0, 1]. `is_correct` is None if the true identity is unknown."""

    path: str
    confidence: float
    is_correct: bool | None


def draw_clusters(run: Run, class_count: int = 0, image_count: int = 0, seed: int = 0) -> Figure:
    """Draws random classes, one per row, above the confidence histogram of all pseudo-labels.

    Args:
        run: A finished run with pseudo-labels.
        class_count: The number of rows; 0 selects the default.
        image_count: Pseudo-labeled images per row, evenly spaced by confidence rank; 0 selects the default.
        seed: Seeds the selection of classes.
    """
    image_count = image_count or DEFAULT_IMAGE_COUNT
    labeled_paths, pseudo_labels = group_by_class(run)
    require(pseudo_labels, f"{run.source} has no pseudo-labels. Its ASSIGNER.NAME is {run.config.ASSIGNER.NAME}.")
    class_names = np.random.default_rng(seed).permutation(sorted(pseudo_labels))[: class_count or DEFAULT_CLASS_COUNT]
    rows = [_make_row(name, labeled_paths.get(name, []), pseudo_labels[name], image_count) for name in class_names]

    column_count = LABELED_COLUMN_COUNT + image_count
    grid_height = CELL_HEIGHT_INCHES * len(rows) + 0.5
    figure = Figure((CELL_WIDTH_INCHES * (column_count + 1), grid_height + 2))
    upper, lower = figure.subfigures(2, height_ratios=[grid_height, 2], squeeze=False).flat
    upper.suptitle(run.dataset.title)
    grid_axes = upper.subplots()
    draw_tiles(grid_axes, rows, LABELED_COLUMN_COUNT, column_count)
    title = "Labeled images (left; none for a novel class), then pseudo-labels by descending confidence"
    grid_axes.set_title(title, loc="left", size=8, wrap=True)
    has_mixture = "losses" in run.assigner_records
    panels = lower.subplots(1, 2 if has_mixture else 1, squeeze=False)[0]
    _draw_confidences(panels[0], [label for labels in pseudo_labels.values() for label in labels])
    if has_mixture:
        _draw_loss_mixture(panels[1], run.assigner_records["losses"], run.assigner_records["mixture"])
    return figure


def group_by_class(run: Run) -> tuple[dict[str, list[str]], dict[str, list[PseudoLabel]]]:
    """Returns, by class name, the paths of the labeled images and the pseudo-labels in descending confidence.

    A novel class has no identity of its own, so its most common true identity counts as correct.
    """
    labeled_paths = defaultdict(list)
    rows_by_class = defaultdict(list)
    for row in run.training_pseudo_labels:
        if row["guess"] and row["guess"] != row["identity"]:  # an accepted guess of an earlier round is a label
            rows_by_class[row["guess"]].append(row)
        else:
            labeled_paths[row["identity"]].append(row["path"])
    pseudo_labels = {}
    for name, rows in rows_by_class.items():
        true_identity_counts = Counter(row["true_identity"] for row in rows if row["true_identity"])
        is_novel = name not in labeled_paths
        identity = true_identity_counts.most_common(1)[0][0] if is_novel and true_identity_counts else name
        labels = [
            PseudoLabel(
                row["path"],
                parse_confidence(row[get_confidence_column(row)]),
                row["true_identity"] == identity if row["true_identity"] else None,
            )
            for row in rows
        ]
        pseudo_labels[name] = sorted(labels, key=lambda label: -label.confidence)
    return dict(labeled_paths), pseudo_labels


def _make_row(name: str, labeled_paths: list[str], labels: list[PseudoLabel], image_count: int) -> list[Tile | None]:
    row: list[Tile | None] = [Tile(path, name) for path in labeled_paths[:LABELED_COLUMN_COUNT]]
    row += [None] * (LABELED_COLUMN_COUNT - len(row))
    for index in np.unique(np.linspace(0, len(labels) - 1, image_count).round().astype(int)):
        label = labels[index]
        row.append(Tile(label.path, f"{label.confidence:.2f}", label.is_correct))
    return row


def _draw_confidences(axes: Axes, labels: list[PseudoLabel]) -> None:
    for is_correct, name, color, line_style in (
        (True, "correct", CORRECT_COLOR, "-"),
        (False, "incorrect", INCORRECT_COLOR, "--"),
        (None, "true identity unknown", NEUTRAL_COLOR, "-"),
    ):
        if confidences := [label.confidence for label in labels if label.is_correct is is_correct]:
            counts, edges = np.histogram(confidences, 25, range=(0, 1))
            axes.stairs(counts, edges, color=color, ls=line_style, lw=1.3, label=f"{name} ({len(confidences):,})")
    axes.set(xlabel="confidence", ylabel="images", title="All pseudo-labels")
    axes.legend()


def _draw_loss_mixture(axes: Axes, losses: np.ndarray, mixture: np.ndarray) -> None:
    """Draws normalized `losses` [n] and `mixture` [2, 3]: the weight, mean and variance of each Gaussian."""
    axes.hist(losses, 40, range=(0, 1), density=True, color="#cccccc")
    grid = np.linspace(0, 1, 300)
    styles = (("clean", CORRECT_COLOR, "-"), ("noisy", INCORRECT_COLOR, "--"))
    for (weight, mean, variance), (name, color, line_style) in zip(mixture, styles):
        density = weight * np.exp(-((grid - mean) ** 2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
        axes.plot(grid, density, color=color, ls=line_style, label=name)
    axes.set(xlabel="normalized loss", ylabel="density", title="Losses and their fitted mixture")
    axes.legend()
