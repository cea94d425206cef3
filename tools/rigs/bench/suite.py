"""The benchmark's parts. Each gives one table."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rppg_engine.engine import RunError
from rppg_engine.engine.context import ONE_THREAD, usable_cores
from rppg_engine.engine.runtime.run import Run
from rppg_engine.tools import api
from rppg_engine.tools.evaluation.peers import PEERS
from rppg_engine.tools.rigs.bench import calls, cameras, clips, edges
from rppg_engine.tools.rigs.bench.usage import ENGINE, Usage, least, measure
from rppg_engine.tools.rigs.soak.servers import free_port
from rppg_engine.tools.running.profile import node_totals

Row = dict[str, Any]
# A program of the user's lacks the thread settings that this command has given itself.
_USERS_THREADS = ["/usr/bin/env", *(f"-u{name}" for name in ONE_THREAD)]
_FLOORS = [sys.executable, "-m", "rppg_engine.tools.rigs.bench.floors"]
# The peers take minutes and gigabytes, so they and the longest run are measured at one size.
MAIN_HEIGHT = 720
CAMERA_SECONDS = 40


@dataclass
class Bench:
    graph: str
    settings: dict[str, str]
    heights: list[int]
    seconds: int
    repeats: int
    megabits: float
    faces: dict[str, Path | None]
    """The video of a `still` face, or None to render one, and perhaps of a `talking` one."""
    cameras: list[int]
    peers: list[str]
    clips: Path
    """Holds the videos, which a later benchmark may use again."""
    scratch: Path

    @property
    def main_height(self) -> int:
        return MAIN_HEIGHT if MAIN_HEIGHT in self.heights else self.heights[0]

    @property
    def options(self) -> list[str]:
        return [f"--set={key}={value}" for key, value in self.settings.items()]

    def loop(self, height: int, face: str = "still") -> Path:
        video = self.faces[face]
        path = self.clips / f"{face}-{video.stem if video else 'rendered'}-{height}p-{self.megabits:g}M.mp4"
        if not path.exists():
            clips.make_loop(self.scratch / path.name, height, self.megabits, video, face == "talking")
            shutil.move(self.scratch / path.name, path)
        return path

    def clip(self, height: int, seconds: float, face: str = "still") -> Path:
        frames = max(1, round(seconds * clips.FPS))
        path = self.scratch / f"{face}-{height}p-{frames}.mp4"
        return path if path.exists() else clips.repeat(self.loop(height, face), frames, path)

    def engine(self, *videos: Path) -> list[str | Path]:
        return [*ENGINE, "run", self.graph, *(part for each in videos for part in ("-i", each)), *self.options]


def _costs(usage: Usage) -> Row:
    return {"CPU s": usage.cpu_seconds, "wall s": usage.wall_seconds, "peak MB": round(usage.peak_mb)}


def _ratios(usage: Usage, base: Usage, name: str) -> Row:
    return {
        f"CPU / {name}": usage.cpu_seconds / base.cpu_seconds,
        f"wall / {name}": usage.wall_seconds / base.wall_seconds,
    }


def files(bench: Bench) -> Iterator[Row]:
    """Whole commands on a file, start-up included"""
    moving = [(bench.main_height, face) for face in bench.faces if face != "still"]
    for height, face in [*((height, "still") for height in bench.heights), *moving]:
        clip = bench.clip(height, bench.seconds, face)
        commands: dict[str, Any] = {"decoding": [*_FLOORS, "decode", clip], "engine": bench.engine(clip)}
        if is_main := (height, face) == (bench.main_height, "still"):
            commands["bare loop"] = [*_FLOORS, "bare", clip, bench.graph, *bench.options]
        usages = least(commands, bench.repeats)
        if is_main and usages["engine"].output != usages["bare loop"].output:
            raise RunError("the bare loop and the engine gave different records, so they did not do the same work")
        for name in bench.peers if is_main else []:
            usages[name] = measure(PEERS[name].command([clip]))
            if isinstance(answer := json.loads(usages[name].output), str):
                raise RunError(f"{name} failed: {answer}")
        for name, usage in usages.items():
            row = {"size": f"{height}p", "face": face, "contender": name}
            yield row | _costs(usage) | _ratios(usage, usages["decoding"], "decoding")


def interfaces(bench: Bench) -> Iterator[Row]:
    """The same work through each interface, per file. Several files are as many as there are cores"""
    for seconds in dict.fromkeys((min(clips.LOOP_SECONDS, bench.seconds), bench.seconds)):
        clip = bench.clip(bench.main_height, seconds)
        several = [clip.with_stem(f"{clip.stem}-{index}") for index in range(max(2, usable_cores()))]
        for each in several:
            each.hardlink_to(clip)
        commands: dict[str, Any] = {
            "run": bench.engine(clip),
            "run --serve --preview": [*bench.engine(clip), "--serve", str(free_port()), "--preview"],
            "api.records": [*_USERS_THREADS, *_FLOORS, "api", clip, bench.graph, *bench.options],
            "several, one output": bench.engine(*several),
            "several, a folder": [*bench.engine(*several), "-o", f"{bench.scratch}/results-{seconds}/"],
        }
        usages = {name: measure(command) for name, command in commands.items()}
        for name, usage in usages.items():
            count = len(several) if name.startswith("several") else 1
            usage = replace(usage, cpu_seconds=usage.cpu_seconds / count, wall_seconds=usage.wall_seconds / count)
            yield {"video s": seconds, "interface": name} | _costs(usage) | _ratios(usage, usages["run"], "run")


def array_calls(bench: Bench) -> Iterator[Row]:
    """NumPy calls and milliseconds of the nodes behind the window, one window at a time and in batches"""
    graph, clip = api.load(bench.graph, bench.settings), bench.clip(bench.main_height, bench.seconds)
    rows = list(calls.costs(graph, clip))
    _, singles, batches = zip(*rows, strict=True)
    rows.append(("(all)", calls.total(singles), calls.total(batches)))
    for name, single, batched in rows:
        yield {
            "node": name,
            "calls, single": single.calls,
            "calls, batched": batched.calls,
            "batched / single": batched.calls / (single.calls or 1),
            "ms, single": round(1000 * single.seconds),
            "ms, batched": round(1000 * batched.seconds),
        }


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
    graph, per_height = api.load(bench.graph, bench.settings), {}
    seconds = min(bench.seconds, 60)
    for height in bench.heights:
        run = Run(graph.upstream_of(api.record_nodes(graph)), [str(bench.clip(height, seconds))], cores=1)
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


def cameras_served(bench: Bench) -> Iterator[Row]:
    """RTSP cameras, with their server and publishers on the same cores"""
    most = 0.0
    loop, seconds = bench.loop(bench.main_height), min(bench.seconds, CAMERA_SECONDS)
    for trial in cameras.trials(bench.graph, bench.options, loop, bench.cameras, seconds):
        yield {
            "cameras": trial.cameras,
            "readings / s": trial.readings,
            "of the most with fewer": trial.readings / most if most else "",
            "overloaded / s": trial.overloaded,
            "p99 ms": trial.p99_latency_ms,
            "cores": trial.cores,
            "processes": trial.processes,
            "MB": round(trial.memory_mb),
        }
        most = max(most, trial.readings)


PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "files": files,
    "interfaces": interfaces,
    "calls": array_calls,
    "length": length,
    "start": start,
    "nodes": nodes,
    "edges": edge_costs,
    "cameras": cameras_served,
}
