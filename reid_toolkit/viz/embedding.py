"""The test images' features: a t-SNE projection, and the distance histograms of positive and negative pairs."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from reid_toolkit.data.samples import MODALITIES
from reid_toolkit.evaluation.features import collect_images
from reid_toolkit.evaluation.verification import EDGES, compute_histograms
from reid_toolkit.viz.style import CORRECT_COLOR, INCORRECT_COLOR, NEUTRAL_COLOR, format_label
from reid_toolkit.workflows.run import Run

DEFAULT_IDENTITY_COUNT = 20
MAX_IMAGE_COUNT = 600
MAX_CAMERA_COUNT = 15  # more do not fit a legend
MODALITY_MARKERS = dict(zip(MODALITIES, "o^"))
BINS_PER_STEP = 20  # histogram bins that are summed into one step of the plot


def draw_embedding(run: Run, identity_count: int = 0, seed: int = 0) -> Figure:
    """Draws a t-SNE of the test images of `identity_count` random identities (0 selects the default).

    Color shows the identity, or the camera in a second panel, and the marker shows the modality. `seed` seeds both
    the selection and t-SNE.
    """
    from sklearn.manifold import TSNE  # slow to import, and no other figure needs it

    split = run.evaluation_splits[0]
    rng = np.random.default_rng(seed)
    identities = rng.permutation(split.query.identities)[: identity_count or DEFAULT_IDENTITY_COUNT]
    images = collect_images([split])
    images = images[np.isin(images.identity, identities)]
    images = images[rng.permutation(len(images))[:MAX_IMAGE_COUNT]]
    tsne = TSNE(perplexity=min(30, (len(images) - 1) / 3), max_iter=500, metric="cosine", random_state=seed)
    points = tsne.fit_transform(run.features.get_features(images).cpu().numpy())
    modalities = np.array(MODALITIES)[images.modality]

    shows_cameras = 1 < len(set(images.camera)) <= MAX_CAMERA_COUNT
    panel_count = 3 if shows_cameras else 2
    figure = Figure((3 * panel_count, 3.4))
    panels = figure.subplots(1, panel_count)
    _draw_points(panels[0], points, images.identity, modalities)
    panels[0].set_title(f"t-SNE, color by identity ({len(images.identities)} identities)")
    if len(set(modalities)) > 1:
        keys = [_make_legend_key(NEUTRAL_COLOR, marker) for marker in MODALITY_MARKERS.values()]
        _draw_legend(panels[0], keys, list(MODALITY_MARKERS), "marker by modality")
    if shows_cameras:
        camera_colors = _draw_points(panels[1], points, images.camera, modalities)
        panels[1].set_title("t-SNE, color by camera")
        keys = [_make_legend_key(color, "s") for color in camera_colors.values()]
        _draw_legend(panels[1], keys, [format_label(str(camera), 8) for camera in camera_colors], "camera")
    _draw_distances(panels[-1], *compute_histograms(run.features.build_matcher(split)))
    figure.suptitle(run.dataset.title)
    return figure


def _make_palette(color_count: int) -> np.ndarray:
    """Returns `color_count` distinct RGBA colors, [color_count, 4]."""
    if color_count <= 20:
        dark_then_light = [*range(0, 20, 2), *range(1, 20, 2)]
        return colormaps["tab20"](dark_then_light[:color_count])
    return colormaps["turbo"](np.linspace(0, 1, color_count))


def _draw_points(axes: Axes, points: np.ndarray, categories: np.ndarray, modalities: np.ndarray) -> dict:
    """Draws `points` [n, 2], colored by `categories` [n], and returns each category's color."""
    names, codes = np.unique(categories, return_inverse=True)
    palette = _make_palette(len(names))
    for modality, marker in MODALITY_MARKERS.items():
        mask = modalities == modality
        if mask.any():
            colors = palette[codes[mask]]
            x, y = points[mask].T
            axes.scatter(x, y, s=16, c=colors, marker=marker, edgecolors="#333333", lw=0.25, label=modality)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#bbbbbb")
    return dict(zip(names, palette))


def _make_legend_key(color: str | np.ndarray, marker: str) -> Line2D:
    return Line2D([], [], ls="", marker=marker, markersize=5, color=color)  # type: ignore[arg-type]


def _draw_legend(axes: Axes, keys: list[Line2D], labels: list[str], title: str) -> None:
    column_count = 6 if max(map(len, labels)) <= 2 else 3
    layout = {"ncols": column_count, "handletextpad": 0, "columnspacing": 0.4}
    axes.legend(keys, labels, title=title, loc="upper center", bbox_to_anchor=(0.5, 0), **layout)


def _draw_distances(axes: Axes, positive_counts: np.ndarray, negative_counts: np.ndarray) -> None:
    """Draws two histograms over the cosine similarity bins `EDGES`, as percentages by cosine distance."""
    for counts, label, color, line_style in (
        (positive_counts, "same identity", CORRECT_COLOR, "-"),
        (negative_counts, "different identities", INCORRECT_COLOR, "--"),
    ):
        percentages = 100 * counts.reshape(-1, BINS_PER_STEP).sum(1) / max(counts.sum(), 1)
        axes.stairs(percentages[::-1], 1 - EDGES[::-BINS_PER_STEP], color=color, ls=line_style, lw=1.3, label=label)
    max_distance = 1 - EDGES[np.flatnonzero(positive_counts + negative_counts)[0]]
    axes.set(xlabel="cosine distance", ylabel="pairs (%)", xlim=(0, max_distance), title="Query-gallery pairs")
    axes.margins(y=0.25)
    axes.legend(loc="upper left")
