"""One run of a graph over its sources."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from rppg_engine.engine.context import Clock, usable_cores
from rppg_engine.engine.errors import RunError
from rppg_engine.engine.files.recording import replaying, with_origins
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.message import Message, Payload, Skip, Tick
from rppg_engine.engine.node import Sink
from rppg_engine.engine.runtime.inputs import refuse_overwriting, sources_for
from rppg_engine.engine.runtime.launcher import Launcher
from rppg_engine.engine.runtime.memory import MemoryTrimmer
from rppg_engine.engine.runtime.overload import Overload
from rppg_engine.engine.runtime.plan import Lane, placements
from rppg_engine.engine.runtime.status import Failure, NodeStatistics
from rppg_engine.engine.runtime.supervision import LIVE_STALL_SECONDS, SupervisedLane, SupervisedSinks

logger = logging.getLogger(__name__)

WATCH_SECONDS = 0.2
STOPPING_SECONDS = 0.9
STUCK_SINK_SECONDS = 1.5
SUSPENDED_SECONDS = 1.0
# Files that a worker may have finished while a long one before them is still running.
FILES_AHEAD = 4


@dataclass(frozen=True)
class SourceStatistics:
    live: bool
    state: str
    """`waiting`, `opening`, `ready`, `running`, `draining` or `ended`."""
    restarts: int
    nodes: dict[str, NodeStatistics]
    failure: str | None = None
    """Why it ended, if it failed."""


@dataclass(frozen=True)
class RunStatistics:
    sources: dict[str, SourceStatistics]
    sinks: dict[str, NodeStatistics]


class _Watcher(Sink):
    callback: Callable[[Message], None]
    every: float

    def sampling_period(self) -> float:
        return self.every

    def process(self, tick: Tick, value: Payload | Skip) -> None:
        self.callback(Message(tick, value))


class Run:
    """Runs a graph once per input. The sinks get live sources side by side, and files one after another.

    `inputs` is a list, or a mapping from names to inputs. With none, the graph's `sources` serve, or else its source
    node as it stands. `first_time` is the media time to start from, for a run that carries on an earlier one.
    `cores` is how many the run may use; by default all.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[str] | Mapping[str, str] = (),
        first_time: float = 0.0,
        *,
        cores: int | None = None,
        clock: Clock = time.monotonic,
    ) -> None:
        inputs = inputs or graph.sources
        graph = with_origins(replaying(graph, inputs))
        self.sources = sources_for(graph, inputs)
        self.graph = graph.copy()
        self.graph.steps[graph.source.name] = replace(graph.source, node=next(iter(self.sources.values())))
        self.graph.check()
        refuse_overwriting(graph, self.sources)
        self._first_time, self._cores, self._clock = first_time, cores or usable_cores(), clock
        self._lanes: list[SupervisedLane] = []
        self._sinks: SupervisedSinks | None = None
        self._changed = threading.Event()
        self._stop_by: float | None = None
        self.on_pass: Callable[[bool], None] = lambda _running: None
        """Called on each pass of the supervisor, with whether the graph is up. For a service manager's watchdog."""

    def watch(self, node: str, callback: Callable[[Message], None], every: float = 0.0) -> None:
        """Before the run starts: have a thread call `callback` with each message of `node`, or one `every` seconds."""
        self.graph.add(f"watch-{len(self.graph.steps)}", _Watcher(callback=callback, every=every), value=node)
        self.graph.check()

    def stop(self) -> None:
        """End the streams early and let the sinks finish. Safe in a signal handler and from any thread."""
        # A node that writes a file closes it only when all that is held ahead of it has come through.
        writes = any(any(step.node.writes()) for step in self.graph.steps.values() if not isinstance(step.node, Sink))
        self._stop_by = self._stop_by or self._clock() + (LIVE_STALL_SECONDS if writes else STOPPING_SECONDS)

    @property
    def stopped(self) -> bool:
        return self._stop_by is not None

    def statistics(self) -> RunStatistics:
        """Totals so far, restarts included. Safe from any thread."""
        return RunStatistics(
            {
                each.name: SourceStatistics(
                    each.lane.live,
                    each.state,
                    each.restarts,
                    each.statistics(),
                    each.failure.message if each.failure else None,
                )
                for each in self._lanes
            },
            self._sinks.statistics() if self._sinks else {},
        )

    def execute(self) -> None:
        """Run to the end. A source that fails does not stop the others; its error is raised once they have ended."""
        with closing(Launcher(self.graph, self.sources, self._cores, self._clock, self._changed.set)) as launcher:
            self._lanes = [
                SupervisedLane(lane, launcher, self.graph.stall_timeout) for lane in self._plan(launcher.shared_workers)
            ]
            self._sinks = sinks = SupervisedSinks(placements(self.graph, sinks=True), launcher)
            try:
                self._supervise(launcher, sinks)
            finally:
                self._shut_down(sinks)
        failures = {each.failure.message: each.failure for each in self._lanes if each.failure}
        if failures:
            worst = max(failure.exit_status for failure in failures.values())
            # Status 2 tells a service manager not to restart, which has to hold for every camera.
            if any(each.lane.live and (not each.failure or each.failure.exit_status < worst) for each in self._lanes):
                worst = min(worst, RunError.exit_status)
            raise Failure("\n".join(failures), "refused", worst).error()

    def _plan(self, workers: int) -> list[Lane]:
        """Cameras are dealt out to the workers. A file goes to whichever is free when it starts."""
        cameras = [name for name, source in self.sources.items() if source.live]
        dealt = {name: index % workers for index, name in enumerate(cameras)} if workers else {}
        cores = max(1, self._cores // (len(cameras) or workers or 1))
        return [
            Lane(index, 0, name, source.live, self.graph.max_latency, cores, dealt.get(name), 0, self._first_time)
            for index, (name, source) in enumerate(self.sources.items())
        ]

    def _supervise(self, launcher: Launcher, sinks: SupervisedSinks) -> None:
        policies: dict[int | None, Overload] = defaultdict(lambda: Overload(self.graph.max_latency))
        only_live = all(source.live for source in self.sources.values())
        live_stall_seconds = self.graph.stall_timeout or LIVE_STALL_SECONDS
        trimmer, looked, resumed = MemoryTrimmer(), -math.inf, -math.inf
        while lanes := [each for each in self._lanes if each.state != "ended"]:
            self._changed.clear()
            now, before = self._clock(), [each.state for each in lanes]
            if self._stop_by and now > self._stop_by:
                return
            # Just after this process was suspended, as by Ctrl-Z, every node looks as if it had hung.
            resumed, looked = now if now - looked > SUSPENDED_SECONDS else resumed, now
            may_stall = now - resumed > SUSPENDED_SECONDS
            cameras, files = ([each for each in lanes if each.lane.live == live] for live in (True, False))
            self._start(now, cameras, files, launcher.shared_workers)
            # Sinks open only once a source has, so that a wrong input costs no earlier output.
            if any(each.state == "ready" for each in lanes) and not self._stop_by:
                sinks.start()
            sinks.watch(may_restart=only_live, stall_seconds=live_stall_seconds if may_stall else math.inf)
            for each in lanes:
                each.watch(now, may_restart=not self._stop_by, may_stall=may_stall)
                self._advance(now, each, sinks)
            for worker in {each.lane.worker for each in cameras}:
                rivals = [each for each in cameras if each.lane.worker == worker]
                shares = policies[worker].decide(now, {each.lane.index: each.load for each in rivals})
                for each in rivals:
                    each.grant(shares[each.lane.index])
            launcher.end_hung_processes(live_stall_seconds)
            trimmer.tick(now)
            self.on_pass(any(each.state == "running" for each in lanes))
            if before == [each.state for each in lanes]:
                self._changed.wait(0.02 if self._stop_by else WATCH_SECONDS)

    def _start(self, now: float, cameras: list[SupervisedLane], files: list[SupervisedLane], workers: int) -> None:
        if self._stop_by:
            return
        for each in cameras:
            if each.state == "waiting" and now >= each.start_at:
                each.start()
        # Beside cameras, files take one worker.
        places: list[int | None] = list(range(min(workers, 1) if cameras else workers)) or [None]
        taken = {each.lane.worker for each in files if each.state not in ("waiting", "draining")}
        waiting = [each for each in files[: FILES_AHEAD * workers or 1] if each.state == "waiting"]
        for each, worker in zip(waiting, (place for place in places if place not in taken), strict=False):
            each.lane = replace(each.lane, worker=worker)
            each.start()
        for each in cameras + files[:1]:
            each.deliver()

    def _advance(self, now: float, each: SupervisedLane, sinks: SupervisedSinks) -> None:
        if self._stop_by and (each.state in ("waiting", "opening", "ready") or not each.delivers):
            each.end()
        elif each.state == "ready" and sinks.started and sinks.are("ready"):
            each.go(now)
        elif each.state == "running" and self._stop_by:
            each.tell("stop")
        elif each.state == "draining" and (sinks.have_seen_end_of(each.lane) or each.has_waited_for_sinks(now)):
            each.end()
        # With a camera still running, the run's own error may never come.
        if each.failure and not each.hosts and any(other.lane.live and other.state != "ended" for other in self._lanes):
            logger.error("%s", each.failure.message, extra={"event": "source_failed", "source": each.name})

    def _shut_down(self, sinks: SupervisedSinks) -> None:
        in_order = not self._stop_by and all(each.state == "ended" for each in self._lanes)
        for each in self._lanes:
            each.tell("abort")
        sinks.stop()
        for each in self._lanes:
            each.end()
        patient, began = in_order and not any(each.lane.live for each in self._lanes), self._clock()
        with closing(sinks):
            while not sinks.are("done"):
                # A sink that is merely slow gets to finish its file. One that is stuck would only hold up the exit.
                hurried = self._stop_by or not in_order
                if hurried and sinks.are_stuck(STUCK_SINK_SECONDS):
                    break
                if (hurried or not patient) and self._clock() > max(began, self._stop_by or 0) + LIVE_STALL_SECONDS:
                    break
                self._changed.wait(0.02)
                self._changed.clear()
            for place in sinks.unfinished():
                logger.warning("%s did not finish in time, so its output may lack its end", place)
