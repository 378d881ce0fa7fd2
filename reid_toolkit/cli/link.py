"""`reid link`: gives each tracklet a global identity."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from reid_toolkit.cli import add_model_arguments, configure_allocator
from reid_toolkit.console import escape_text, print_table
from reid_toolkit.storage.outputs import check_output

if TYPE_CHECKING:
    from reid_toolkit.workflows.link import LinkResult

METRIC_TITLES = {
    "pairwise_precision": "pairwise precision",
    "pairwise_recall": "pairwise recall",
    "pairwise_f1": "pairwise F1",
    "idf1": "IDF1",
}


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the command's arguments to `parser`."""
    add_model_arguments(parser)
    parser.add_argument("crops", type=Path, help="crops.csv from `reid crop`, or any CSV file or directory of crops")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="LINKS.csv", help="one row per tracklet")
    parser.add_argument("--one-track-per-camera", action="store_true", help="nobody passes a camera twice")
    parser.add_argument("--mot-directory", type=Path, metavar="DIR", help="write each camera's tracks with global IDs")
    parser.add_argument("--html", type=Path, metavar="PAGE.html", help="write a page of each identity's tracklets")
    parser.add_argument("--constraints", type=Path, metavar="CSV", help="pairs of crops: path_a, path_b, relation")
    parser.add_argument("--truth", type=Path, metavar="CSV", help="camera, tracklet, identity; used only for scoring")


def run(arguments: Namespace) -> None:
    """Links the tracklets, writes the requested outputs, and prints a summary."""
    if arguments.html:
        check_output(arguments.html, suffixes=[".html", ".htm"])

    from reid_toolkit.registry import import_user_dir
    from reid_toolkit.viz.links import write_links_page
    from reid_toolkit.workflows.link import link_manifest

    configure_allocator()
    if arguments.user_dir:
        import_user_dir(arguments.user_dir)
    result = link_manifest(
        arguments.model,
        arguments.crops,
        arguments.output,
        arguments.one_track_per_camera,
        arguments.mot_directory,
        arguments.constraints,
        arguments.truth,
        arguments.device,
    )
    if arguments.html:
        write_links_page(arguments.html, result)
    print_link_summary(result)
    outputs = (arguments.output, arguments.mot_directory, arguments.html)
    print(f"Wrote {', '.join(escape_text(path) for path in outputs if path)}.")


def print_link_summary(result: "LinkResult") -> None:
    """Prints the identity count of `result` and, if it has true identities, its metrics."""
    sizes = Counter(result.identities.tolist()).values()
    print(
        f"Linked {len(result.tracklets):,} tracklets into {len(sizes):,} identities, "
        f"{sum(size == 1 for size in sizes):,} of them with a single tracklet."
    )
    if result.metrics:
        scored_count = sum(map(bool, result.true_identities))
        rows = [[title, f"{result.metrics[name]:.1f}"] for name, title in METRIC_TITLES.items()]
        print_table(f"Against the true identities of {scored_count:,} tracklets", ["metric", "%"], rows)
