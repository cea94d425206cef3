"""The file of timestamps that comes with a folder of frames."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np

from rppg_engine.nodes.tables import Row, Table, TableError, read_table

PICTURE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_FILE_NAME = re.compile(r"(frames?[_-]?)?(time[_-]?stamps?|times)\.(csv|tsv|txt)", re.IGNORECASE)
_UNITS = ("", "s", "sec", "seconds", "ms", "us", "μs", "ns")
_STEMS = ("t", "time", "times", "timestamp", "timestamps", "time_stamp", "pts", "pts_time", "")
_HEADINGS = tuple(name for stem, unit in product(_STEMS, _UNITS) if (name := f"{stem}_{unit}".strip("_")))
_PICTURE = re.compile(rf"[^\s,;|]+(?:{'|'.join(map(re.escape, PICTURE_SUFFIXES))})\b", re.IGNORECASE)
# Units are a thousandfold apart, so at most one of them gives a frame rate in this range.
_SLOWEST_FPS, _FASTEST_FPS = 2, 500


def find_times(paths: Sequence[Path]) -> Path | None:
    """The file of timestamps among a folder's entries."""
    found = sorted(path for path in paths if _FILE_NAME.fullmatch(path.name))
    if len(found) > 1:
        raise TableError(f"{found[0]} and {found[1].name} both look like timestamps; name one in camera.timestamps")
    return next(iter(found), None)


def read_times(path: Path, pictures: Sequence[Path]) -> list[tuple[Path, float]]:
    """Each picture with its seconds from the first. Rows name their pictures, or follow the order of `pictures`."""
    table = _read(path)
    stamps = table.numbers("t")
    if any(map(_picture_in, table)):
        pictures = _named(table, pictures)
    elif len(stamps) != len(pictures):
        raise TableError(f"{path} has {len(stamps)} timestamps for {len(pictures)} pictures")
    elif (falls := np.flatnonzero(np.diff(stamps) < 0)).size:
        raise table.rows[falls[0] + 1].error("the time falls")
    order = np.argsort(stamps, kind="stable")
    step = float(np.median(np.diff(stamps[order]))) if len(stamps) > 1 else 0.0
    for per_second in (1, 1e3, 1e6, 1e9):
        if _SLOWEST_FPS * step <= per_second <= _FASTEST_FPS * step:
            return [(pictures[index], float(stamps[index] - stamps[order[0]]) / per_second) for index in order]
    rates = f"{_SLOWEST_FPS} to {_FASTEST_FPS} frames a second"
    raise TableError(f"{path}: its times rise by {step:g}, which is not {rates} in seconds, ms, µs or ns")


def _read(path: Path) -> Table:
    try:
        return read_table(path, [_HEADINGS])
    except TableError as error:
        with suppress(TableError):
            if (table := _read_bare(path)).rows and re.fullmatch(r"[-+.,\deE]+", table.rows[0].cells[0]):
                return table
        raise TableError(str(error).replace(" or ".join(_HEADINGS), "t, time or timestamp")) from None


def _read_bare(path: Path) -> Table:
    """Lines that hold a time and perhaps a picture's name, in either order."""
    lines = read_table(path, ["t"], header=False)
    table = Table(path, lines.delimiter, {"t": 0, "picture": 1})
    for row in lines:
        text = " ".join(row.cells)
        if not text.startswith("#"):
            name = next(iter(_PICTURE.findall(text)), "")
            table.rows.append(Row(table, row.line, (text.replace(name, "").strip(" \t,|"), name)))
    return table


def _picture_in(row: Row) -> str | None:
    names = (cell for cell in row.cells if cell.lower().endswith(PICTURE_SUFFIXES))
    return next((name.replace("\\", "/").rpartition("/")[2] for name in names), None)


def _named(table: Table, pictures: Sequence[Path]) -> list[Path]:
    """Only a name's last part counts, so a row can lead to no file outside the folder."""
    unused, named = {picture.name: picture for picture in pictures}, []
    for row in table:
        if (name := _picture_in(row)) is None:
            raise row.error("it names no picture")
        if name not in unused:
            raise row.error(f"{name} is not in the folder, or is named twice")
        named.append(unused.pop(name))
    return named
