"""A stage is a thread that runs nodes: a source, a lane's other nodes in one process, or a sink."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Literal

import zmq

from rppg_engine.engine import codec
from rppg_engine.engine.edges import Inlet, Outlet
from rppg_engine.engine.message import End, Message, Tick
from rppg_engine.engine.plan import HostPlan
from rppg_engine.engine.status import Failure, NodeStatistics, StageStatus, place_of

POLL_MS = 50


@dataclass
class Signals:
    """From the supervisor to the stages of one host, and back."""

    changed: Callable[[], None]
    go: threading.Event = field(default_factory=threading.Event)
    stop: threading.Event = field(default_factory=threading.Event)
    """A source ends its stream early. A sink finishes."""
    abort: threading.Event = field(default_factory=threading.Event)
    """Leave at once. Until then, sockets stay open for what is still on its way."""


class Task:
    """A node with its edges and its accounts."""

    def __init__(self, name: str, counters: Counter[str]) -> None:
        self.name, self.counters = name, counters
        self.inlets: dict[str, Inlet] = {}
        self.outlets: list[Outlet] = []
        self.calls = 0
        self.cpu_seconds = self.transport_seconds = 0.0

    def has_room(self) -> bool:
        return all(outlet.lossy or outlet.has_room() for outlet in self.outlets)

    def lateness_behind(self) -> float:
        return max([outlet.lateness for outlet in self.outlets if not outlet.lossy], default=0.0)

    def send(self, message: Message) -> None:
        on_device: list[Any] = []
        frames = codec.encode(message, on_device)
        for outlet in self.outlets:
            if outlet.lossy and not isinstance(message.body, End) and not outlet.has_room():
                self.counters[f"shed_sink_{outlet.edge.consumer}"] += 1
            else:
                outlet.send(codec.encode(message) if on_device and not outlet.inlet else frames, on_device)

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
        self._ends: dict[Any, Inlet | Outlet] = {}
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
        periodic = any(inlet.edge.period for inlet in list(self._task.inlets.values()))
        return place_of(self._task.name, self._tick, periodic)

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
            ends: list[Inlet | Outlet] = []
            inlet = None
            if edge.consumer in tasks:
                inlet = tasks[edge.consumer].inlets[edge.port] = Inlet(edge, self.plan.address(edge))
                ends.append(inlet)
            if edge.producer in tasks and lane:
                outlet = Outlet(edge, self.plan.address(edge), lane.identity.encode(), lane.live, inlet)
                tasks[edge.producer].outlets.append(outlet)
                ends.append(outlet)
            for end in ends:
                cleanup.callback(end.socket.close)
                if not edge.same_thread:
                    self._ends[end.socket] = end
                    self._poller.register(end.socket, zmq.POLLIN)

    def _wait(self, milliseconds: int = POLL_MS) -> bool:
        """Take in the messages and credits from other threads. Says whether there were any."""
        events = self._poller.poll(milliseconds)
        for socket, _ in events:
            self._ends[socket].receive_waiting()
        return bool(events)
