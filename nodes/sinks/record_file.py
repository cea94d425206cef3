"""A JSON Lines or CSV file of records that only ever holds whole lines."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rppg_engine.engine.files.locks import is_named
from rppg_engine.engine.files.output import TIME_PATTERN, Output
from rppg_engine.nodes.records import fields
from rppg_engine.nodes.sinks import formats

logger = logging.getLogger(__name__)

# More than a header or a record takes.
_LINE_BYTES = 1 << 16


def write_all(descriptor: int, content: bytes) -> None:
    while content:
        content = content[os.write(descriptor, content) :]


def _kind(names: list[str]) -> tuple[list[str], bool]:
    """What tells records from the results of `measure`, which have no `t`, and from a waveform, which has no status."""
    return names[:3], "status" in names


class RecordFile:
    """Rows go to a draft that `close` publishes. After `go_live`, which comes first, they go to the file itself."""

    def __init__(self, path: Path) -> None:
        self._output = Output(path, keep_unfinished=True)
        self._is_csv = path.suffix.lower() == ".csv"
        self._columns: list[str] = []
        self._descriptor: int | None = None
        self._failed = False
        self.is_log = False

    @property
    def size(self) -> int:
        return 0 if self._descriptor is None else os.fstat(self._descriptor).st_size

    def go_live(self, row: Mapping[str, Any], append: bool) -> None:
        """If `append`, carry on a file of records like `row`. Anything else that the file holds is set aside."""
        self.is_log = True
        if not self._output.is_stream and not (append and self._carry_on(row)):
            self._output.set_aside()
        self._open_log()

    def write(self, row: Mapping[str, Any]) -> None:
        if self._descriptor is None:
            self._descriptor = os.open(self._output.draft, os.O_WRONLY | os.O_APPEND)
        elif self.is_log and not is_named(self._descriptor, self._output.file):  # Moved or deleted, as by logrotate.
            self._open_log()
        if not self._is_csv:
            return self._append(formats.json_line(row))
        if not self._columns:
            self._columns = fields.columns(row)
            self._append(formats.csv_header(self._columns))
        elif self.is_log and not self._output.is_stream and row.keys() - self._columns:
            self._widen([name for name in fields.columns(row) if name not in self._columns])
        return self._append(formats.csv_line(map(row.get, self._columns)))

    def end(self) -> None:
        """The run is complete. If it had no row to write, an earlier run's must not pass for its result."""
        if self._descriptor is None and not self._output.is_stream:
            self._output.set_aside()

    def rotate(self, keep: int | None) -> None:
        """Set the log aside under the time of day, and delete all but the newest `keep` of those."""
        self._output.set_aside(mark="")
        self._open_log()
        if keep is not None:
            file = self._output.file
            dated = file.parent.glob(f"*.{TIME_PATTERN}{file.suffix}")
            for old in sorted((each for each in dated if each.name.rsplit(".", 3)[0] == file.stem), reverse=True)[
                keep:
            ]:
                old.unlink()

    def close(self) -> None:
        """Records up to a broken input are a result. After a failure to write, the earlier file stays in place."""
        try:
            if self._descriptor is not None:
                os.close(self._descriptor)
                if not self.is_log and not (self._failed and self._output.file.exists()):
                    self._output.publish()
        finally:
            self._output.close()

    def _carry_on(self, row: Mapping[str, Any]) -> bool:
        """Take up the file's columns and end a line that a power cut tore. False if it holds no such records."""
        if not self._output.file.exists():
            return False
        with self._output.file.open("r+b") as file:
            first = file.readline(_LINE_BYTES)
            names = formats.header_columns(first) if self._is_csv else formats.json_names(first)
            if _kind(names) != _kind(list(row)):
                return False
            self._columns = names if self._is_csv else []
            file.seek(max(0, file.seek(0, os.SEEK_END) - _LINE_BYTES))
            if torn := file.read().rpartition(b"\n")[2]:
                # In CSV an open quote would swallow the next record.
                file.write(b'"\n' if self._is_csv and torn.count(b'"') % 2 else b"\n")
        return True

    def _open_log(self) -> None:
        before, self._descriptor = self._descriptor, self._output.open_log()
        if before is not None:
            os.close(before)
        if self._columns and not self.size and not self._output.is_stream:
            self._append(formats.csv_header(self._columns))

    def _widen(self, added: list[str]) -> None:
        """Add columns on the right, empty in the rows so far, so that one file holds the whole log."""
        self._columns += added
        ending = b"," * len(added) + b"\r\n"
        with self._output.file.open("rb") as old, self._output.draft.open("wb") as new:
            old.readline()
            new.write(formats.csv_header(self._columns))
            for line in old:
                ends_a_row = line.endswith(b"\r\n") and not line.count(b'"') % 2
                new.write(line[:-2] + ending if ends_a_row else line)
        self._output.publish(keep_earlier=False)
        self._open_log()
        logger.info("%s has new columns: %s", self._output.path, ", ".join(added))

    def _append(self, line: bytes) -> None:
        assert self._descriptor is not None
        size = self.size
        try:
            write_all(self._descriptor, line)
        except OSError:
            self._failed = True
            if not self._output.is_stream:
                os.ftruncate(self._descriptor, size)
            raise
