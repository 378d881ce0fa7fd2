"""Queries and their top-ranked gallery images, under the protocol's exclusions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from reid_toolkit.data.samples import MODALITIES
from reid_toolkit.errors import require
from reid_toolkit.evaluation.scoring import compute_scores
from reid_toolkit.viz.style import format_label
from reid_toolkit.viz.tiles import CELL_HEIGHT_INCHES, CELL_WIDTH_INCHES, Tile, draw_tiles
from reid_toolkit.workflows.run import Run

DEFAULT_QUERY_COUNT = 6  # over all directions


@dataclass(frozen=True)
class Retrieval:
    """A `query`, its top `matches` in rank order, and its `average_precision` in [0, 1] over the whole gallery."""

    query: Tile
    matches: list[Tile]
    average_precision: float


def select_queries(run: Run, split_index: int, query_count: int, worst: bool = False, seed: int = 0) -> np.ndarray:
    """Returns the indices of `query_count` scored queries of a split: random ones, or the `worst` by AP."""
    scores = run.scores[split_index]
    indices = np.random.default_rng(seed).permutation(np.flatnonzero(scores.first_match))
    if worst:
        indices = indices[np.argsort(scores.average_precision[indices], kind="stable")]
    return indices[:query_count]


def retrieve_matches(run: Run, split_index: int, query_indices: np.ndarray, top_k: int) -> list[Retrieval]:
    """Ranks the split's first gallery for each of `query_indices`, and keeps the `top_k` images."""
    split = run.evaluation_splits[split_index]
    matcher = run.features.build_matcher(split, queries=query_indices)
    queries = split.query[query_indices]
    average_precisions = compute_scores(matcher).average_precision
    retrievals = []
    for index, gallery_indices in enumerate(matcher.find_top_matches(top_k)):
        query_identity = queries.identity[index]
        top_images = split.galleries[0][gallery_indices[gallery_indices >= 0]]
        matches = [
            Tile(path, identity, bool(identity == query_identity))
            for path, identity in zip(top_images.image, top_images.identity)
        ]
        query = Tile(queries.image[index], query_identity)
        retrievals.append(Retrieval(query, matches, float(average_precisions[index])))
    return retrievals


def format_split_title(run: Run, split_index: int) -> str:
    """Returns the split's protocol name, or its direction (such as "infrared to visible") if `run` has two."""
    split = run.evaluation_splits[split_index]
    if len(run.evaluation_splits) == 1:
        return split.title
    return f"{MODALITIES[split.query.modality[0]]} to {MODALITIES[split.galleries[0].modality[0]]}"


def draw_ranks(
    named_runs: Sequence[tuple[str, Run]], query_count: int = 0, top_k: int = 0, worst: bool = False, seed: int = 0
) -> Figure:
    """Draws the same queries for each run, side by side.

    Args:
        named_runs: Each panel's name and run. The first run selects the queries.
        query_count: Queries per direction; 0 selects the default.
        top_k: Gallery images per query; 0 selects 10 for one run and 5 for several.
        worst: Select the queries with the lowest AP instead of random ones.
        seed: Seeds the random selection.
    """
    first_run = named_runs[0][1]
    for _, run in named_runs[1:]:
        require(
            np.array_equal(run.evaluation_splits[0].query.image, first_run.evaluation_splits[0].query.image),
            f"{run.source} and {first_run.source} were tested on different queries. Draw them in separate figures.",
        )
    run_count = len(named_runs)
    split_count = len(first_run.evaluation_splits)
    query_count = query_count or DEFAULT_QUERY_COUNT // split_count
    top_k = top_k or (10 if run_count == 1 else 5)
    width = CELL_WIDTH_INCHES * ((top_k + 2.3) * run_count - 0.7)
    height = (CELL_HEIGHT_INCHES * query_count + 0.3) * split_count + 0.3
    figure = Figure((width, height))
    grid = figure.subplots(split_count, run_count, squeeze=False, gridspec_kw={"wspace": 0.05 * run_count})
    for split_index, panels in enumerate(grid):
        query_indices = select_queries(first_run, split_index, query_count, worst, seed)
        for (name, run), axes in zip(named_runs, panels):
            retrievals = retrieve_matches(run, split_index, query_indices, top_k)
            rows = [[retrieval.query, *retrieval.matches] for retrieval in retrievals]
            draw_tiles(axes, rows, leading_count=1, column_count=top_k + 1)
            axes.set_title(f"{format_label(name, 24)}: {format_split_title(run, split_index)}", loc="left")
    selection = "lowest-AP" if worst else "random"
    figure.suptitle(f"{first_run.dataset.title}: {selection} queries (left) and their top {top_k}", wrap=True)
    return figure
