"""The thread that reads a source. A file waits for the nodes behind it; a live source keeps to its `Share`."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from rppg_engine.engine.context import RunContext
from rppg_engine.engine.errors import RunError
from rppg_engine.engine.graph.parameters import fresh
from rppg_engine.engine.message import End, Message, Payload, Skip, Tick
from rppg_engine.engine.node import Capture, Node, Source
from rppg_engine.engine.runtime.node_stage import NodeStage
from rppg_engine.engine.runtime.overload import OVERLOADED, Load, Shed, precedence
from rppg_engine.engine.runtime.plan import HostPlan
from rppg_engine.engine.runtime.slots import Claimant
from rppg_engine.engine.runtime.stage import POLL_SECONDS, SMOOTHING, Signals, Task
from rppg_engine.engine.runtime.status import Failure

PAUSED_TICK_SECONDS = 0.25


class SourceStage(NodeStage):
    """Between one item and the next, it runs `nodes` as far as they can go."""

    def __init__(self, plan: HostPlan, signals: Signals, name: str, pattern: Source, nodes: Mapping[str, Node]) -> None:
        assert plan.lane is not None
        self._lane, self._pattern = plan.lane, pattern
        self._reader = Task(name)
        self._opened = ExitStack()
        self._claimant = Claimant(self._precedence)
        self._interval = 0.0
        self._pause_began: float | None = None
        super().__init__(plan, signals, nodes, ahead=[self._reader])

    def _fail(self, error: BaseException) -> None:
        # A source's own messages name the input and the place.
        own = self._task is self._reader and isinstance(error, RunError)
        self._failure = self._failure or Failure.from_error(error, "" if own else self._place())

    def _load(self, now: float) -> Load:
        return replace(super()._load(now), decoding=self._reader.usual_seconds, interval=self._interval)

    def _open(self, cleanup: ExitStack) -> None:
        cleanup.enter_context(self._opened)
        self._open_source()
        super()._open(cleanup)
        self._task = self._reader

    def _open_source(self) -> None:
        self._source = fresh(self._pattern)
        self._source.run_context = RunContext(
            self.signals.clock, self._lane.cores, self._reader.counters, self._working
        )
        self._source.open()
        self._opened.callback(self._source.close)
        self._source.reset()

    def _run(self) -> None:
        lane, signals = self._lane, self.signals
        while not signals.go.wait(POLL_SECONDS):
            if signals.abort.is_set():
                return
        bound = lane.max_latency if lane.live else None
        self._tick = Tick(lane.name, lane.first_epoch, -1, lane.first_time, 0.0, bound, self._source.duration())
        self._end_time, complete = lane.first_time, False
        try:
            with closing(self._captures_or_pauses() if lane.live else self._captures()) as captures:
                complete = self._forward(captures)
        except RunError as error:
            if self._task is not self._reader:
                raise
            self._fail(error)
        self._busy_since = None
        if self._pause_began is None:
            self._source.finish(complete)
        self._reader.send(Message(self._tick._replace(time=self._end_time, arrival=signals.clock()), End(complete)))
        super()._run()

    def _captures(self) -> Generator[Capture, None, None]:
        yield from self._source.read(self._lane.max_latency)

    def _captures_or_pauses(self) -> Generator[Capture, None, None]:
        """A paused source is closed, since receiving alone costs a tenth of serving it, and opened anew afterwards."""
        signals, start = self.signals, 0.0
        while True:
            with closing(self._captures()) as captures:
                for count, capture in enumerate(captures):
                    if signals.share.paused:
                        break
                    if start:
                        capture = capture._replace(time=start + capture.time, new_epoch=capture.new_epoch or not count)
                    yield capture
                else:
                    return
            self._pause_began, start, first = signals.clock(), start + capture.time, True
            self._source.finish(False)
            self._opened.close()
            while first or signals.share.paused:
                frames = round(PAUSED_TICK_SECONDS / (self._interval or 1))
                self._reader.counters.update(silent_ticks=1, shed_camera=frames)
                yield Capture(OVERLOADED, start + signals.clock() - self._pause_began, new_epoch=first)
                signals.stop.wait(PAUSED_TICK_SECONDS)
                first = False
            self._open_source()
            start, self._pause_began = start + signals.clock() - self._pause_began, None

    def _forward(self, captures: Iterator[Capture]) -> bool:
        """Send the source's items on. Says whether they came to their own end."""
        assert self._tick is not None
        task, signals, first_time = self._reader, self.signals, self._lane.first_time
        source, epoch, number, _, _, bound, duration = self._tick
        previous: float | None = None
        dropped: Payload | None = None
        cpu_clock = task.cpu_clock()
        started = cpu_clock()
        for value, seconds, lasts, arrival, new_epoch in captures:
            now, read = signals.clock(), cpu_clock()
            if self._in_hand_since is not None and self._running and self._busy_since is not None:
                task.usual_seconds += SMOOTHING * (now - self._busy_since - task.usual_seconds)
            self._busy_since = None
            task.calls += 1
            task.cpu_seconds += read - started
            is_skip = isinstance(value, Skip)
            if previous is not None and not (is_skip or new_epoch):
                self._interval += (SMOOTHING if self._interval else 1) * (seconds - previous - self._interval)
            previous, epoch = None if is_skip else seconds, epoch + new_epoch
            self._end_time = first_time + seconds + lasts
            if dropped and isinstance(value, Payload):
                value, dropped = value.following(dropped), None
            if task.calls % signals.share.stride and not is_skip:
                dropped = value if isinstance(value, Payload) else None
                task.counters[Shed.FRAME.counter] += 1
            else:
                while not task.has_room() and not signals.abort.is_set():
                    self._wait()
                number += 1
                self._tick = Tick(source, epoch, number, first_time + seconds, arrival or now, bound, duration)
                task.send(Message(self._tick, value))
            task.transport_seconds += cpu_clock() - read
            self._catch_up()
            if signals.stop.is_set() or signals.abort.is_set():
                return False
            cpu_clock = task.cpu_clock()
            started = cpu_clock()
            self._busy_since = signals.clock() if bound else None
        return True

    def _catch_up(self) -> None:
        tick = self._tick
        while self._running and not self.signals.abort.is_set():
            if not self._step_each():
                if all(task.has_room() for task, _ in self._running if task.outlets):
                    break
                self._wait()
        self._task, self._tick = self._reader, tick

    @contextmanager
    def _working(self, arrival: float) -> Iterator[None]:
        """`RunContext.working`. Only a stage that also runs the nodes takes a slot: another would wait with it."""
        slots = self.signals.slots if self._running else None
        self._in_hand_since, self._busy_since = arrival, None
        if slots:
            slots.take(self._claimant)
        self._busy_since = self.signals.clock()
        try:
            yield
        finally:
            if slots:
                slots.give_back(self._claimant)
            self._in_hand_since = None

    def _precedence(self) -> tuple[int, float]:
        waited = self.signals.clock() - (self._in_hand_since or 0.0)
        return precedence(self.signals.share, waited / self._lane.max_latency)
