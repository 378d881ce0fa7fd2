"""The results table of a sweep, as plain text, Markdown and LaTeX. Published scores get columns of their own."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from reid_toolkit.evaluation.results import METRIC_HEADINGS

DEFAULT_METRICS = ("rank1", "mAP")
NOT_MEASURED = "not measured"
SETTING_HEADINGS = {"DATA.NAME": "dataset", "DATA.LABELED_RATIO": "share of labels"}
LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "±": r"$\pm$",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        **{character: f"{{{character}}}" for character in "[]*"},  # arguments of the previous row's \\
        **{character: f"\\{character}" for character in "&%$#_{}"},
    }
)


@dataclass
class Row:
    """One method at one grid point.

    Args:
        method: The method's name, as plain text.
        settings: The value of each grid key.
        results: The content of results.json for each finished repeat.
        published: The published rank-1 and mAP as typed, by protocol.
        is_published_only: Whether the row only cites published scores, and has no run in the sweep.
    """

    method: str
    settings: dict[str, str]
    results: list[dict[str, Any]] = field(default_factory=list)
    published: dict[str, Sequence[str]] = field(default_factory=dict)
    is_published_only: bool = False

    @property
    def is_non_standard(self) -> bool:
        """Whether any repeat was scored on data that differs from the benchmark's."""
        return any(result["non_standard"] for result in self.results)

    def get_values(self, protocol: str, metric: str) -> list[float]:
        """Returns `metric`, in percent, from each repeat's first protocol whose name starts with `protocol`."""
        values = []
        for result in self.results:
            matching = [scores[metric] for scores in result["results"] if scores["protocol"].startswith(protocol)]
            values += matching[:1]
        return values


@dataclass(frozen=True)
class Cell:
    """Plain `text`, whether it is the best score, and optional `latex` source that replaces it unescaped."""

    text: str
    is_best: bool = False
    latex: str | None = None


@dataclass(frozen=True)
class Column:
    """A `heading`, one cell per row, and the `group` (a protocol) that spans adjacent columns, if any."""

    heading: str
    cells: list[Cell]
    group: str = ""


@dataclass(frozen=True)
class Table:
    """`columns` of equal length. Iteration yields plain-text lines: the header, then one line per row."""

    columns: list[Column]

    @property
    def header(self) -> list[str]:
        """Each column's heading, prefixed by its group."""
        return [f"{column.group}: {column.heading}" if column.group else column.heading for column in self.columns]

    @property
    def body(self) -> list[tuple[Cell, ...]]:
        """The cells of each row."""
        return list(zip(*(column.cells for column in self.columns)))

    def __iter__(self) -> Iterator[list[str]]:
        yield self.header
        for cells in self.body:
            yield [cell.text for cell in cells]


def build_table(
    rows: Sequence[Row],
    protocols: Sequence[str],
    metrics: Sequence[str] = DEFAULT_METRICS,
    latex_labels: Mapping[str, str] | None = None,
    drop_unmeasured: bool = False,
) -> Table:
    """Tabulates the mean and sample standard deviation of each row's repeats, and marks the best means.

    Args:
        rows: At least one row. All have the same grid keys.
        protocols: Prefixes of protocol names, one column group each. "" selects the primary protocol.
        metrics: Keys of `results.METRIC_HEADINGS`, one column per protocol each.
        latex_labels: LaTeX source that replaces a method's name in `format_latex`, by that name.
        drop_unmeasured: Omit rows and columns that have no score, instead of showing "not measured".
    """
    setting_keys = list(rows[0].settings)
    if drop_unmeasured:
        rows = [row for row in rows if row.results or row.published]
    columns = [Column("method", [_make_method_cell(row, latex_labels or {}) for row in rows])]
    for key in setting_keys:
        columns.append(Column(SETTING_HEADINGS.get(key, key), [Cell(row.settings[key]) for row in rows]))
    is_blank = [row.is_published_only or (drop_unmeasured and not row.results) for row in rows]
    columns.append(Column("runs", [Cell("" if blank else str(len(row.results))) for row, blank in zip(rows, is_blank)]))
    missing_text = "" if drop_unmeasured else NOT_MEASURED
    for protocol in protocols:
        group = protocol if len(protocols) > 1 else ""
        for metric in metrics:
            columns.append(
                Column(METRIC_HEADINGS[metric], _make_score_cells(rows, protocol, metric, missing_text), group)
            )
        if any(protocol in row.published for row in rows):
            cells = [Cell(" / ".join(row.published.get(protocol, ()))) for row in rows]
            columns.append(Column("published rank-1 / mAP", cells, group))
    if drop_unmeasured:
        columns[1:] = [column for column in columns[1:] if any(cell.text for cell in column.cells)]
    return Table(columns)


