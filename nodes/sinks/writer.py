"""The sink for JSON Lines and CSV."""

import os
from collections.abc import Iterable
from pathlib import Path

from pydantic import NonNegativeInt, PositiveFloat

from rppg_engine.engine import Sink, Tick
from rppg_engine.engine.files.output import writing
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.sinks import formats
from rppg_engine.nodes.sinks.record_file import RecordFile, write_all

STDOUT = 1


class RecordWriter(Sink):
    """Writes records to a JSON Lines or CSV file, or with no path as JSON Lines to a piped stdout.

    A camera's records are appended to the file as they come, and the file is rotated. A video file's go to
    NAME.partial.EXT, which takes the name when the run ends.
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
        self._file = RecordFile(self.path) if self.path else None

    def process(self, tick: Tick, records: Records) -> None:
        with writing(self.path or "to stdout"):
            if self._file:
                self._write_file(self._file, tick, records)
            elif not os.isatty(STDOUT):
                write_all(STDOUT, b"".join(map(formats.json_line, records.rows)))

    def close(self) -> None:
        if self._file:
            with writing(self.path):
                self._file.close()

    def _write_file(self, file: RecordFile, tick: Tick, records: Records) -> None:
        endless = tick.live and tick.duration is None
        for row in records.rows:
            if (tick.live or self.run_context.any_live) and not file.is_log:
                file.go_live(row, append=endless or not tick.live)
            if endless and file.size >= self.rotate_mb * 1e6:
                file.rotate(self.keep)
            file.write(row)
