"""A stage is a thread that runs nodes: a source, a lane's other nodes in one process, or a sink."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Literal

import zmq

from rppg_engine.engine.context import Clock
from rppg_engine.engine.message import End, Message, Tick
from rppg_engine.engine.runtime.overload import Load, Share
from rppg_engine.engine.runtime.plan import HostPlan
from rppg_engine.engine.runtime.position import Position
from rppg_engine.engine.runtime.slots import Slots
from rppg_engine.engine.runtime.status import Failure, NodeStatistics, StageStatus, place_of
from rppg_engine.engine.transport import codec
from rppg_engine.engine.transport.edges import FarInlet, Inlet, Outlet

POLL_SECONDS = 0.05
# Linux often switches threads when one reads its CPU clock, and that thread then sleeps on the interpreter's lock.
FRAMES_PER_TIMING = 13
# The weight of the newest frame in the running means of `Load`.
SMOOTHING = 1 / 8


@dataclass
class Signals:
    """What the stages of one host get from their process and their supervisor."""

    clock: Clock
    slots: Slots
    changed: Callable[[], None]
    position: Position | None = None
    share: Share = field(default_factory=Share)
    go: threading.Event = field(default_factory=threading.Event)
    deliver: threading.Event = field(default_factory=threading.Event)
    """The files before this one have ended, so it may send to the sinks."""
    stop: threading.Event = field(default_factory=threading.Event)
    """A source ends its stream early. A sink finishes."""
    abort: threading.Event = field(default_factory=threading.Event)
    """Leave at once. Until then, sockets stay open for what is still on its way."""


class Task:
    """A node with its edges and its accounts."""

    def __init__(self, name: str, on_period: bool = False) -> None:
        self.name, self.on_period = name, on_period
        self.counters: Counter[str] = Counter()
        self.inlets: dict[str, Inlet] = {}
        self.outlets: list[Outlet] = []
        self.queues: list[tuple[deque[Message], int]] = []
        """Those of its consumers on this thread, each with its greatest length."""
        self.calls = 0
        self.cpu_seconds = self.transport_seconds = self.usual_seconds = 0.0

    def cpu_clock(self) -> Clock:
        """For timing the next call. One timed frame stands for several."""
        if self.on_period:
            return time.thread_time
        if self.calls % FRAMES_PER_TIMING == FRAMES_PER_TIMING // 2:
            return lambda: FRAMES_PER_TIMING * time.thread_time()
        return float

    def has_room(self) -> bool:
        for queue, length in self.queues:
            if len(queue) >= length:
                return False
        return not self.outlets or all(outlet.lossy or outlet.has_room() for outlet in self.outlets)

    def send(self, message: Message) -> None:
        if self.queues:
            received = codec.as_received(message)
            for queue, _ in self.queues:
                queue.append(received)
        for outlet in self.outlets:
            if not outlet.wants(message):
                continue
            if outlet.lossy and not isinstance(message.body, End) and not outlet.has_room():
                self.counters[f"shed_sink_{outlet.edge.consumer}"] += 1
            else:
                outlet.send(message)

    def statistics(self) -> NodeStatistics:
        return NodeStatistics(self.calls, self.cpu_seconds, self.transport_seconds, dict(self.counters))


class Stage:
    def __init__(self, plan: HostPlan, signals: Signals, tasks: list[Task]) -> None:
        self.plan, self.signals, self.tasks = plan, signals, tasks
        self.thread = threading.Thread(target=self._main, name=f"rppg-{tasks[0].name}", daemon=True)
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
        state, since, tick, now = self._state, self._busy_since, self._tick or Tick(), self.signals.clock()
        return StageStatus(
            state=state,
            place=self._place(),
            busy_seconds=0.0 if since is None else now - since,
            load=self._load(now),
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

    def _load(self, now: float) -> Load:
        raise NotImplementedError

    def _place(self) -> str:
        return place_of(self._task.name, self._tick, self._task.on_period)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or Failure.from_error(error, self._place())

    def _main(self) -> None:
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
            self.signals.deliver.wait()
            self._deliver()
            self.signals.abort.wait()

    def _enter(self, state: Literal["ready", "done"]) -> None:
        self._state = state
        self.signals.changed()

    def _connect(self, cleanup: ExitStack) -> None:
        tasks, lane = {task.name: task for task in self.tasks}, self.plan.lane
        for edge in self.plan.edges:
            end: FarInlet | Outlet
            if edge.producer in tasks and lane and edge.same_thread:
                inlet = tasks[edge.consumer].inlets[edge.port] = Inlet(edge)
                tasks[edge.producer].queues.append((inlet.queues[lane.identity.encode()], edge.credits))
                continue
            if edge.consumer in tasks:
                end = tasks[edge.consumer].inlets[edge.port] = FarInlet(edge, self.plan.address(edge))
            elif edge.producer in tasks and lane:
                end = Outlet(edge, self.plan.address(edge), lane.identity.encode(), lane.live, self.signals.deliver)
                tasks[edge.producer].outlets.append(end)
            else:
                continue
            cleanup.callback(end.socket.close)
            self._ends[end.socket] = end
            self._poller.register(end.socket, zmq.POLLIN)

    def _deliver(self) -> None:
        for task in self.tasks if not self.signals.abort.is_set() else ():
            for outlet in task.outlets:
                outlet.flush()

    def _wait(self, seconds: float = POLL_SECONDS) -> bool:
        """Take in the messages and credits from other threads. Says whether there were any."""
        self._deliver()
        events = self._poller.poll(round(1000 * seconds))
        for socket, _ in events:
            self._ends[socket].receive_waiting()
        return bool(events)
