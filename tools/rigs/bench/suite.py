"""The benchmark's parts. Each gives one table."""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rppg_engine.engine import RunError
from rppg_engine.engine.runtime.run import Run
from rppg_engine.tools import api
from rppg_engine.tools.evaluation.peers import PEERS
from rppg_engine.tools.rigs.bench import cameras, clips, edges
from rppg_engine.tools.rigs.bench.usage import ENGINE, Usage, least, measure
from rppg_engine.tools.running.profile import node_totals

Row = dict[str, Any]
_FLOORS = [sys.executable, "-m", "rppg_engine.tools.rigs.bench.floors"]
# The peers take minutes and gigabytes, so they and the longest run are measured at one size.
MAIN_HEIGHT = 720


@dataclass
class Bench:
    graph: str
    heights: list[int]
    seconds: int
    repeats: int
    megabits: float
    video: Path | None
    peers: list[str]
    folder: Path

    @property
    def main_height(self) -> int:
        return MAIN_HEIGHT if MAIN_HEIGHT in self.heights else self.heights[0]

    def loop(self, height: int) -> Path:
        path = self.folder / f"{height}p.mp4"
        return path if path.exists() else clips.make_loop(path, height, self.megabits, self.video)

    def clip(self, height: int, seconds: float) -> Path:
        frames = max(1, round(seconds * clips.FPS))
        path = self.folder / f"{height}p-{frames}.mp4"
        return path if path.exists() else clips.repeat(self.loop(height), frames, path)

    def engine(self, clip: Path) -> list[str | Path]:
        return [*ENGINE, "run", self.graph, "-i", clip]


def _costs(usage: Usage) -> Row:
    return {"CPU s": usage.cpu_seconds, "wall s": usage.wall_seconds, "peak MB": round(usage.peak_mb)}


def files(bench: Bench) -> Iterator[Row]:
    """Whole commands on a file, start-up included"""
    for height in bench.heights:
        clip = bench.clip(height, bench.seconds)
        floors: dict[str, Any] = {
            "decoding": [*_FLOORS, "decode", clip],
            "bare loop": [*_FLOORS, "bare", clip, bench.graph],
        }
        usages = least(floors | {"engine": bench.engine(clip)}, bench.repeats)
        if usages["engine"].output != usages["bare loop"].output:
            raise RunError("the bare loop and the engine gave different records, so they did not do the same work")
        for name in bench.peers if height == bench.main_height else []:
            usages[name] = measure(PEERS[name].command([clip]))
            if isinstance(answer := json.loads(usages[name].output), str):
                raise RunError(f"{name} failed: {answer}")
        for name, usage in usages.items():
            ratios = {
                "x decoding": usage.cpu_seconds / usages["decoding"].cpu_seconds,
                "engine / this": usages["engine"].cpu_seconds / usage.cpu_seconds,
            }
            yield {"size": f"{height}p", "contender": name} | _costs(usage) | ratios


def length(bench: Bench) -> Iterator[Row]:
    """The engine at ten times the length"""
    short, long = (measure(bench.engine(bench.clip(bench.main_height, n * bench.seconds))) for n in (1, 10))
    for times, usage in ((1, short), (10, long)):
        ratios = {"x CPU": usage.cpu_seconds / short.cpu_seconds, "x memory": usage.peak_mb / short.peak_mb}
        yield {"video s": times * bench.seconds} | _costs(usage) | ratios


def start(bench: Bench) -> Iterator[Row]:
    """Start-up, from launch to exit"""
    commands: dict[str, Any] = {
        "--help": [*ENGINE, "--help"],
        "a video of one frame": bench.engine(bench.clip(bench.main_height, 0)),
    }
    for name, usage in least(commands, 2 * bench.repeats).items():
        yield {"command": name} | _costs(usage)


def nodes(bench: Bench) -> Iterator[Row]:
    """CPU per node, in microseconds per frame of video"""
    graph, per_height = api.load(bench.graph), {}
    seconds = min(bench.seconds, 60)
    for height in bench.heights:
        run = Run(graph.upstream_of(api.record_nodes(graph)), [str(bench.clip(height, seconds))])
        run.execute()
        totals = node_totals(run)
        spent = {name: each.cpu_seconds for name, each in totals.items()}
        per_height[f"{height}p"] = spent | {"(sending)": sum(each.transport_seconds for each in totals.values())}
    for name in next(iter(per_height.values())):
        yield {"node": name} | {
            size: round(1e6 * each[name] / seconds / clips.FPS) for size, each in per_height.items()
        }


def edge_costs(bench: Bench) -> Iterator[Row]:
    """CPU per message on one edge, in microseconds"""
    for name, payload in edges.payloads(bench.heights).items():
        yield {"payload": name} | {kind: round(edges.edge_microseconds(payload, kind)) for kind in ("inproc", "ipc")}


def cameras_held(bench: Bench) -> Iterator[Row]:
    """RTSP cameras; held means nine in ten readings given, and p99 latency within the bound"""
    for height in bench.heights:
        for trial in sorted(cameras.search(bench.graph, bench.loop(height), bench.folder), key=lambda t: t.cameras):
            yield {
                "size": f"{height}p",
                "cameras": trial.cameras,
                "answered": trial.answered,
                "p99 ms": trial.p99_latency_ms and round(trial.p99_latency_ms),
                "cores": trial.cores,
                "MB": round(trial.memory_mb),
                "held": "yes" if trial.held else "no",
            }


PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "files": files,
    "length": length,
    "start": start,
    "nodes": nodes,
    "edges": edge_costs,
    "cameras": cameras_held,
}