def format_markdown(table: Table) -> str:
    """Returns `table` as a Markdown table, with the best scores in bold."""
    lines = [[_escape_markdown(heading) for heading in table.header]]
    lines += [[_format_markdown_cell(cell) for cell in cells] for cells in table.body]
    header, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([header, "|---" * len(table.columns) + "|", *body]) + "\n"


def format_latex(table: Table) -> str:
    """Returns `table` as a `tabular` for the booktabs package, with the best scores in bold."""
    lines = [
        rf"\begin{{tabular}}{{l{'r' * (len(table.columns) - 1)}}}",
        r"\toprule",
        *_format_latex_groups(table.columns),
        _join_latex_cells([_escape_latex(column.heading) for column in table.columns]),
        r"\midrule",
        *(_join_latex_cells([_format_latex_cell(cell) for cell in cells]) for cells in table.body),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _make_method_cell(row: Row, latex_labels: Mapping[str, str]) -> Cell:
    suffix = " (non-standard data)" if row.is_non_standard else ""
    latex = latex_labels[row.method] + suffix if row.method in latex_labels else None
    return Cell(row.method + suffix, latex=latex)


def _make_score_cells(rows: Sequence[Row], protocol: str, metric: str, missing_text: str) -> list[Cell]:
    """Marks the highest displayed mean within each set of two or more comparable rows."""
    values_by_row = [row.get_values(protocol, metric) for row in rows]
    means_by_key = defaultdict(list)
    for row, values in zip(rows, values_by_row):
        if values:
            means_by_key[_get_comparison_key(row)].append(round(statistics.mean(values), 1))
    best_by_key = {key: max(means) for key, means in means_by_key.items() if len(means) > 1}
    cells = []
    for row, values in zip(rows, values_by_row):
        if not values:
            cells.append(Cell("" if row.is_published_only else missing_text))
            continue
        mean = round(statistics.mean(values), 1)
        deviation = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
        cells.append(Cell(f"{mean:.1f}{deviation}", mean == best_by_key.get(_get_comparison_key(row))))
    return cells


def _get_comparison_key(row: Row) -> tuple:
    """Rows are comparable if they were scored on the same datasets, at the same values of the grid's DATA keys."""
    data_settings = tuple(value for key, value in row.settings.items() if key.startswith("DATA."))
    return data_settings, frozenset(result["dataset"] for result in row.results), row.is_non_standard


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\|<>*`\[\]$~]|(?<!\w)_|&(?=[#\w]+;))", r"\\\1", " ".join(text.split()))


def _format_markdown_cell(cell: Cell) -> str:
    text = _escape_markdown(cell.text)
    return f"**{text}**" if cell.is_best else text


def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(LATEX_ESCAPES)


def _format_latex_cell(cell: Cell) -> str:
    source = _escape_latex(cell.text) if cell.latex is None else cell.latex
    return rf"\textbf{{{source}}}" if cell.is_best else source


def _join_latex_cells(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _format_latex_groups(columns: Sequence[Column]) -> list[str]:
    """Returns the header line that spans each group's columns, and its rules; no lines if there is no group."""
    cells = []
    rules = []
    last_number = 0
    for group, members in groupby(column.group for column in columns):
        span = len(list(members))
        if group:
            cells.append(rf"\multicolumn{{{span}}}{{c}}{{{_escape_latex(group)}}}")
            rules.append(rf"\cmidrule(lr){{{last_number + 1}-{last_number + span}}}")
        else:
            cells += [""] * span
        last_number += span
    return [_join_latex_cells(cells), " ".join(rules)] if rules else []
