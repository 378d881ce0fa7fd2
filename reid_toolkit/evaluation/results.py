"""Reading and writing results.json, and its table for the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from reid_toolkit.artifacts.run_directory import RESULTS_FILE
from reid_toolkit.console import print_table
from reid_toolkit.storage.files import read_json, write_json

FORMAT_VERSION = 1
FILE_NAME = RESULTS_FILE
METRIC_HEADINGS = {
    "rank1": "rank-1",
    "rank5": "rank-5",
    "rank10": "rank-10",
    "rank20": "rank-20",
    "mAP": "mAP",
    "mINP": "mINP",
}
METRIC_DEFINITIONS = (
    "All scores are percentages; higher is better. rank-k: queries with a correct match in the top k. "
    "mAP: mean average precision over all correct matches. mINP: mean precision at the last correct match."
)
AP_RULE_NOTES = {
    "step": "Average precision is not interpolated, as in torchreid and fast-reid (TEST.AP_RULE step).",
    "trapezoid": "Average precision uses the trapezoidal rule, as in Market-1501's code (TEST.AP_RULE trapezoid).",
}


def save_results(directory: Path, results: dict[str, Any]) -> None:
    """Writes `results` and the format version to results.json in `directory`."""
    write_json(directory / FILE_NAME, {"format_version": FORMAT_VERSION, **results})


def load_results(source: Path) -> dict[str, Any]:
    """Reads results.json. `source` is the file or its directory."""
    return read_json(source / FILE_NAME if source.is_dir() else source, FORMAT_VERSION)


def print_results(results: Mapping[str, Any]) -> None:
    """Prints `results`, the content of results.json, as a table with one row per protocol, followed by its notes."""
    rows = [[row["protocol"], *format_cells(row)] for row in results["results"]]
    print_table(results["dataset"], ["protocol", *METRIC_HEADINGS.values()], rows, format_notes(results))


def format_notes(results: Mapping[str, Any]) -> list[str]:
    """Returns the lines that explain the table of `results`: definitions, caveats and verification thresholds."""
    rows = results["results"]
    notes = [METRIC_DEFINITIONS, AP_RULE_NOTES[rows[0]["ap_rule"]]]
    if results["mirror_averaging"]:
        notes.append("Each image's features are averaged with those of its horizontal flip (TEST.MIRROR).")
    notes += [f"Non-standard: {reason}." for reason in results["non_standard"]]
    notes += [
        f"{row['protocol']}: {row['queries_scored']:,} of {row['queries']:,} queries scored; "
        "the others have no correct match in the gallery that this protocol allows."
        for row in rows
        if row["queries_scored"] < row["queries"]
    ]
    notes += [
        f"A cosine similarity threshold of {point['threshold']} accepts {point['true_match_rate']:.1%} of "
        f"same-identity pairs and at most {point['false_match_rate']:.2%} of different-identity pairs."
        for point in results["verification"]["operating_points"]
    ]
    return notes


def format_cells(row: Mapping[str, Any], columns: Sequence[str] = tuple(METRIC_HEADINGS)) -> list[str]:
    """Formats the metrics `columns` (keys of `METRIC_HEADINGS`) of one protocol's `row` to two decimals."""
    return [f"{row[column]:.2f}" for column in columns]
