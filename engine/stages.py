"""The three kinds of thread that run nodes: one for a source, one for a lane's nodes in a process, one per sink."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Literal

import zmq

from rppg_engine.engine import codec
from rppg_engine.engine.driver import Driver, driver_for
from rppg_engine.engine.edges import Inlet, Outlet
from rppg_engine.engine.errors import RunError
from rppg_engine.engine.join import Join
from rppg_engine.engine.message import End, Message, Skip, Tick
from rppg_engine.engine.node import Buffered, Node, Periodic, Source
from rppg_engine.engine.parameters import fresh
from rppg_engine.engine.plan import HostPlan
from rppg_engine.engine.ports import ports_of
from rppg_engine.engine.shedding import Shed, Stride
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
        return all([outlet.lossy or outlet.has_room() for outlet in self.outlets])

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


class SourceStage(Stage):
    def __init__(self, plan: HostPlan, signals: Signals, name: str, pattern: Source) -> None:
        self._source = fresh(pattern)
        super().__init__(plan, signals, [Task(name, self._source.counters)])

    def _fail(self, error: BaseException) -> None:
        # A source's own messages name the input and the place.
        self._failure = self._failure or Failure.from_error(error, "" if isinstance(error, RunError) else self._place())

    def _open(self, cleanup: ExitStack) -> None:
        self._source.open()
        cleanup.callback(self._source.close)
        self._source.reset()

    def _run(self) -> None:
        lane, signals = self.plan.lane, self.signals
        assert lane is not None
        while not signals.go.wait(POLL_MS / 1000):
            if signals.abort.is_set():
                return
        bound = lane.max_latency if lane.live else None
        self._tick = Tick(lane.name, lane.first_epoch, -1, lane.first_time, 0.0, bound, self._source.duration())
        self._end_time = lane.first_time
        try:
            complete = self._read(lane.max_latency, lane.first_time)
        except RunError as error:
            self._fail(error)
            complete = False
        self._busy_since = None
        self._source.finish(complete)
        self._task.send(Message(self._tick._replace(time=self._end_time, arrival=time.monotonic()), End(complete)))
        self._ended_in_order = True

    def _read(self, max_latency: float, first_time: float) -> bool:
        """Send the source's items on. Says whether they came to their own end."""
        assert self._tick is not None
        task, signals, stride = self._task, self.signals, Stride()
        source, epoch, number, _, _, bound, duration = self._tick
        captures = self._source.read(max_latency)
        try:
            started = time.thread_time()
            for value, seconds, lasts, arrival, new_epoch in captures:
                now, read = time.monotonic(), time.thread_time()
                self._busy_since = None
                task.calls += 1
                task.cpu_seconds += read - started
                epoch += new_epoch
                self._end_time = first_time + seconds + lasts
                tick = Tick(source, epoch, number + 1, first_time + seconds, arrival or now, bound, duration)
                if bound and not isinstance(value, Skip) and not self._keeps(stride, tick, now):
                    task.counters[Shed.FRAME.counter] += 1
                else:
                    while not task.has_room() and not signals.abort.is_set():
                        self._wait()
                    self._tick, number = tick, number + 1
                    task.send(Message(tick, value))
                if signals.stop.is_set() or signals.abort.is_set():
                    return False
                started = time.thread_time()
                task.transport_seconds += started - read
                self._busy_since = time.monotonic() if bound else None
            return True
        finally:
            getattr(captures, "close", lambda: None)()

    def _keeps(self, stride: Stride, tick: Tick, now: float) -> bool:
        for outlet in self._task.outlets:
            outlet.receive_waiting()
        return stride.keeps(now, max(tick.lateness(), self._task.lateness_behind()))


class NodeTask(Task):
    def __init__(self, name: str, pattern: Node, plan: HostPlan) -> None:
        self.latest = [port.name for port in ports_of(type(pattern)).inputs.values() if port.latest]
        joined = [edge for edge in plan.edges if edge.consumer == name and edge.port not in self.latest]
        self.driver: Driver = driver_for(pattern, [edge.port for edge in joined if edge.keyed], bool(joined[0].period))
        # Lateness is passed up only along one clock: a slow clock's figure would be a second old.
        self.keeps_clock = not isinstance(pattern, Periodic | Buffered)
        super().__init__(name, self.driver.counters)

    def join(self, lane: bytes) -> Join:
        return Join(self.inlets, self.latest, lane)


class NodeStage(Stage):
    """Runs its nodes in turn on one thread, so that a frame passes through them without a thread switch."""

    def __init__(self, plan: HostPlan, signals: Signals, patterns: Mapping[str, Node]) -> None:
        self._node_tasks = [NodeTask(name, pattern, plan) for name, pattern in patterns.items()]
        super().__init__(plan, signals, list(self._node_tasks))

    def _open(self, cleanup: ExitStack) -> None:
        for task in self._node_tasks:
            self._task = task
            task.driver.open()
            cleanup.callback(task.driver.close)

    def _run(self) -> None:
        assert self.plan.lane is not None
        running = {task: task.join(self.plan.lane.identity.encode()) for task in self._node_tasks}
        while running and not self.signals.abort.is_set():
            idle = True
            for task, join in list(running.items()):
                if join.ready() and task.has_room():
                    idle = False
                    message = join.take()
                    self._step(task, message)
                    if isinstance(message.body, End):
                        del running[task]
            if idle:
                self._wait()
        self._ended_in_order = not running

    def _step(self, task: NodeTask, message: Message) -> None:
        tick, body = message
        self._task, self._tick, self._busy_since = task, tick, time.monotonic()
        started = time.thread_time()
        results = task.driver.end(tick, body) if isinstance(body, End) else task.driver.feed(tick, body)
        processed = time.thread_time()
        self._busy_since = None
        task.calls += not isinstance(body, End)
        task.cpu_seconds += processed - started
        if results and task.outlets:
            for result in results:
                task.send(result)
            task.transport_seconds += time.thread_time() - processed
        if tick.max_latency:
            lateness = max(tick.lateness(), task.lateness_behind() if task.keeps_clock else 0.0)
            for inlet in task.inlets.values():
                inlet.lateness = lateness


class SinkStage(NodeStage):
    def _fail(self, error: BaseException) -> None:
        self._tick = None if isinstance(error, RunError) else self._tick
        super()._fail(error)

    def _run(self) -> None:
        (task,) = self._node_tasks
        joins: dict[bytes, Join] = {}
        complete = True
        while self._wait() or not (self.signals.stop.is_set() or self.signals.abort.is_set()):
            for lane in list(next(iter(task.inlets.values())).queues):
                join = joins.get(lane) or joins.setdefault(lane, task.join(lane))
                while join.ready():
                    message = join.take()
                    if isinstance(message.body, End):
                        complete &= message.body.complete
                        self._lanes_ended += (lane.decode(),)
                        self.signals.changed()
                    else:
                        self._step(task, message)
        task.driver.end(self._tick or Tick(), End(complete and len(self._lanes_ended) == len(joins)))
        self._ended_in_order = True
