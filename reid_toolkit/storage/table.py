"""Reads CSV files as spreadsheets save them, and writes CSV files that are safe to open in one."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from reid_toolkit.errors import UserError, require
from reid_toolkit.storage.files import write_atomically

FORMULA_PREFIXES = ("=", "+", "-", "@")
DELIMITERS = ",;\t"
MAX_TITLE_LINES = 20
MAX_COLUMNS = 256
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
SAVE_HINT = "Save it as 'CSV UTF-8'."


@dataclass(frozen=True)
class Table:
    """The `rows` of a CSV file, keyed by lower-case column name, and the line number in `lines` of each."""

    rows: list[dict[str, str]]
    lines: list[int]


def read_table(
    file: Path, key: str = "path", allow_empty: bool = False, aliases: Mapping[str, str] | None = None
) -> Table:
    """Reads a UTF-8 or UTF-16 CSV file that is delimited by commas, semicolons or tabs.

    Args:
        file: The CSV file.
        key: A required column. The header is the first line that contains it; title lines above are skipped.
        allow_empty: Whether a header without rows is valid.
        aliases: Maps other spellings of a column, in lower case with underscores, to its name. An alias applies only
            if the header lacks that name.
    """
    lines = io.StringIO(_decode_file(file), newline=None).readlines()
    try:
        for line_number, line in enumerate(lines[: MAX_TITLE_LINES + 1], 1):
            for delimiter in DELIMITERS:
                header = _parse_header(line, delimiter, aliases or {})
                if key in header:
                    table = _parse_rows(file, header, lines, line_number, delimiter)
                    require(table.rows or allow_empty, f"{file} has a header and no rows.")
                    return table
    except csv.Error as error:
        raise UserError(f"{file} is not a valid CSV file: {error}. Look for a stray quotation mark.") from None
    raise UserError(f"{file} has no header with a column '{key}'. Separate its columns by commas, semicolons or tabs.")


def write_table(file: Path, rows: Iterable[Mapping[str, str]]) -> None:
    """Writes `rows`, which all have the keys of the first in the same order, to the CSV `file` atomically.

    A cell that a spreadsheet would evaluate, such as =1+1, gets a leading apostrophe, which `read_table` removes.
    """
    with (
        write_atomically(file) as temporary_path,
        temporary_path.open("w", encoding="utf-8-sig", errors="surrogateescape", newline="") as opened,
    ):
        writer = csv.writer(opened)
        for index, row in enumerate(rows):
            if index == 0:
                writer.writerow(map(_escape_formula, row))
            writer.writerow(map(_escape_formula, row.values()))


def _decode_file(file: Path) -> str:
    try:
        content = file.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from None
    require(
        not content.startswith(WORKBOOK_SIGNATURES), f"{file} is a workbook or an archive, not a CSV file. {SAVE_HINT}"
    )
    try:
        return content.decode(json.detect_encoding(content))  # the standard library's UTF-8/16/32 detector
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{file}, line {line_number}: byte 0x{error.object[error.start]:02X} is invalid {error.encoding.upper()}. "
            f"Excel's plain 'CSV' uses an encoding that depends on the computer, such as Windows-1252. {SAVE_HINT}"
        ) from None


def _parse_header(line: str, delimiter: str, aliases: Mapping[str, str]) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    header = [_unescape_formula(cell.strip()).lower() for cell in cells]
    for index, name in enumerate(header):
        standard_name = aliases.get(name.replace(" ", "_").replace("-", "_"))
        if standard_name and standard_name not in header:
            header[index] = standard_name
    return header


def _parse_rows(file: Path, header: list[str], lines: list[str], header_line_number: int, delimiter: str) -> Table:
    name_counts = Counter(filter(None, header))
    require(len(name_counts) <= MAX_COLUMNS, f"{file} has {len(name_counts):,} columns; the limit is {MAX_COLUMNS}.")
    duplicates = sorted(name for name, count in name_counts.items() if count > 1)
    require(not duplicates, f"{file} has more than one column called {' and '.join(duplicates)}. Keep one.")
    empty_row = dict.fromkeys(name_counts, "")
    table = Table([], [])
    reader = csv.reader(lines[header_line_number:], delimiter=delimiter, skipinitialspace=True, strict=True)
    for raw_cells in reader:
        cells = list(map(str.strip, raw_cells))
        if not any(cells):
            continue
        line_number = header_line_number + reader.line_num
        if any(cells[len(header) :]):
            raise UserError(
                f"{file}, line {line_number}: more cells than the header has. "
                f"Quote any cell that contains {delimiter!r}."
            )
        if "'" in "".join(cells):
            cells = list(map(_unescape_formula, cells))
        row = empty_row.copy()
        row.update(zip(header, cells))
        row.pop("", None)
        table.rows.append(row)
        table.lines.append(line_number)
    return table


def _is_formula(cell: str) -> bool:
    return cell.lstrip("'").startswith(FORMULA_PREFIXES)


def _escape_formula(cell: str) -> str:
    return f"'{cell}" if _is_formula(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell.removeprefix("'") if _is_formula(cell) else cell
