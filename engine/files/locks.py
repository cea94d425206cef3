"""Sole use of an output, between threads, processes and machines."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from rppg_engine.engine.errors import RunError


class Lock:
    """Holds the file `path` for the sake of `output`, or raises at once. The system frees it if the process dies."""

    def __init__(self, path: Path, output: Path) -> None:
        self._path = path
        while True:
            self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb")
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                self._file.close()
                if isinstance(error, BlockingIOError):
                    raise RunError(f"{output} is being written by another run; wait, or choose another name") from None
                raise
            if is_named(self._file.fileno(), path):
                return
            self._file.close()  # Its last holder removed it just after it was opened here.

    def release(self) -> None:
        if not self._file.closed:
            with self._file, suppress(OSError):
                self._path.unlink()


def is_named(descriptor: int, path: Path) -> bool:
    """Whether `path` still leads to this open file."""
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
