"""Records as lines of JSON or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

SUFFIXES = (".jsonl", ".csv")
# A spreadsheet runs a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def json_line(row: Mapping[str, Any]) -> bytes:
    return json.dumps(row, allow_nan=False).encode() + b"\n"


def json_names(line: bytes) -> list[str]:
    """The keys in a line of ours, which may be cut short."""
    return re.findall(r'(?:^\{|, )"([^"]*)": ', line.decode(errors="replace"))


def header_columns(header: bytes) -> list[str]:
    return next(csv.reader(header.decode(errors="replace").splitlines()), [])


def csv_line(values: Iterable[Any]) -> bytes:
    line = io.StringIO()
    # Text is always quoted: a spreadsheet that splits on ";" would otherwise find a new cell inside a name.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, values))
    return line.getvalue().encode(errors="replace")


def csv_header(columns: Iterable[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(columns)
    return line.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value
