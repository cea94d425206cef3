"""Keeping what an output file held, for as long as the run that replaces it may still fail."""

import filecmp
import logging
import shutil
from datetime import UTC, datetime
from pathlib import Path

logger = logging.getLogger(__name__)


def stamped(path: Path, mark: str = "") -> Path:
    """A name beside `path` that holds the time of day."""
    return path.with_suffix(f".{mark}{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}{path.suffix}")


class EarlierContent:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._copy: Path | None = None

    def keep(self) -> None:
        """Call before emptying the file."""
        if self._path.is_file() and self._path.stat().st_size:
            self._copy = stamped(self._path, "earlier.")
            self._copy.touch(0o600)
            shutil.copyfile(self._path, self._copy)

    def settle(self, replaced_whole: bool) -> None:
        """Call once the new content is written. A run that fails just as the last one did leaves no copy."""
        copy, self._copy = self._copy, None
        if copy and (replaced_whole or filecmp.cmp(copy, self._path, shallow=False)):
            copy.unlink()
        elif copy:
            logger.warning("the run did not reach its end, so what %s held before is kept in %s", self._path, copy)
