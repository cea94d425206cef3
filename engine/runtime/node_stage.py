"""The threads that run the nodes behind a source."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from rppg_engine.engine.errors import RunError
from rppg_engine.engine.graph.ports import ports_of
from rppg_engine.engine.message import End, Message, Tick
from rppg_engine.engine.node import Buffered, Node, Periodic
from rppg_engine.engine.runtime.driver import Driver, driver_for
from rppg_engine.engine.runtime.plan import HostPlan
from rppg_engine.engine.runtime.stage import Signals, Stage, Task
from rppg_engine.engine.runtime.turns import Turn, Turns
from rppg_engine.engine.transport.join import Join

_TURNS = Turns()


class NodeTask(Task):
    def __init__(self, name: str, pattern: Node, plan: HostPlan) -> None:
        self.latest = [port.name for port in ports_of(pattern).inputs.values() if port.latest]
        joined = [edge for edge in plan.edges if edge.consumer == name and edge.port not in self.latest]
        on_period = bool(joined[0].period)
        self.driver: Driver = driver_for(pattern, [edge.port for edge in joined if edge.keyed], on_period)
        # Lateness is passed up only along one clock: a slow clock's figure would be a second old.
        self.keeps_clock = not isinstance(pattern, Periodic | Buffered)
        super().__init__(name, self.driver.counters, on_period)

    def join(self, lane: bytes) -> Join:
        return Join(self.inlets, self.latest, lane)


class NodeStage(Stage):
    """Runs its nodes in turn on one thread, so that a frame passes through them without a thread switch."""

    def __init__(
        self, plan: HostPlan, signals: Signals, patterns: Mapping[str, Node], ahead: Sequence[Task] = ()
    ) -> None:
        self._node_tasks = [NodeTask(name, pattern, plan) for name, pattern in patterns.items()]
        self._running: dict[NodeTask, Join] = {}
        super().__init__(plan, signals, [*ahead, *self._node_tasks])

    def _open(self, cleanup: ExitStack) -> None:
        for task in self._node_tasks:
            self._task = task
            task.driver.open()
            cleanup.callback(task.driver.close)
            if self.plan.lane:
                self._running[task] = task.join(self.plan.lane.identity.encode())

    def _run(self) -> None:
        turn = Turn(_TURNS)
        while self._running and not self.signals.abort.is_set():
            if any(join.ready() and task.has_room() for task, join in self._running.items()):
                with turn:
                    self._step_each()
            else:
                self._wait()
        self._ended_in_order = not self._running

    def _step_each(self) -> bool:
        """Give each node what waits for it, but only one live message, which is in a hurry. Says whether any did."""
        stepped = False
        for task, join in list(self._running.items()):
            while join.ready() and task.has_room():
                stepped = True
                message = join.take()
                self._step(task, message)
                if isinstance(message.body, End):
                    del self._running[task]
                if task not in self._running or message.tick.live:
                    break
        return stepped

    def _step(self, task: NodeTask, message: Message) -> None:
        tick, body = message
        begun = time.monotonic()
        self._task, self._tick, self._busy_since = task, tick, begun
        if self.signals.bookmark:
            self.signals.bookmark.write(task.name, tick, task.on_period)
        clock = task.clock(tick.live)
        started = clock()
        results = task.driver.end(tick, body) if isinstance(body, End) else task.driver.feed(tick, body)
        processed = clock()
        self._busy_since = None
        task.calls += not isinstance(body, End)
        task.cpu_seconds += processed - started
        if results and (task.outlets or task.near):
            for result in results:
                task.send(result)
            task.transport_seconds += clock() - processed
        if tick.max_latency:
            # Each node takes off its own working time, so the source hears only of queueing, which thinning can cure.
            working = (time.monotonic() - begun) / tick.max_latency
            lateness = max(tick.lateness(), task.lateness_behind() if task.keeps_clock else 0.0) - working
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
