"""Log lines on stderr, as text or as JSON, never with credentials."""

import json
import logging
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime

from rppg_engine.engine.errors import without_credentials

FORMAT_VARIABLE = "RPPG_ENGINE_LOG_FORMAT"
LEVEL_VARIABLE = "RPPG_ENGINE_LOG_LEVEL"


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_credentials(f"{record.levelname.lower()}: {super().format(record)}")


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": without_credentials(super().format(record)),
        }
        return json.dumps(line | {name: vars(record)[name] for name in ("source", "event") if name in vars(record)})


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each line, since a terminal readout takes it over to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            print(self.format(record) + "\n", end="", file=sys.stderr, flush=True)


def divert_prints() -> None:
    """Keep what nodes and libraries print out of a pipe of records."""
    if not sys.stdout.isatty():
        sys.stdout = sys.stderr


def configure_logging() -> None:
    """For a process that is ours. The settings are in the environment, so that workers share them."""
    handler = _StderrHandler()
    handler.setFormatter(_JsonFormatter() if os.environ.get(FORMAT_VARIABLE) == "json" else _TextFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    level = logging.getLevelNamesMapping().get(os.environ.get(LEVEL_VARIABLE, "").upper(), logging.WARNING)
    logging.getLogger("rppg_engine").setLevel(level)
