"""One HTML page with a run's scores, retrievals, figures and config."""

import io
from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure

from reid_toolkit.artifacts import metrics_log, pseudo_labels
from reid_toolkit.artifacts.run_directory import CONFIG_FILE
from reid_toolkit.config import dump_yaml
from reid_toolkit.evaluation import results
from reid_toolkit.storage.files import read_text
from reid_toolkit.viz.clusters import draw_clusters
from reid_toolkit.viz.curves import draw_curves
from reid_toolkit.viz.embedding import draw_embedding
from reid_toolkit.viz.pages import encode_data_url, make_thumbnail_urls, write_page
from reid_toolkit.viz.ranks import Retrieval, format_split_title, retrieve_matches, select_queries
from reid_toolkit.viz.saliency import draw_saliency
from reid_toolkit.viz.style import use_figure_style
from reid_toolkit.workflows.run import Run

QUERY_COUNTS = {"random": 80, "worst": 20}
TOP_K = 10


def write_report(path: Path, run: Run) -> None:
    """Writes the report of `run` to `path`, omitting the sections for which the run has no files."""
    retrievals = _collect_retrievals(run) if run.dataset.evaluation_splits else []
    image_paths = [tile.path for *_, retrieval in retrievals for tile in (retrieval.query, *retrieval.matches)]
    score_rows = run.results["results"] if run.has_file(results.FILE_NAME) else []
    notes = results.format_notes(run.results) if score_rows else []
    write_page(
        path,
        "report.html",
        run=run,
        header=["protocol", *results.METRIC_HEADINGS.values()],
        table=[[row["protocol"], *results.format_cells(row)] for row in score_rows],
        notes=[*notes, *run.model.card.terms],
        figures={title: _render_png_url(draw) for title, draw in _list_figures(run).items()},
        retrievals=retrievals,
        thumbnails=make_thumbnail_urls(image_paths),
        config=read_text(run.path / CONFIG_FILE) if run.has_file(CONFIG_FILE) else dump_yaml(run.config),
    )


def _list_figures(run: Run) -> dict[str, Callable[[], Figure]]:
    figures: dict[str, Callable[[], Figure]] = {}
    if run.has_file(metrics_log.FILE_NAME):
        figures["Curves"] = lambda: draw_curves([(run.name, [run])])
    if run.has_file(pseudo_labels.FILE_NAME) and any(row["guess"] for row in run.training_pseudo_labels):
        figures["Pseudo-labels"] = lambda: draw_clusters(run)
    if run.dataset.evaluation_splits:
        figures["Embedding"] = lambda: draw_embedding(run)
        figures["Saliency"] = lambda: draw_saliency(run)
    return figures


def _collect_retrievals(run: Run) -> list[tuple[str, str, Retrieval]]:
    """Returns the split title, the selection ("random" or "worst") and the retrieval of each displayed query."""
    collected = []
    for split_index in range(len(run.evaluation_splits)):
        title = format_split_title(run, split_index)
        for selection, query_count in QUERY_COUNTS.items():
            query_indices = select_queries(run, split_index, query_count, worst=selection == "worst")
            retrievals = retrieve_matches(run, split_index, query_indices, TOP_K)
            collected += [(title, selection, retrieval) for retrieval in retrievals]
    return collected


def _render_png_url(draw: Callable[[], Figure]) -> str:
    content = io.BytesIO()
    with use_figure_style():
        draw().savefig(content, format="png", dpi=120)
    return encode_data_url(content.getvalue(), "png")
