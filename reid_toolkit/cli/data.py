"""reid data: checks a dataset and prints its statistics, or suggests images to label."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from reid_toolkit.cli import add_config_arguments
from reid_toolkit.errors import format_list, require


def add_arguments(parser: ArgumentParser) -> None:
    """Adds this command's arguments to `parser`."""
    add_config_arguments(parser)
    parser.epilog = "reid data suggest MODEL.WEIGHTS RUN: list the images that are most useful to label next."
    parser.add_argument("--count", type=int, default=50, help="the number of suggestions")
    parser.add_argument(
        "--pairs", action="store_true", help="suggest pairs to compare, as a constraints file to fill in"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="CSV", help="also write the suggestions to this file")


def run(arguments: Namespace) -> None:
    """Runs the command with the parsed `arguments`."""
    if arguments.overrides[:1] == ["suggest"]:
        _print_suggestions(arguments)
    else:
        require(not arguments.output and not arguments.pairs, "-o and --pairs apply only to `reid data suggest`.")
        _inspect_dataset(arguments)


def _inspect_dataset(arguments: Namespace) -> None:
    from reid_toolkit.config import load_config
    from reid_toolkit.console import escape_text, print_table
    from reid_toolkit.data import inspection
    from reid_toolkit.data.loading import choose_split, read_dataset

    config = load_config(arguments.config_file, arguments.overrides, arguments.user_dir, sections=["DATA"])
    if config.MODEL.WEIGHTS:
        from reid_toolkit.zoo.provenance import read_dataset_for_model  # imports torch

        dataset = read_dataset_for_model(config)
    else:
        dataset = read_dataset(config)
    counts = inspection.format_counts(dataset, choose_split(config, dataset))
    notes = [inspection.describe_protocols(dataset), dataset.terms, *dataset.warnings]
    print_table(f"{dataset.title} in {dataset.root}", inspection.COUNT_COLUMNS, counts, notes)
    if histogram := inspection.format_size_histogram(dataset.train):
        print()
        print_table("Training images per identity", inspection.HISTOGRAM_COLUMNS, histogram)
    print(f"All {inspection.check_images(dataset):,} images can be read.")
    groups = inspection.find_duplicates(dataset)
    test_paths = set(dataset.test_paths)
    leak_count = sum(not test_paths.isdisjoint(group) for group in groups)
    examples = format_list([escape_text(" = ".join(group[:3])) for group in groups], 10)
    print(f"{len(groups):,} training images have identical copies, {leak_count:,} of them in the test set.{examples}")


def _print_suggestions(arguments: Namespace) -> None:
    from reid_toolkit.console import print_table
    from reid_toolkit.storage.outputs import check_output, record_output
    from reid_toolkit.storage.table import write_table
    from reid_toolkit.workflows.configure import load_follow_up_config
    from reid_toolkit.workflows.suggest import suggest_images, suggest_pairs

    require(arguments.count >= 1, f"--count must be at least 1, got {arguments.count}.")
    config = load_follow_up_config(
        arguments.config_file, arguments.overrides[1:], arguments.user_dir, ("DATA", "MODEL", "ASSIGNER")
    )
    if arguments.output:
        check_output(arguments.output, inputs=[config.DATA.ROOT, config.DATA.CONSTRAINTS_FILE])
    if arguments.pairs:
        rows = [
            {"path_a": first, "path_b": second, "relation": "", "expected_gain": f"{gain:.1f}"}
            for first, second, gain in suggest_pairs(config, arguments.count)
        ]
        cells = [[row["path_a"], row["path_b"], row["expected_gain"]] for row in rows]
        print_table("Pairs to compare next", ["path_a", "path_b", "expected images corrected"], cells)
    else:
        rows = [
            {"path": path, "identity": "", "settles": f"{gain:.1f}"}
            for path, gain in suggest_images(config, arguments.count)
        ]
        cells = [[row["path"], row["settles"]] for row in rows]
        print_table("Images to label next", ["path", "expected uncertain images resolved"], cells)
    if arguments.output:
        write_table(arguments.output, rows)
        record_output(arguments.output)
