"""The drivers of nodes with a clock of their own, and the choice of a node's driver."""

from collections.abc import Iterator
from typing import Any

from rppg_engine.engine.context import RunContext
from rppg_engine.engine.message import NO_KEY, End, Keyed, Message, Skip, Tick
from rppg_engine.engine.node import Batched, Buffered, Node, Periodic
from rppg_engine.engine.runtime.batches import BatchedDriver
from rppg_engine.engine.runtime.driver import Driver, Role
from rppg_engine.engine.transport.periods import END_TOLERANCE_SECONDS, PeriodCounter


class PeriodicDriver(Driver):
    def __init__(self, pattern: Periodic, role: Role, context: RunContext) -> None:
        super().__init__(pattern, role, context)
        self._periods = PeriodCounter(pattern.period())
        self._emitted = 0
        self._without_keys: Any = Keyed()

    def feed(self, tick: Tick, inputs: dict[str, Any]) -> list[Message]:
        self._enter(tick)
        result = self._process(tick, inputs)
        self._without_keys = result if isinstance(result, Skip) else Keyed()
        return [self._emit(tick, time) for time in self._periods.advance(tick.time)]

    def end(self, tick: Tick, end: End) -> list[Message]:
        times = self._periods.advance(tick.time + END_TOLERANCE_SECONDS)
        if not times and not self._emitted and self._last is not None:
            times = [tick.time]
        return [*(self._emit(tick, time) for time in times), *super().end(tick, end)]

    def _emit(self, tick: Tick, time: float) -> Message:
        if not self._per_key:
            body = self._checked(self._nodes[NO_KEY].emit(time))
        elif self._nodes:
            body = Keyed({key: self._checked(node.emit(time)) for key, node in self._nodes.items()})
        else:
            body = self._without_keys
        self._emitted += 1
        return Message(tick._replace(number=self._emitted - 1, time=time), body)


class BufferedDriver(Driver):
    _emitted = 0

    def feed(self, tick: Tick, inputs: dict[str, Any]) -> list[Message]:
        messages = self._flush() if self._is_new_epoch(tick) else []
        self._enter(tick)
        results = self._process(tick, inputs)
        return messages + self._stamped(tick, iter([results]) if isinstance(results, Skip) else results)

    def end(self, tick: Tick, end: End) -> list[Message]:
        return self._flush() + super().end(tick, end)

    def _flush(self) -> list[Message]:
        return self._stamped(self._last, self._nodes[NO_KEY].flush()) if self._last else []

    def _stamped(self, tick: Tick, results: Iterator[Any]) -> list[Message]:
        messages = [
            Message(tick._replace(number=number), self._checked(result))
            for number, result in enumerate(results, self._emitted)
        ]
        self._emitted += len(messages)
        return messages


def driver_for(pattern: Node, role: Role, context: RunContext) -> Driver:
    if isinstance(pattern, Periodic):
        return PeriodicDriver(pattern, role, context)
    if isinstance(pattern, Buffered):
        return BufferedDriver(pattern, role, context)
    return BatchedDriver(pattern, role, context) if isinstance(pattern, Batched) else Driver(pattern, role, context)
