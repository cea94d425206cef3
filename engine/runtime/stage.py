"""A stage is a thread that runs nodes: a source, a lane's other nodes in one process, or a sink."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Literal

import zmq

from rppg_engine.engine.message import End, Message, Tick
from rppg_engine.engine.runtime.bookmark import Bookmark
from rppg_engine.engine.runtime.plan import HostPlan
from rppg_engine.engine.runtime.status import Failure, NodeStatistics, StageStatus, place_of
from rppg_engine.engine.transport.edges import FarInlet, Inlet, NearOutlet, Outlet

POLL_MS = 50
# Linux often switches threads when one reads its CPU clock, and that thread then sleeps on the interpreter's lock.
LIVE_CALLS_PER_TIMING = 13


@dataclass
class Signals:
    """From the supervisor to the stages of one host, and back."""

    changed: Callable[[], None]
    bookmark: Bookmark | None = None
    go: threading.Event = field(default_factory=threading.Event)
    stop: threading.Event = field(default_factory=threading.Event)
    """A source ends its stream early. A sink finishes."""
    abort: threading.Event = field(default_factory=threading.Event)
    """Leave at once. Until then, sockets stay open for what is still on its way."""


class Task:
    """A node with its edges and its accounts."""

    def __init__(self, name: str, counters: Counter[str], on_period: bool = False) -> None:
        self.name, self.counters, self.on_period = name, counters, on_period
        self.inlets: dict[str, Inlet] = {}
        self.outlets: list[Outlet] = []
        self.near: NearOutlet | None = None
        self.calls = 0
        self.cpu_seconds = self.transport_seconds = 0.0

    def clock(self, live: bool) -> Callable[[], float]:
        """CPU seconds, for timing the next call. On a live stream, one timed frame stands for several."""
        if not live or self.on_period:
            return time.thread_time
        if self.calls % LIVE_CALLS_PER_TIMING == LIVE_CALLS_PER_TIMING // 2:
            return lambda: LIVE_CALLS_PER_TIMING * time.thread_time()
        return lambda: 0.0

    def has_room(self) -> bool:
        if self.near and not self.near.has_room():
            return False
        return not self.outlets or all(outlet.lossy or outlet.has_room() for outlet in self.outlets)

    def lateness_behind(self) -> float:
        far = [outlet.lateness for outlet in self.outlets if not outlet.lossy]
        return max([0.0, *far, *(inlet.lateness for inlet in (self.near.inlets if self.near else ()))])

    def send(self, message: Message) -> None:
        if self.near:
            self.near.send(message)
        for outlet in self.outlets:
            if outlet.lossy and not isinstance(message.body, End) and not outlet.has_room():
                self.counters[f"shed_sink_{outlet.edge.consumer}"] += 1
            else:
                outlet.send(message)

    def statistics(self) -> NodeStatistics:
        return NodeStatistics(self.calls, self.cpu_seconds, self.transport_seconds, dict(self.counters))


class Stage:
    def __init__(self, plan: HostPlan, signals: Signals, tasks: list[Task]) -> None:
        self.plan, self.signals, self.tasks = plan, signals, tasks
        self.thread = threading.Thread(target=self._live, name=f"rppg-{tasks[0].name}", daemon=True)
        self._state: Literal["opening", "ready", "done"] = "opening"
        self._failure: Failure | None = None
        self._ended_in_order = False
        self._task = tasks[0]
        self._tick: Tick | None = None
        self._busy_since: float | None = None
        self._lanes_ended: tuple[str, ...] = ()
        self._ends: dict[Any, FarInlet | Outlet] = {}
        self._poller = zmq.Poller()

    def status(self) -> StageStatus:
        state, since, tick = self._state, self._busy_since, self._tick or Tick()
        return StageStatus(
            state=state,
            place=self._place(),
            nodes={task.name: task.statistics() for task in self.tasks},
            busy_seconds=0.0 if since is None else time.monotonic() - since,
            failure=self._failure,
            ended_in_order=self._ended_in_order,
            epoch=tick.epoch,
            time=tick.time,
            finite=tick.duration is not None,
            lanes_ended=self._lanes_ended,
        )

    def _open(self, cleanup: ExitStack) -> None:
        raise NotImplementedError

    def _run(self) -> None:
        raise NotImplementedError

    def _place(self) -> str:
        return place_of(self._task.name, self._tick, self._task.on_period)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or Failure.from_error(error, self._place())

    def _live(self) -> None:
        with ExitStack() as sockets:
            try:
                with ExitStack() as nodes:
                    self._connect(sockets)
                    self._open(nodes)
                    self._enter("ready")
                    self._run()
            except BaseException as error:
                self._ended_in_order = False
                self._fail(error)
            self._busy_since = None
            self._enter("done")
            self.signals.abort.wait()

    def _enter(self, state: Literal["ready", "done"]) -> None:
        self._state = state
        self.signals.changed()

    def _connect(self, cleanup: ExitStack) -> None:
        tasks, lane = {task.name: task for task in self.tasks}, self.plan.lane
        for edge in self.plan.edges:
            address = self.plan.address(edge)
            if edge.producer in tasks and lane and edge.same_thread:
                producer = tasks[edge.producer]
                if not producer.near:
                    producer.near = NearOutlet(address, lane.identity.encode())
                    cleanup.callback(producer.near.close)
                tasks[edge.consumer].inlets[edge.port] = Inlet(edge)
                producer.near.inlets.append(tasks[edge.consumer].inlets[edge.port])
            elif edge.consumer in tasks:
                inlet = tasks[edge.consumer].inlets[edge.port] = FarInlet(edge, address)
                cleanup.callback(inlet.socket.close)
                self._listen_to(inlet)
            elif edge.producer in tasks and lane:
                outlet = Outlet(edge, address, lane.identity.encode(), lane.live)
                cleanup.callback(outlet.socket.close)
                tasks[edge.producer].outlets.append(outlet)
                self._listen_to(outlet)

    def _listen_to(self, end: FarInlet | Outlet) -> None:
        self._ends[end.socket] = end
        self._poller.register(end.socket, zmq.POLLIN)

    def _wait(self, milliseconds: int = POLL_MS) -> bool:
        """Take in the messages and credits from other threads. Says whether there were any."""
        events = self._poller.poll(milliseconds)
        for socket, _ in events:
            self._ends[socket].receive_waiting()
        return bool(events)
