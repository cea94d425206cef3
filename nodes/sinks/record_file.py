"""A file of records that only ever holds whole lines."""

import logging
import os
from pathlib import Path

from rppg_engine.engine.files.earlier import EarlierContent, stamped

logger = logging.getLogger(__name__)

_FIRST_RECORD_BYTES = 1 << 16


def write_all(descriptor: int, content: bytes) -> None:
    while content:
        content = content[os.write(descriptor, content) :]


class RecordFile:
    """Opens without emptying, so that a run which yields nothing costs no earlier records."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._header = b""
        self.earlier = EarlierContent(path)
        self._open()

    def _open(self) -> None:
        # Vitals are private, so a new file is for its owner alone.
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._is_regular = self._path.is_file()

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def begin(self, header: bytes, signature: bytes, append: bool) -> None:
        """Make the file one that starts with `header` and ends with a whole line.

        Any file of records starts with `signature`. Other content, and a camera's log, are never written over.
        """
        self._header = header
        if self._is_regular and self.size:
            start = os.pread(self._descriptor, len(header) + _FIRST_RECORD_BYTES, 0)
            is_camera_log = b"latency_ms" in start
            if not start.startswith(signature) or (not start.startswith(header) if append else is_camera_log):
                logger.warning("%s held something else, which is now in %s", self._path, self.rotate("earlier."))
            elif not append:
                self.earlier.keep()
                os.ftruncate(self._descriptor, 0)
            elif os.pread(self._descriptor, 1, self.size - 1) != b"\n":  # Cut off by a power failure.
                self.write(b"\n")
        if not self.size:
            self.write(header)

    def write(self, lines: bytes) -> None:
        size = self.size
        try:
            write_all(self._descriptor, lines)
        except OSError:
            if self._is_regular:
                os.ftruncate(self._descriptor, size)
            raise

    def rotate(self, mark: str = "") -> Path:
        """Set the file aside under the time of day, and start another."""
        aside = self._path.rename(stamped(self._path, mark))
        self.follow()
        return aside

    def follow(self) -> None:
        """Start the file again if it has been moved or deleted."""
        if not self._path.exists() or not os.path.samestat(self._path.stat(), os.fstat(self._descriptor)):
            self.close()
            self._open()
            if not self.size:
                self.write(self._header)

    def remove_rotated(self, keep: int) -> None:
        path, digit = self._path, "[0-9]"
        stamp = f"{digit * 8}T{digit * 6}.{digit * 6}Z"
        rotated = [
            each for each in path.parent.glob(f"*.{stamp}{path.suffix}") if each.name.rsplit(".", 3)[0] == path.stem
        ]
        for old in sorted(rotated, reverse=True)[keep:]:
            old.unlink()

    def close(self) -> None:
        os.close(self._descriptor)
