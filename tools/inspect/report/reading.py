"""A file of records, one at a time, so that a log of any length fits in memory. Torn lines are passed over."""

import csv
import json
import re
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes import tables
from rppg_engine.nodes.records.fields import FIELDS

MAX_BYTES = 2**30
MAX_LINE_BYTES = 2**23
VITALS = tuple(name for name, field in FIELDS.items() if field.unit)
# Enough rows to settle each column's decimal mark.
_PART_ROWS = 5000


class Drawn(BaseModel):
    """The fields that a report draws. Each of `VITALS` is an attribute too."""

    model_config = ConfigDict(allow_inf_nan=False)

    source: str
    t: float
    status: str
    face: int | None = None
    label: str | None = None
    time: datetime | None = None
    quality: float | None = None
    sbp_interval: tuple[float, float] | None = None
    dbp_interval: tuple[float, float] | None = None
    bp_basis: str | None = None
    pulse: list[float] | None = None
    pulse_hz: float | None = Field(None, ge=1, le=1000)


_vitals: dict[str, Any] = dict.fromkeys(VITALS, (float | None, None))
_Model: type[Drawn] = create_model("Drawn", __base__=Drawn, **_vitals)


def read_records(path: Path, torn: list[int]) -> Iterator[Drawn]:
    """The numbers of the lines that a power cut or a full disk left incomplete are added to `torn`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB for a report")
        _refuse_other_outputs(path)
        for line, fields in _csv_rows(path, torn) if path.suffix.lower() == ".csv" else _json_rows(path):
            try:
                yield _Model.model_validate_json(fields) if isinstance(fields, bytes) else _Model.model_validate(fields)
            except ValidationError as error:
                first = error.errors()[0]
                if first["type"] != "json_invalid" or not fields.startswith((b"{", b"\0")):
                    cause = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
                    raise UsageError(f"{path}, line {line}: not a record ({cause})") from None
                torn.append(line)
    except OSError as error:
        raise RunError(f"{path}: {error.strerror}") from None


def _refuse_other_outputs(path: Path) -> None:
    """Our other files look much like records, and the name of a missing field would not tell what went wrong."""
    if not path.is_file():  # A pipe can be read only once.
        return
    with path.open("rb") as file:
        names = set(re.findall(rb"\w+", file.readline(1 << 16)))
    if {b"good_seconds", b"coverage"} <= names:
        held = "the results of `measure`, one for each face"
    elif {b"source", b"t"} <= names and names & {b"pulse", b"ppg"} and b"status" not in names:
        held = "a waveform"
    else:
        return
    remedy = "a report draws the records of each second, from `rppg-engine run bp_live -i VIDEO -o FILE`"
    raise UsageError(f"{path} holds {held}; {remedy}")


def _json_rows(path: Path) -> Iterator[tuple[int, Any]]:
    with path.open("rb") as file:
        lines = enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1)
        yield from ((number, line.removeprefix(b"\xef\xbb\xbf")) for number, line in lines if line.strip())


def _csv_rows(path: Path, torn: list[int]) -> Iterator[tuple[int, Any]]:
    # A tear can fall inside a character, so bad bytes are judged row by row.
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        start = file.read(tables.HEADER_WITHIN_CHARACTERS)
        delimiter, header_line, columns = tables.find_header(path, start, [("source",), ("t",), ("status",)])
        file.seek(0)
        *_, header = islice(file, header_line)
        rows = _whole_rows(file, delimiter, header_line, len(columns), header.endswith("\r\n"), torn)
        numbers = [name for name in ("t", "face", "quality", "pulse_hz", *VITALS) if name in columns]
        lists: list[str] = [name for name in ("sbp_interval", "dbp_interval", "pulse") if name in columns]
        width = max(columns.values()) + 1
        while part := list(islice(rows, _PART_ROWS)):
            table = tables.Table(path, delimiter, columns)
            table.rows += [tables.Row(table, line, cells) for line, cells in part]
            for row in table:
                if any(row.cells[width:]):
                    raise row.error(f"more cells than the header has; quote any cell that holds {delimiter!r}")
                yield row.line, _fields(row, numbers, lists)


def _whole_rows(
    file: TextIO, delimiter: str, line: int, width: int, crlf: bool, torn: list[int]
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each row's line number and cells, after the header at `line`."""
    taken: list[str] = []
    returned: deque[str] = deque()

    def lines() -> Iterator[str]:
        while text := returned.popleft() if returned else file.readline(MAX_LINE_BYTES):
            taken.append(text)
            yield text

    while True:
        try:
            for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True):
                if any(trimmed := tuple(map(str.strip, cells))):
                    if _is_torn(taken, len(cells) < width, crlf):
                        torn.append(line + 1)
                    else:
                        yield line + 1, trimmed
                line += len(taken)
                taken.clear()
            return
        except csv.Error:  # The open quote has swallowed the lines after it, which are read again.
            torn.append(line := line + 1)
            returned.extendleft(reversed(taken[1:]))
            taken.clear()


def _is_torn(lines: list[str], lacks_cells: bool, crlf: bool) -> bool:
    """A log ends each row with CRLF and quotes its text. A row from elsewhere is trusted if it has all its cells."""
    if lines[-1].endswith("\r\n" if crlf else ("\n", "\r")):
        return False
    return lacks_cells or (crlf and lines[0].startswith('"') and not lines[-1].endswith('"'))


def _fields(row: tables.Row, numbers: list[str], lists: list[str]) -> dict[str, Any]:
    texts = ("source", "status", "label", "time", "bp_basis")
    fields: dict[str, Any] = {name: row.get(name) or None for name in texts}
    try:
        (row.get("source") + row.get("label")).encode()
    except UnicodeError:
        raise row.error('not UTF-8 text; save it as "CSV UTF-8"') from None
    fields |= {name: row.optional_number(name) for name in numbers}
    for name in lists:
        try:
            fields[name] = json.loads(text) if (text := row.get(name)) else None
        except (ValueError, RecursionError):
            raise row.error(f"{name} is not a list such as [110.5, 150.0]") from None
    return fields
