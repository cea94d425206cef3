"""How many RTSP cameras a graph holds. The server and the publishers run on the same cores."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from rppg_engine.engine import RunError
from rppg_engine.engine.graph import limits
from rppg_engine.tools import api
from rppg_engine.tools.rigs.bench.usage import ENGINE
from rppg_engine.tools.rigs.soak import publisher
from rppg_engine.tools.rigs.soak.servers import Child, MediaServer

PUBLISHERS = 4
SETTLING_SECONDS = 16
MEASURED_SECONDS = 15
FIRST_TRY = 8


@dataclass(frozen=True)
class Trial:
    cameras: int
    answered: float
    """The share of the expected records, one a camera and second, that are `ok`."""
    p99_latency_ms: float | None
    cores: float
    memory_mb: float
    held: bool


def search(graph: str, loop: Path, folder: Path) -> Iterator[Trial]:
    """Trials that close in on the largest number that holds."""
    with ExitStack() as cleanup:
        server = cleanup.enter_context(MediaServer(folder))
        urls = [server.url(f"camera{index}") for index in range(PUBLISHERS)]
        for url in urls:
            cleanup.enter_context(Child(publisher.command(loop, url), folder / "publishers.log"))
            time.sleep(0.55)  # Real cameras do not send their keyframes in step.
        held, failed, count = 0, limits.SOURCES + 1, FIRST_TRY
        while held + 1 < failed:
            trial = _trial(graph, {f"camera{index}": urls[index % PUBLISHERS] for index in range(count)}, folder)
            yield trial
            held, failed = (count, failed) if trial.held else (held, count)
            count = (held + failed) // 2


def _trial(graph: str, sources: dict[str, str], folder: Path) -> Trial:
    file, records = folder / "cameras.yaml", folder / "records.jsonl"
    file.write_text(json.dumps({"include": str(api.find_graph(graph).resolve()), "sources": sources}))
    records.unlink(missing_ok=True)
    with psutil.Popen([*ENGINE, "run", file, "-o", records], stdout=subprocess.DEVNULL) as engine:
        try:
            while engine.poll() is None and not (records.exists() and records.stat().st_size):
                time.sleep(0.1)
            time.sleep(SETTLING_SECONDS)
            if engine.poll() is not None:
                raise RunError(f"the engine exited with {len(sources)} cameras")
            skipped = len(records.read_bytes().splitlines())
            engine.cpu_percent()
            time.sleep(MEASURED_SECONDS)
            cores, memory_mb = engine.cpu_percent() / 100, engine.memory_info().rss / 1e6
            rows = [json.loads(line) for line in records.read_bytes().split(b"\n")[skipped:-1]]
        finally:
            engine.kill()
    answered = min(1.0, sum(row["status"] == "ok" for row in rows) / (len(sources) * MEASURED_SECONDS))
    p99 = float(np.percentile([row["latency_ms"] for row in rows], 99)) if rows else None
    held = answered >= 0.9 and p99 is not None and p99 <= 1000 * api.load(graph).max_latency
    return Trial(len(sources), answered, p99, cores, memory_mb, held)
