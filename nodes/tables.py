"""The one reader of users' CSV files, as spreadsheets and people really save them.

It takes UTF-8 with or without a BOM, commas, semicolons, tabs or bars, decimal commas, any letter case in the header,
empty rows and a title above the header. What is ambiguous is refused, with the file, the line and the cause.
"""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import UsageError

MAX_BYTES = 32 * 2**20
_HEADER_WITHIN_ROWS = 50
HEADER_WITHIN_CHARACTERS = 100_000
# The semicolon comes first, so that a table of one column keeps its decimal commas.
_DELIMITERS = ";,\t|"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-"})


class TableError(UsageError):
    """A table cannot be read as it stands."""


@dataclass(frozen=True, slots=True)
class Row:
    """One row. A column that the table lacks reads as empty."""

    table: "Table" = field(repr=False)
    line: int
    cells: tuple[str, ...]

    def error(self, cause: str) -> TableError:
        return TableError(f"{self.table.path}, line {self.line}: {cause}")

    def get(self, column: str) -> str:
        """The cell's text, which may be empty."""
        index = self.table.columns.get(column, len(self.cells))
        return self.cells[index] if index < len(self.cells) else ""

    def text(self, column: str) -> str:
        if not (text := self.get(column)):
            raise self.error(f"{column} is empty")
        return text

    def optional_number(self, column: str) -> float | None:
        return None if self.get(column).lower() in _MISSING else self.number(column)

    def number(self, column: str) -> float:
        text = self.text(column).replace("\N{MINUS SIGN}", "-")
        decimal = self.table.decimal_mark(column)
        if decimal == "." and _NUMBER.fullmatch(text) and math.isfinite(value := float(text)):
            return value
        grouping = "," if decimal == "." else "."
        whole, mark, fraction = text.partition(decimal)
        if _GROUPED[grouping].fullmatch(whole):
            whole = whole.replace(grouping, "")
        plain = f"{whole}.{fraction}" if mark else whole
        if grouping in whole or not _NUMBER.fullmatch(plain) or not math.isfinite(value := float(plain)):
            raise self.error(f"{column} is {text[:40]!r}, which is not a number with the decimal mark {decimal!r}")
        return value

    def file(self, column: str) -> Path:
        """The file or folder that the cell names, relative to the table. It has to exist."""
        path = self.table.path.parent / self.text(column).replace("\\", "/")
        try:
            path.stat()
        except (OSError, ValueError) as error:
            raise self.error(f"{column} names {path}: {getattr(error, 'strerror', error)}") from None
        return path


@dataclass(eq=False)
class Table:
    """The rows below the header."""

    path: Path
    delimiter: str
    columns: dict[str, int]
    """The position of each column by its name, which `column_name` has normalised."""
    rows: list[Row] = field(default_factory=list)
    _decimal_marks: dict[str, str] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def numbers(self, column: str) -> NDArray[np.float64]:
        return np.array([row.number(column) for row in self.rows])

    def decimal_mark(self, column: str) -> str:
        if column not in self._decimal_marks:
            self._decimal_marks[column] = self._find_decimal_mark(column)
        return self._decimal_marks[column]

    def _find_decimal_mark(self, column: str) -> str:
        """The first cell that can be read in one way only settles it; failing that, the delimiter's custom."""
        doubtful: dict[str, Row] = {}
        for row in self.rows:
            text = row.get(column)
            last = max(text.rfind("."), text.rfind(","))
            if last < 0:
                continue
            if not _GROUPED[text[last]].fullmatch(text):
                return text[last]
            doubtful.setdefault(text[last], row)
        for mark, row in doubtful.items():
            other = re.compile(r"-?\d+,\d+" if mark == "." else r"-?\d+\.\d+")
            customary = mark == "." or self.delimiter == ";"
            if not customary or any(other.fullmatch(cell) for each in self.rows for cell in each.cells):
                raise row.error(
                    f"in {column}, the {mark!r} of {row.get(column)!r} could be a decimal mark or a thousands "
                    "separator; use one decimal mark throughout, and no separators"
                )
        return next(iter(doubtful), ".")


def column_name(heading: str) -> str:
    """`Mean HR (bpm)` becomes `mean_hr_bpm`."""
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def read_table(path: Path, required: Sequence[str | tuple[str, ...]], *, header: bool = True) -> Table:
    """Read the table whose header holds the `required` columns, and any others.

    A tuple lists the names that one column may have; it is then known by the first.
    Without a `header`, `required` names the first columns in order.
    """
    text = _read_text(path)
    wanted = [(names,) if isinstance(names, str) else names for names in required]
    if header:
        delimiter, header_line, columns = find_header(path, text, wanted)
        table = Table(path, delimiter, columns)
    else:
        first = text.lstrip().partition("\n")[0]
        delimiter = next((mark for mark in ";\t|," if mark in first and len(wanted) > 1), ";")
        header_line, table = 0, Table(path, delimiter, {names[0]: index for index, names in enumerate(wanted)})
    width = max(table.columns.values()) + 1
    for line, cells in _split(path, text, delimiter):
        if line > header_line:
            row = Row(table, line, cells)
            if header and any(cells[width:]):
                raise row.error(f"more cells than the header has; quote any cell that holds {delimiter!r}")
            table.rows.append(row)
    if not table.rows:
        raise TableError(f"{path}: the table has no rows")
    return table


def read_waveform(
    path: Path, names: tuple[str, ...] = ("ppg", "bvp", "pulse", "value")
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Rising times in seconds and the values at them, from the column `t` and one of `names`."""
    table = read_table(path, [("t", "time", "seconds", "t_s", "time_s"), names])
    times, values = table.numbers("t"), table.numbers(names[0])
    if len(times) < 2:
        raise TableError(f"{path}: a waveform needs at least two rows")
    if (stalls := np.flatnonzero(np.diff(times) <= 0)).size:
        raise table.rows[stalls[0] + 1].error("t does not rise")
    return times, values


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise TableError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB for a table")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise TableError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TableError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"') from None


def _split(path: Path, text: str, delimiter: str, strict: bool = True) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The line number and the trimmed cells of each row that is not empty."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(trimmed := tuple(map(str.strip, cells))):
                yield line, trimmed
            line = reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"{path}, line {line}: {error}; check its quotes") from None


def find_header(path: Path, text: str, wanted: list[tuple[str, ...]]) -> tuple[str, int, dict[str, int]]:
    """The delimiter, line and columns of the row that holds most of the wanted names and then most cells."""
    rows = [
        (delimiter, line, [column_name(cell) for cell in cells])
        for delimiter in _DELIMITERS
        for line, cells in islice(
            _split(path, text[:HEADER_WITHIN_CHARACTERS], delimiter, strict=False), _HEADER_WITHIN_ROWS
        )
    ]
    if not rows:
        raise TableError(f"{path}: the file is empty")

    def absent(headings: list[str]) -> list[str]:
        return [" or ".join(names) for names in wanted if not set(names) & set(headings)]

    delimiter, line, headings = min(rows, key=lambda row: (len(absent(row[2])), -sum(map(bool, row[2]))))
    if lacking := absent(headings):
        raise TableError(f"{path}: found no header with a column named {'; '.join(lacking)}")
    for names in wanted:
        if names[0] not in headings:
            headings = [names[0] if heading in names else heading for heading in headings]
    columns: dict[str, int] = {}
    for index, heading in enumerate(headings):
        if heading and columns.setdefault(heading, index) != index:
            raise TableError(f"{path}, line {line}: two columns stand for {heading}")
    return delimiter, line, columns
