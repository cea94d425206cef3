"""One run of a graph over its sources."""

import logging
import math
import os
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from rppg_engine.engine.files.recording import replaying, with_origins
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.message import Message, Payload, Skip, Tick
from rppg_engine.engine.node import Node, Sink
from rppg_engine.engine.runtime import heap
from rppg_engine.engine.runtime.hosts import Host, LocalHost, WorkerHost
from rppg_engine.engine.runtime.inputs import refuse_overwriting, sources_for
from rppg_engine.engine.runtime.plan import HostPlan, Lane, placements, plan_edges
from rppg_engine.engine.runtime.stage import Signals
from rppg_engine.engine.runtime.status import Failure, NodeStatistics
from rppg_engine.engine.runtime.supervision import LIVE_STALL_SECONDS, Crew, LaneCrew, breakdown, stall

logger = logging.getLogger(__name__)

WATCH_SECONDS = 0.2
STOPPING_SECONDS = 0.9
SUSPENDED_SECONDS = 1.0
# A socket's path may have 107 bytes, of which the folder's own name and the socket's take up to this many.
SOCKET_NAME_BYTES = 40


@dataclass(frozen=True)
class SourceStatistics:
    live: bool
    state: str
    """`waiting`, `opening`, `ready`, `running`, `draining` or `ended`."""
    restarts: int
    nodes: dict[str, NodeStatistics]


@dataclass(frozen=True)
class RunStatistics:
    sources: dict[str, SourceStatistics]
    sinks: dict[str, NodeStatistics]


class _Watcher(Sink):
    callback: Callable[[Message], None]

    def process(self, tick: Tick, value: Payload | Skip) -> None:
        self.callback(Message(tick, value))


