"""`reid search`: ranks a gallery for each query image or tracklet."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from reid_toolkit.cli import add_model_arguments, load_model
from reid_toolkit.console import escape_text
from reid_toolkit.errors import require
from reid_toolkit.storage.outputs import check_output

if TYPE_CHECKING:
    from reid_toolkit.deploy.queries import QueryImages
    from reid_toolkit.deploy.searcher import Match

MODALITIES = ["visible", "infrared"]


def add_arguments(parser: ArgumentParser) -> None:
    """Declares the command's arguments on `parser`."""
    add_model_arguments(parser)
    parser.add_argument(
        "queries",
        nargs="*",
        type=Path,
        metavar="QUERY",
        help="images, directories of images, or CSV files, in which each tracklet is one query",
    )
    parser.add_argument(
        "--gallery", required=True, type=Path, help="a file from `reid embed`, a directory or a CSV file"
    )
    parser.add_argument("--tracklet", metavar="ID", help="search for this tracklet of QUERY, or else of the gallery")
    parser.add_argument("--as-tracklet", action="store_true", help="search for all the QUERY images as one tracklet")
    parser.add_argument("--camera", metavar="NAME", help="the camera of --tracklet, or of the query images")
    parser.add_argument("--exclude-same-camera", action="store_true", help="return no match from the query's camera")
    parser.add_argument("--top", type=int, default=10, help="the maximum number of matches per query")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument("--html", type=Path, metavar="PAGE", help="also write a page of thumbnails")
    parser.add_argument("--rerank", action="store_true", help="re-rank each query's 200 nearest entries")
    parser.add_argument("--modality", choices=MODALITIES, help="the queries' modality (default: visible, or the CSV's)")
    parser.add_argument("--among", choices=MODALITIES, help="search only the gallery images of this modality")
    parser.add_argument("--pool-tracklets", action="store_true", help="match each gallery tracklet by its mean feature")
    parser.add_argument(
        "--threshold",
        type=_parse_threshold,
        help="the minimum cosine of a match, in [-1, 1]; or this model's run or test directory",
    )
    parser.add_argument(
        "--false-match-rate",
        type=float,
        metavar="RATE",
        help="with --threshold DIRECTORY: the fraction of unknown people who may get a match (default: 0.001)",
    )


def run(arguments: Namespace) -> None:
    """Prints each query's matches, and writes the page if one is requested."""
    require(arguments.queries or arguments.tracklet, "Pass a QUERY image, directory or CSV file, or --tracklet ID.")
    if arguments.html:
        check_output(arguments.html, inputs=[*arguments.queries, arguments.gallery], suffixes=[".html", ".htm"])

    from reid_toolkit.deploy.gallery import Gallery
    from reid_toolkit.deploy.queries import collect_queries, list_query_entries
    from reid_toolkit.deploy.threshold import resolve_threshold

    model = load_model(arguments)
    resolve_threshold(arguments.threshold, arguments.false_match_rate, model)  # fails before the gallery is embedded
    query_entries = list_query_entries(arguments.queries, arguments.modality)
    gallery = Gallery(model, arguments.gallery, arguments.pool_tracklets)
    require(
        not arguments.exclude_same_camera or any(gallery.entries.camera),
        f"--exclude-same-camera needs cameras, and {arguments.gallery} has none. Use a CSV file with a camera column.",
    )
    queries = collect_queries(query_entries, gallery, arguments.tracklet, arguments.camera, arguments.as_tracklet)
    results = gallery.search_queries(
        [query.build_query(arguments.exclude_same_camera) for query in queries],
        arguments.top,
        arguments.among,
        arguments.rerank,
        arguments.threshold,
        arguments.false_match_rate,
    )
    if arguments.html:
        from reid_toolkit.viz.search import write_search_page

        write_search_page(arguments.html, queries, results)
    print_results = _print_json if arguments.json else _print_text
    print_results(queries, results)


def _parse_threshold(text: str) -> float | Path:
    try:
        return float(text)
    except ValueError:
        return Path(text)


def _print_json(queries: list["QueryImages"], results: list[list["Match"]]) -> None:
    records = [
        {
            "query": query.entries.path[0],
            "camera": query.entries.camera[0],
            "tracklet": query.entries.tracklet[0],
            "matches": list(map(vars, matches)),
        }
        for query, matches in zip(queries, results)
    ]
    print("[\n" + ",\n".join(map(json.dumps, records)) + "\n]")


def _print_text(queries: list["QueryImages"], results: list[list["Match"]]) -> None:
    from reid_toolkit.deploy.queries import format_location

    for query, matches in zip(queries, results):
        print(escape_text(query.title if matches else f"{query.title}: no match"))
        for match in matches:
            columns = [
                f"{match.similarity:8.3f}",
                match.path,
                match.name,
                format_location(match.camera, match.tracklet),
            ]
            print(escape_text("  ".join(filter(None, columns))))
