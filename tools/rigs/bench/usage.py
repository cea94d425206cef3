"""What a command costs, over all its processes."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rppg_engine.engine import RunError

ENGINE = [sys.executable, "-m", "rppg_engine.tools"]

# Linux carries a process's peak memory over into a child that it starts, so a small process stands between.
_STARTER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    wall_seconds: float
    peak_mb: float
    """Of the largest process."""
    output: bytes = field(repr=False)


def measure(command: Sequence[str | Path]) -> Usage:
    with tempfile.NamedTemporaryFile("r") as report:
        result = subprocess.run([sys.executable, "-S", "-c", _STARTER, report.name, *command], capture_output=True)
        if result.returncode:
            cause = result.stderr.decode(errors="replace").strip()[-500:]
            raise RunError(f"{' '.join(map(str, command))} failed: {cause}")
        cpu_seconds, wall_seconds, kibibytes = map(float, report.read().split())
    return Usage(cpu_seconds, wall_seconds, kibibytes * 1024 / 1e6, result.stdout)


def least(commands: dict[str, Sequence[str | Path]], repeats: int) -> dict[str, Usage]:
    """Each command's cheapest run. They take turns, so that a busy spell hits them alike."""
    runs = [{name: measure(command) for name, command in commands.items()} for _ in range(repeats)]
    return {name: min((run[name] for run in runs), key=lambda usage: usage.cpu_seconds) for name in commands}