class Run:
    """Runs a graph once per input: live sources side by side, and files one after another so their order is fixed.

    `inputs` is a list, or a mapping from names to inputs. With none, the graph's `sources` serve, or else its source
    node as it stands. `first_time` is the media time to start from, for a run that carries on an earlier one.
    """

    def __init__(self, graph: Graph, inputs: Sequence[str] | Mapping[str, str] = (), first_time: float = 0.0) -> None:
        inputs = inputs or graph.sources
        graph = with_origins(replaying(graph, inputs))
        self.sources = sources_for(graph, inputs)
        self.graph = graph.copy()
        self.graph.steps[graph.source.name] = replace(graph.source, node=next(iter(self.sources.values())))
        self.graph.check()
        refuse_overwriting(graph, self.sources)
        self._first_time = first_time
        self._lanes: list[LaneCrew] = []
        self._sinks: list[Crew] = []
        self._changed = threading.Event()
        self._stop_by: float | None = None
        self._sinks_started = False
        self._looked = self._resumed = 0.0
        self.on_pass: Callable[[bool], None] = lambda _running: None
        """Called on each pass of the supervisor, with whether the graph is up. For a service manager's watchdog."""

    def watch(self, node: str, callback: Callable[[Message], None]) -> None:
        """Before the run starts: have a thread of this process call `callback` with each message of `node`."""
        self.graph.add(f"watch-{len(self.graph.steps)}", _Watcher(callback=callback), value=node)
        self.graph.check()

    def stop(self) -> None:
        """End the streams early and let the sinks finish. Safe in a signal handler and from any thread."""
        self._stop_by = self._stop_by or time.monotonic() + STOPPING_SECONDS

    @property
    def stopped(self) -> bool:
        return self._stop_by is not None

    def statistics(self) -> RunStatistics:
        """Totals so far, restarts included. Safe from any thread."""
        return RunStatistics(
            {
                crew.name: SourceStatistics(crew.lane.live, crew.state, crew.restarts, crew.statistics())
                for crew in self._lanes
            },
            {name: each for crew in self._sinks for name, each in crew.statistics().items()},
        )

    def execute(self) -> None:
        """Run to the end. A source that fails does not stop the others; its error is raised once they have ended."""
        spread = any(step.process for step in self.graph.steps.values())
        self._sockets = _socket_folder() if spread else uuid.uuid4().hex
        lanes = [
            Lane(index, 0, name, source.live, self.graph.max_latency, first_time=self._first_time)
            for index, (name, source) in enumerate(self.sources.items())
        ]
        self._lanes = [LaneCrew(lane, self.graph.stall_timeout, self._launch) for lane in lanes]
        self._sinks = [
            Crew(f"the sink {names[0]!r}", partial(self._launch_sinks, label, names))
            for label, names in placements(self.graph, sinks=True).items()
        ]
        try:
            self._supervise()
        finally:
            try:
                self._shut_down()
            finally:
                if spread:
                    shutil.rmtree(self._sockets, ignore_errors=True)
        failures = {crew.failure.message: crew.failure for crew in self._lanes if crew.failure}
        if failures:
            worst = max(failure.exit_status for failure in failures.values())
            raise Failure("\n".join(failures), "refused", worst).error()

    def _launch(self, lane: Lane) -> list[Host]:
        patterns = self._patterns() | {self.graph.source.name: self.sources[lane.name]}
        edges = plan_edges(self.graph, lane.live)
        hosts: list[Host] = []
        try:
            for label, names in placements(self.graph, sinks=False).items():
                hosts.append(self._host(label, HostPlan(names, edges, lane, self._sockets), patterns))
        except BaseException:
            for host in hosts:
                host.close(time.monotonic())
            raise
        return hosts

    def _launch_sinks(self, label: str | None, names: tuple[str, ...]) -> list[Host]:
        edges = plan_edges(self.graph, live=True)  # A sink's edges are the same for every kind of lane.
        return [self._host(label, HostPlan(names, edges, None, self._sockets), self._patterns())]

    def _patterns(self) -> dict[str, Node]:
        return {name: step.node for name, step in self.graph.steps.items()}

    def _host(self, label: str | None, plan: HostPlan, patterns: Mapping[str, Node]) -> Host:
        if label is None:
            return LocalHost(plan, patterns, Signals(self._changed.set))
        return WorkerHost(plan, self.graph, patterns, self._changed.set)

    def _supervise(self) -> None:
        trimmed = time.monotonic()
        while any(crew.state != "ended" for crew in self._lanes):
            self._changed.clear()
            before = [crew.state for crew in self._lanes]
            if self._stop_by and time.monotonic() > self._stop_by:
                return
            for crew in self._lanes:
                self._advance(crew)
            if time.monotonic() - trimmed > heap.TRIM_SECONDS:
                heap.trim()
                trimmed = time.monotonic()
            self.on_pass(any(crew.state == "running" for crew in self._lanes))
            if before == [crew.state for crew in self._lanes]:
                self._changed.wait(0.02 if self._stop_by else WATCH_SECONDS)

    def _advance(self, crew: LaneCrew) -> None:
        if crew.state == "ended":
            return
        crew.watch(may_restart=not self._stop_by, may_stall=self._settled())
        if self._stop_by and crew.state in ("waiting", "opening", "ready"):
            crew.end()
        elif crew.state == "waiting" and self._may_start(crew):
            crew.start()
        elif crew.state == "ready" and self._sinks_ready():
            crew.go()
        elif crew.state == "running":
            self._sinks_ready()
            if self._stop_by:
                crew.tell("stop")
        elif crew.state == "draining" and (self._sinks_have_ended(crew.lane) or crew.has_waited_for_sinks()):
            crew.end()
        # With a camera still running, the run's own error may never come.
        if crew.failure and not crew.hosts and any(each.lane.live and each.state != "ended" for each in self._lanes):
            logger.error("%s", crew.failure.message, extra={"event": "source_failed", "source": crew.name})

    def _settled(self) -> bool:
        """False just after this process was suspended, as by Ctrl-Z, when every node looks as if it had hung."""
        now = time.monotonic()
        if now - self._looked > SUSPENDED_SECONDS:
            self._resumed = now
        self._looked = now
        return now - self._resumed > SUSPENDED_SECONDS

    def _may_start(self, crew: LaneCrew) -> bool:
        if crew.lane.live:
            return time.monotonic() >= crew.start_at
        return all(each.lane.live or each.state == "ended" for each in self._lanes[: crew.lane.index])

    def _sinks_ready(self) -> bool:
        """Sinks open only once a source has, so that a wrong input costs no earlier output."""
        if not self._sinks_started:
            self._sinks_started = True
            for crew in self._sinks:
                crew.start()
        live = all(source.live for source in self.sources.values())
        for crew in self._sinks:
            statuses = crew.statuses()
            # A file waits for a slow sink, such as a pager. A thread is left to recover, since it cannot be killed.
            killable = live and self._settled() and isinstance(crew.hosts[0], WorkerHost)
            hung = stall(statuses, self.graph.stall_timeout or LIVE_STALL_SECONDS) if killable else None
            if failure := breakdown(statuses) or hung:
                if failure.kind != "lost" or not live:
                    raise failure.error()
                crew.log_restart(failure)
                crew.close()
                crew.start()
        return all(status.state == "ready" for crew in self._sinks for status in crew.statuses())

    def _sinks_have_ended(self, lane: Lane) -> bool:
        ready = self._sinks_ready()
        return ready and all(lane.identity in each.lanes_ended for crew in self._sinks for each in crew.statuses())

    def _shut_down(self) -> None:
        in_order = not self._stop_by and all(crew.state == "ended" for crew in self._lanes)
        for crew in self._lanes:
            crew.tell("abort")
        for sinks in self._sinks:
            sinks.tell("stop")
        for crew in self._lanes:
            crew.end()
        patience = 0.3 if not in_order else LIVE_STALL_SECONDS if any(c.lane.live for c in self._lanes) else math.inf
        deadline = time.monotonic() + patience
        try:
            while any(status.state != "done" for crew in self._sinks for status in crew.statuses()):
                if time.monotonic() > min(deadline, (self._stop_by or math.inf) + 0.3):
                    break
                self._changed.wait(0.02)
                self._changed.clear()
            failure = breakdown([status for crew in self._sinks for status in crew.statuses()])
        finally:
            for sinks in self._sinks:
                sinks.close()
        if failure:
            raise failure.error()


def _socket_folder() -> str:
    """A folder that only this user can enter."""
    fits = len(os.fsencode(tempfile.gettempdir())) + SOCKET_NAME_BYTES <= 107
    return tempfile.mkdtemp(prefix="rppg-", dir=None if fits else "/tmp")
