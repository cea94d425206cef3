"""The thread that reads a source. A file waits for the nodes behind it; a live source thins its frames when late."""

import time
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack

from rppg_engine.engine.errors import RunError
from rppg_engine.engine.graph.parameters import fresh
from rppg_engine.engine.message import End, Message, Skip, Tick
from rppg_engine.engine.node import Node, Source
from rppg_engine.engine.runtime.node_stage import NodeStage
from rppg_engine.engine.runtime.plan import FRAME_CREDITS, HostPlan
from rppg_engine.engine.runtime.shedding import Shed, Stride
from rppg_engine.engine.runtime.stage import POLL_MS, Signals, Task
from rppg_engine.engine.runtime.status import Failure


class SourceStage(NodeStage):
    """Between one item and the next, it runs `nodes` as far as they can go."""

    def __init__(self, plan: HostPlan, signals: Signals, name: str, pattern: Source, nodes: Mapping[str, Node]) -> None:
        self._source = fresh(pattern)
        self._reader = Task(name, self._source.counters)
        # What the nodes report is about one of these items.
        self._lateness_when_sent = deque([0.0], FRAME_CREDITS)
        super().__init__(plan, signals, nodes, ahead=[self._reader])

    def _fail(self, error: BaseException) -> None:
        # A source's own messages name the input and the place.
        own = self._task is self._reader and isinstance(error, RunError)
        self._failure = self._failure or Failure.from_error(error, "" if own else self._place())

    def _open(self, cleanup: ExitStack) -> None:
        self._source.open()
        cleanup.callback(self._source.close)
        self._source.reset()
        super()._open(cleanup)
        self._task = self._reader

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
            if self._task is not self._reader:
                raise
            self._fail(error)
            complete = False
        self._busy_since = None
        self._source.finish(complete)
        self._reader.send(Message(self._tick._replace(time=self._end_time, arrival=time.monotonic()), End(complete)))
        super()._run()

    def _read(self, max_latency: float, first_time: float) -> bool:
        """Send the source's items on. Says whether they came to their own end."""
        assert self._tick is not None
        task, signals, stride = self._reader, self.signals, Stride()
        source, epoch, number, _, _, bound, duration = self._tick
        captures = self._source.read(max_latency)
        try:
            clock = task.clock(live=bool(bound))
            started = clock()
            for value, seconds, lasts, arrival, new_epoch in captures:
                now, read = time.monotonic(), clock()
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
                task.transport_seconds += clock() - read
                # Nodes cost less on several items in a row, but a source of unknown length may pause at any item.
                if duration is None or not task.has_room():
                    self._catch_up()
                if signals.stop.is_set() or signals.abort.is_set():
                    return False
                clock = task.clock(live=bool(bound))
                started = clock()
                self._busy_since = time.monotonic() if bound else None
            return True
        finally:
            getattr(captures, "close", lambda: None)()

    def _catch_up(self) -> None:
        tick = self._tick
        while self._running and not self.signals.abort.is_set():
            if not self._step_each():
                if not any(task.outlets and not task.has_room() for task in self._running):
                    break
                self._wait()
        self._task, self._tick = self._reader, tick

    def _keeps(self, stride: Stride, tick: Tick, now: float) -> bool:
        for outlet in self._reader.outlets:
            outlet.receive_waiting()
        own, behind = tick.lateness(), self._reader.lateness_behind()
        # Beyond halving, thin only for the nodes' sake: it cannot speed up the source, and would empty the windows.
        counts_own = stride.step == 1 or not self._reader.has_room()
        keeps = stride.keeps(now, max(own, behind) if counts_own else behind - max(self._lateness_when_sent))
        if keeps:
            self._lateness_when_sent.append(own)
        return keeps
