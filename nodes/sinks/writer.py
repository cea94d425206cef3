"""The sink for JSON Lines and CSV."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import NonNegativeInt, PositiveFloat

from rppg_engine.engine import RunError, Sink, Tick
from rppg_engine.engine.errors import OutputClosedError
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.sinks import formats
from rppg_engine.nodes.sinks.record_file import RecordFile, write_all

STDOUT = 1


class RecordWriter(Sink):
    """Writes records to a JSON Lines or CSV file, or with no path as JSON Lines to a piped stdout.

    Each record is written at once and whole. A camera's records are appended to what the file holds, and the file is
    rotated; a video file's replace it.
    """

    path: Path | None = None
    """A .jsonl or .csv file. `-o` sets it."""
    rotate_mb: PositiveFloat = 100.0
    """Megabytes at which a camera's file is set aside under a timestamped name."""
    keep: NonNegativeInt | None = None
    """How many rotated files to keep. By default none is deleted."""

    def __post_init__(self) -> None:
        if self.path and self.path.suffix.lower() not in formats.SUFFIXES:
            raise ValueError(f"{self.path}: records are written to a {' or '.join(formats.SUFFIXES)} file")

    def writes(self) -> Iterable[Path]:
        return [self.path] if self.path else []

    def open(self) -> None:
        self._columns: list[str] | None = None
        self._complete = False
        self._is_csv = bool(self.path and self.path.suffix.lower() == ".csv")
        with self._explained():
            self._file = RecordFile(self.path) if self.path else None

    def process(self, tick: Tick, records: Records) -> None:
        with self._explained():
            if self._file:
                self._write_file(self._file, records, endless=tick.live and tick.duration is None)
            elif not os.isatty(STDOUT):
                write_all(STDOUT, b"".join(map(formats.json_line, records.rows)))

    def finish(self, complete: bool) -> None:
        self._complete = complete

    def close(self) -> None:
        if self._file:
            with self._explained():
                self._file.close()
                self._file.earlier.settle(self._complete)

    def _write_file(self, file: RecordFile, records: Records, endless: bool) -> None:
        for row in records.rows:
            if self._columns is None:
                self._columns = formats.csv_columns(row)
                header = formats.csv_header(self._columns) if self._is_csv else b""
                signature = ",".join(self._columns[:3]) if self._is_csv else f'{{"{self._columns[0]}":'
                file.begin(header, signature.encode(), append=endless)
            if endless:
                file.follow()
            if endless and file.size >= self.rotate_mb * 1e6:
                file.rotate()
                if self.keep is not None:
                    file.remove_rotated(self.keep)
            file.write(formats.csv_line(map(row.get, self._columns)) if self._is_csv else formats.json_line(row))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise OutputClosedError from None
        except OSError as error:
            raise RunError(f"cannot write {self.path or 'to stdout'}: {error.strerror}") from None
