"""How many RTSP cameras a graph holds. The server and the publishers run on the same cores."""

import json
import math
import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from rppg_engine.engine import RunError
from rppg_engine.engine.logs import LEVEL_VARIABLE
from rppg_engine.tools import api
from rppg_engine.tools.rigs.bench.usage import ENGINE
from rppg_engine.tools.rigs.soak import publisher
from rppg_engine.tools.rigs.soak.servers import Child, MediaServer

PUBLISHERS = 4
SETTLING_SECONDS = 18


@dataclass(frozen=True)
class Trial:
    cameras: int
    readings: float
    """Records with a rate, per second."""
    overloaded: float
    """Records that say so, per second."""
    p99_latency_ms: float
    """Of all records."""
    cores: float
    processes: int
    memory_mb: float
    """Of all processes, with the pages that they share counted once."""


def trials(graph: str, settings: list[str], loop: Path, counts: Sequence[int], seconds: int) -> Iterator[Trial]:
    """A run with each count of cameras, measured for `seconds` once its windows are full."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rppg-cameras-")))
        server = cleanup.enter_context(MediaServer(folder))
        urls = [server.url(f"camera{index}") for index in range(PUBLISHERS)]
        for url in urls:
            cleanup.enter_context(Child(publisher.command(loop, url), folder / "publishers.log"))
            time.sleep(0.55)  # Real cameras do not send their keyframes in step.
        for count in counts:
            # Neighbours go to different workers, so each worker gets every publisher.
            sources = {f"camera{index}": urls[(index + index // PUBLISHERS) % PUBLISHERS] for index in range(count)}
            file, records = folder / "cameras.yaml", folder / f"{count}.jsonl"
            file.write_text(json.dumps({"include": str(api.find_graph(graph).resolve()), "sources": sources}))
            records.unlink(missing_ok=True)
            yield _trial([*ENGINE, "run", file, "-o", records, *settings], records, count, seconds)


def _trial(command: list[str | Path], records: Path, count: int, seconds: int) -> Trial:
    with psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {LEVEL_VARIABLE: "error"}) as engine:
        try:
            while engine.poll() is None and not (records.exists() and records.stat().st_size):
                time.sleep(0.1)
            time.sleep(SETTLING_SECONDS)
            if engine.poll() is not None:
                raise RunError(f"the engine exited with {count} cameras")
            processes = [engine, *engine.children(recursive=True)]
            skipped, spent = len(records.read_bytes().splitlines()), _cpu_seconds(processes)
            time.sleep(seconds)
            cores = (_cpu_seconds(processes) - spent) / seconds
            rows = [json.loads(line) for line in records.read_bytes().split(b"\n")[skipped:-1]]
            memory = [each.memory_full_info() for each in processes]
        finally:
            engine.terminate()
    statuses = Counter(row["status"] for row in rows)
    p99 = float(np.percentile([row["latency_ms"] for row in rows] or [math.inf], 99, method="higher"))
    megabytes = sum(getattr(each, "pss", each.rss) for each in memory) / 1e6
    rates = statuses["ok"] / seconds, statuses["overloaded"] / seconds
    return Trial(count, *rates, p99, cores, len(processes), megabytes)


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes)
