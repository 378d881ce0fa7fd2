"""`reid sweep`: trains a grid of runs, and writes its table."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from reid_toolkit.cli import add_user_dir_argument, configure_allocator
from reid_toolkit.console import log_message, print_table
from reid_toolkit.errors import format_list, require
from reid_toolkit.storage.files import write_text
from reid_toolkit.storage.outputs import check_output, get_record_path, keep_backup, record_output

LABELED_RATIO_KEY = "DATA.LABELED_RATIO"
TABLE_HEADERS = {".md": b"| method |", ".tex": b"\\begin{tabular}{lr", ".csv": "\ufeffmethod,".encode()}


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the arguments of `reid sweep` to `parser`."""
    parser.add_argument(
        "sweep", metavar="SWEEP.yaml", help="a path, or a shipped sweep such as sweeps/regdb_trials.yaml"
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="config keys for every run, and OUTPUT_DIR")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="train N runs at a time, each in a process")
    parser.add_argument("--table-only", action="store_true", help="train nothing; tabulate the finished runs")
    add_user_dir_argument(parser)


def run(arguments: Namespace) -> None:
    """Runs `reid sweep` with the parsed `arguments`."""
    from reid_toolkit.evaluation.tables import build_table, format_latex, format_markdown
    from reid_toolkit.storage.table import write_table
    from reid_toolkit.workflows.sweep import Sweep

    require(arguments.jobs >= 1, f"--jobs must be an integer >= 1, got {arguments.jobs}.")
    sweep = Sweep(arguments.sweep, arguments.overrides, arguments.user_dir)
    name = sweep.file.stem
    paths = {suffix: sweep.directory / f"{name}{suffix}" for suffix in (*TABLE_HEADERS, ".png")}
    for path in paths.values():
        if not _is_unrecorded_table(path):
            check_output(path)

    if arguments.table_only:
        sweep.check_saved_runs()
        failures = []
    else:
        configure_allocator()
        failures = sweep.train(arguments.jobs)

    rows = sweep.collect_rows()
    table = build_table(rows, sweep.protocols, sweep.metrics, sweep.latex_labels)
    header, *body = table
    _write_output(paths[".md"], lambda path: write_text(path, format_markdown(table)))
    _write_output(paths[".tex"], lambda path: write_text(path, format_latex(table)))
    _write_output(paths[".csv"], lambda path: write_table(path, [dict(zip(header, line)) for line in body]))
    if LABELED_RATIO_KEY in rows[0].settings and any(row.results for row in rows):
        from reid_toolkit.viz.curves import draw_map_by_labeled_fraction
        from reid_toolkit.viz.style import save_figure

        save_figure(paths[".png"], lambda: draw_map_by_labeled_fraction(rows, LABELED_RATIO_KEY))
    note = f"Mean ± sample standard deviation. As Markdown, LaTeX and CSV in {sweep.directory}."
    print_table(name, header, body, [note])
    require(
        not failures,
        f"{len(failures)} of {len(sweep.runs)} runs failed. The same command retries them:{format_list(failures, 10)}",
    )


def _is_unrecorded_table(path: Path) -> bool:
    """Returns whether `path` is a sweep's table without a recorded digest, as release 0.1 wrote them."""
    if path.suffix not in TABLE_HEADERS or not path.is_file() or get_record_path(path).exists():
        return False
    return path.read_bytes().startswith(TABLE_HEADERS[path.suffix])


def _write_output(path: Path, write: Callable[[Path], None]) -> None:
    if _is_unrecorded_table(path):
        log_message(f"{path} may contain edits, so it is kept as {keep_backup(path).name}.")
    else:
        check_output(path)  # it may have been edited during training
    get_record_path(path).unlink(missing_ok=True)
    write(path)
    record_output(path)
