"""The threads that run the nodes behind a source."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from rppg_engine.engine.context import RunContext
from rppg_engine.engine.errors import RunError
from rppg_engine.engine.graph.ports import ports_of
from rppg_engine.engine.message import End, Message, Tick
from rppg_engine.engine.node import Node
from rppg_engine.engine.runtime.driver import Role
from rppg_engine.engine.runtime.driver_kinds import driver_for
from rppg_engine.engine.runtime.overload import Load
from rppg_engine.engine.runtime.plan import HostPlan, Lane
from rppg_engine.engine.runtime.stage import SMOOTHING, Signals, Stage, Task
from rppg_engine.engine.transport.join import Join


class NodeTask(Task):
    def __init__(self, name: str, pattern: Node, plan: HostPlan, signals: Signals) -> None:
        self._latest = [port.name for port in ports_of(pattern).inputs.values() if port.latest]
        joined = [edge for edge in plan.edges if edge.consumer == name and edge.port not in self._latest]
        super().__init__(name, on_period=bool(joined[0].period))
        last = all(edge.to_sink for edge in plan.edges if edge.producer == name)
        role = Role([edge.port for edge in joined if edge.keyed], self.on_period, last, plan.batches)
        context = RunContext(signals.clock, plan.lane.cores if plan.lane else 1, self.counters, any_live=plan.any_live)
        self.driver = driver_for(pattern, role, context)

    def join(self, lane: bytes) -> Join:
        return Join(self.inlets, self._latest, lane)


class NodeStage(Stage):
    """Calls its nodes one after another, so that a frame passes through them without a thread switch."""

    def __init__(
        self, plan: HostPlan, signals: Signals, patterns: Mapping[str, Node], ahead: Sequence[Task] = ()
    ) -> None:
        self._node_tasks = [NodeTask(name, pattern, plan, signals) for name, pattern in patterns.items()]
        self._running: list[tuple[NodeTask, Join]] = []
        self._in_hand_since: float | None = None
        super().__init__(plan, signals, [*ahead, *self._node_tasks])

    def _open(self, cleanup: ExitStack) -> None:
        for task in self._node_tasks:
            self._task = task
            task.driver.open()
            cleanup.callback(task.driver.close)
            if self.plan.lane:
                self._running.append((task, task.join(self.plan.lane.identity.encode())))

    def _load(self, now: float) -> Load:
        since, nodes = self._in_hand_since, sum(task.usual_seconds for task in self._node_tasks if not task.on_period)
        return Load(lag=0.0 if since is None else now - since, nodes=nodes)

    def _run(self) -> None:
        while self._running and not self.signals.abort.is_set():
            if self._step_each():
                self._in_hand_since = self._tick and self._tick.arrival
            elif not self._wait(0):
                self._in_hand_since = None
                self._wait()
        self._in_hand_since, self._ended_in_order = None, not self._running

    def _step_each(self) -> bool:
        """Give each node what waits for it, but only one live message, which is in a hurry. Says whether any did."""
        stepped = False
        for task, join in self._running:
            while join.ready() and task.has_room():
                stepped = True
                tick, body = message = join.take()
                self._step(task, message)
                if type(body) is End:
                    self._running = [each for each in self._running if each[0] is not task]
                if type(body) is End or tick.max_latency:
                    break
        return stepped

    def _step(self, task: NodeTask, message: Message) -> None:
        tick, body = message
        signals, cpu_clock = self.signals, task.cpu_clock()
        began = signals.clock()
        self._task, self._tick, self._busy_since = task, tick, began
        if signals.position:
            signals.position.write(task.name, tick, task.on_period)
        started = cpu_clock()
        results = task.driver.end(tick, body) if type(body) is End else task.driver.feed(tick, body)
        processed = cpu_clock()
        self._busy_since = None
        task.calls += type(body) is not End
        task.cpu_seconds += processed - started
        if results:
            for result in results:
                task.send(result)
            task.transport_seconds += cpu_clock() - processed
        task.usual_seconds += SMOOTHING * (signals.clock() - began - task.usual_seconds)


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
                if lane not in joins:
                    # A lane that was restarted never ends, and would keep its last frames here.
                    for earlier in [each for each in joins if Lane.replaces(lane, each)]:
                        joins.pop(earlier).close()
                        complete = False
                    joins[lane] = task.join(lane)
                while lane in joins and joins[lane].ready():
                    message = joins[lane].take()
                    if isinstance(message.body, End):
                        joins.pop(lane).close()
                        complete &= message.body.complete
                        self._lanes_ended += (lane.decode(),)
                        self.signals.changed()
                    else:
                        self._step(task, message)
        task.driver.end(self._tick or Tick(), End(complete and not joins))
        self._ended_in_order = True
