"""The drivers of nodes that do not answer each tick at once: periodic, buffered and batched ones."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from rppg_engine.engine.context import RunContext
from rppg_engine.engine.errors import RunError
from rppg_engine.engine.message import NO_KEY, End, Keyed, Message, Payload, Skip, Tick
from rppg_engine.engine.node import Batched, Buffered, Node, Periodic
from rppg_engine.engine.runtime.driver import Driver, Role
from rppg_engine.engine.transport.periods import END_TOLERANCE_SECONDS, PeriodCounter

# Sixteen windows of one face take 5 MB. More fall out of the cache, and cost NumPy more than their calls save.
BATCH_TICKS = 16
LARGEST_BATCH = 32
"""Values in one call of `prepare`, so that its memory does not grow with the faces."""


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


class BatchedDriver(Driver):
    """Batches end at fixed tick numbers, so that results do not depend on timing or placement."""

    def __init__(self, pattern: Batched, role: Role, context: RunContext) -> None:
        super().__init__(pattern, role, context)
        self._arguments = list(inspect.signature(pattern.prepare).parameters)
        if unknown := set(self._arguments) - set(self._ports.inputs):
            raise RunError(f"prepare takes {unknown.pop()!r}, which is no input of process")
        self._held: list[tuple[Tick, dict[str, Any]]] = []
        self._batch: dict[tuple[int, ...], Any] = {}
        self._cleanup = ExitStack()

    def open(self) -> None:
        # Copies come and go with their keys, so one more does the shared work.
        self._preparer = self._opened()
        self._cleanup.callback(self._preparer.close)
        if not self._per_key:
            self._add(NO_KEY)

    def feed(self, tick: Tick, inputs: dict[str, Any]) -> list[Message]:
        self._held.append((tick, inputs))
        # A source of unknown length may pause at any item, and its results must not wait for the next.
        may_wait = self._role.batches and self._role.on_period and not tick.live and tick.duration is not None
        return [] if may_wait and (tick.number + 1) % BATCH_TICKS else self._release()

    def end(self, tick: Tick, end: End) -> list[Message]:
        return self._release() + super().end(tick, end)

    def close(self) -> None:
        with self._cleanup:
            super().close()

    def _opened(self) -> Any:
        node = super()._opened()
        node._batch = self._batch
        return node

    def _release(self) -> list[Message]:
        held, self._held = self._held, []
        every = [call for tick, inputs in held if not self._is_stale(tick) for call in self._calls(inputs)]
        for calls in (every[first : first + LARGEST_BATCH] for first in range(0, len(every), LARGEST_BATCH)):
            results = self._preparer.prepare(*map(list, zip(*calls, strict=True)))
            if len(results) != len(calls):
                raise RunError(f"prepare gave {len(results)} results for {len(calls)} inputs")
            self._batch |= {tuple(map(id, call)): result for call, result in zip(calls, results, strict=True)}
        messages = [message for tick, inputs in held for message in Driver.feed(self, tick, inputs)]
        self._batch.clear()
        return messages

    def _calls(self, inputs: dict[str, Any]) -> Iterator[list[Payload]]:
        """The arguments of `prepare` for each key that has them all."""
        bodies = [inputs.get(port) for port in self._arguments]
        for key in next((body for body in bodies if isinstance(body, Keyed)), [NO_KEY]):
            call: list[Any] = [body.get(key) if isinstance(body, Keyed) else body for body in bodies]
            if all(isinstance(each, Payload) for each in call):
                yield call


def driver_for(pattern: Node, role: Role, context: RunContext) -> Driver:
    if isinstance(pattern, Periodic):
        return PeriodicDriver(pattern, role, context)
    if isinstance(pattern, Buffered):
        return BufferedDriver(pattern, role, context)
    return BatchedDriver(pattern, role, context) if isinstance(pattern, Batched) else Driver(pattern, role, context)
