"""`reid visualize`: draws one figure of one or more runs, or writes a run's HTML report."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from reid_toolkit.errors import require
from reid_toolkit.storage.outputs import check_output

FIGURE_TYPES = ["ranks", "clusters", "embedding", "attention", "curves", "report"]
MAX_COUNT = 100


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the command's arguments to `parser`."""
    parser.add_argument("type", choices=FIGURE_TYPES, help="the figure to draw; attention is a saliency map")
    parser.add_argument("runs", nargs="*", metavar="RUN", help="run directories or weights, then KEY VALUE overrides")
    parser.add_argument(
        "--method",
        action="append",
        nargs="+",
        default=[],
        metavar=("NAME", "RUN"),
        help="a display name and its runs, which curves averages; repeat it for each method",
    )
    parser.add_argument(
        "-o", "--output", type=Path, help=".png, .pdf or .svg; .html for a report. Default: in the run's directory"
    )
    parser.add_argument("--count", type=int, default=0, help="the number of queries, identities or images to show")
    parser.add_argument("--top", type=int, default=0, help="the number of images in each row")
    parser.add_argument("--worst", action="store_true", help="show the queries with the lowest AP, not random ones")
    parser.add_argument("--seed", type=int, default=0, help="seeds the random selection")
    parser.add_argument("--user-dir", metavar="DIR", help="import every *.py here, to register your own components")


def run(arguments: Namespace) -> None:
    """Writes the figure that `arguments` describes, and prints its path."""
    for name, maximum in (("count", MAX_COUNT), ("top", MAX_COUNT), ("seed", 2**32 - 1)):
        value = getattr(arguments, name)
        require(0 <= value <= maximum, f"--{name} must be an integer in [0, {maximum}], got {value}.")
    sources_by_method, overrides = _parse_runs(arguments)

    from reid_toolkit.viz.clusters import draw_clusters
    from reid_toolkit.viz.curves import draw_curves
    from reid_toolkit.viz.embedding import draw_embedding
    from reid_toolkit.viz.ranks import draw_ranks
    from reid_toolkit.viz.report import write_report
    from reid_toolkit.viz.saliency import draw_saliency
    from reid_toolkit.viz.style import FIGURE_SUFFIXES, save_figure
    from reid_toolkit.workflows.run import Run

    methods = []
    for name, sources in sources_by_method:
        runs = [Run(source, overrides, arguments.user_dir) for source in sources]
        methods.append((name or runs[0].name, runs))
    first_run = methods[0][1][0]
    suffixes = (".html", ".htm") if arguments.type == "report" else FIGURE_SUFFIXES
    default_directory = first_run.path if first_run.path.is_dir() else Path()
    output_path = arguments.output or default_directory / f"{arguments.type}{suffixes[0]}"
    check_output(output_path, inputs=[run.path for _, runs in methods for run in runs], suffixes=suffixes)

    if arguments.type == "report":
        write_report(output_path, first_run)
    else:
        named_runs = [(name, runs[0]) for name, runs in methods]
        draw_functions = {
            "ranks": lambda: draw_ranks(named_runs, arguments.count, arguments.top, arguments.worst, arguments.seed),
            "clusters": lambda: draw_clusters(first_run, arguments.count, arguments.top, arguments.seed),
            "embedding": lambda: draw_embedding(first_run, arguments.count, arguments.seed),
            "attention": lambda: draw_saliency(first_run, arguments.count, arguments.seed),
            "curves": lambda: draw_curves(methods),
        }
        save_figure(output_path, draw_functions[arguments.type])
    print(f"Wrote {output_path}")


def _parse_runs(arguments: Namespace) -> tuple[list[tuple[str, list[str]]], list[str]]:
    """Returns each method's name ("" for a positional run) with its sources, and the KEY VALUE overrides."""
    sources, overrides = _split_overrides(arguments.runs, min_source_count=0 if arguments.method else 1)
    methods = [("", [source]) for source in sources]
    for name, *values in arguments.method:
        require(values, f"--method {name} needs at least one run after the name.")
        sources, trailing_overrides = _split_overrides(values, min_source_count=1)
        require(
            len(sources) == 1 or arguments.type == "curves",
            f"Only curves averages runs, and --method {name} has {len(sources)}. Pass one run.",
        )
        methods.append((name, sources))
        overrides += trailing_overrides
    require(methods, f"Pass a run directory, as in `reid visualize {arguments.type} runs/mine`.")
    require(
        len(methods) == 1 or arguments.type in ("ranks", "curves"),
        f"Only ranks and curves take several runs, and {arguments.type} got {len(methods)}.",
    )
    return methods, overrides


def _split_overrides(values: list[str], min_source_count: int) -> tuple[list[str], list[str]]:
    """Splits `values` at the first config key that follows at least `min_source_count` sources."""
    from reid_toolkit.defaults import KEYS

    sections = {key.partition(".")[0] for key in KEYS}
    for index in range(min_source_count, len(values)):
        if values[index].partition(".")[0] in sections:
            return values[:index], values[index:]
    return values, []
