"""Holding a node's inputs until a batch is full, and calling it once for them all."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from rppg_engine.engine.context import RunContext
from rppg_engine.engine.errors import RunError
from rppg_engine.engine.message import NO_KEY, End, Keyed, Message, Payload, Skip, Tick
from rppg_engine.engine.node import Batched, Node
from rppg_engine.engine.runtime.driver import Driver, Role, values_of

BATCH_TICKS = 64
"""A batch ends at each multiple of this tick, or sooner once it has this many values, which bounds its memory."""
LARGEST_BATCH = 32
"""Values in one call of `prepare`. More fall out of the cache, and cost NumPy more than their calls save."""


class _Call:
    """Stands for its result until `process_many` has run."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.arguments, self.result = arguments, None


class BatchedDriver(Driver):
    """Where a batch ends depends on the data alone, so that results do not depend on timing or placement."""

    def __init__(self, pattern: Batched, role: Role, context: RunContext) -> None:
        super().__init__(pattern, role, context)
        self._arguments = list(inspect.signature(pattern.prepare).parameters) if hasattr(pattern, "prepare") else []
        if unknown := set(self._arguments) - set(self._ports.inputs):
            raise RunError(f"prepare takes {unknown.pop()!r}, which is no input of process")
        self._held: list[tuple[Tick, dict[str, Any]]] = []
        self._values = 0
        self._batch: dict[tuple[int, ...], Any] = {}
        self._waiting: dict[int, tuple[Any, list[_Call]]] = {}
        self._cleanup = ExitStack()

    def open(self) -> None:
        # Copies come and go with their keys, so one more does the shared work.
        self._preparer = self._opened()
        self._cleanup.callback(self._preparer.close)
        if not self._per_key:
            self._add(NO_KEY)

    def feed(self, tick: Tick, inputs: dict[str, Any]) -> list[Message]:
        earlier = self._release() if self._held and tick.epoch != self._held[-1][0].epoch else []
        self._held.append((tick, inputs))
        self._values += max(sum(not isinstance(each, Skip) for each in values_of(body)) for body in inputs.values())
        # A source of unknown length may pause at any item, and its results must not wait for the next.
        may_wait = self._role.batches and self._role.on_period and not tick.live and tick.duration is not None
        filling = 0 < self._values < BATCH_TICKS and (tick.number + 1) % BATCH_TICKS
        return earlier if may_wait and filling else earlier + self._release()

    def end(self, tick: Tick, end: End) -> list[Message]:
        return self._release() + super().end(tick, end)

    def close(self) -> None:
        self._waiting.clear()
        with self._cleanup:
            super().close()

    def _opened(self) -> Any:
        node = super()._opened()
        node._batch = self._batch
        return node

    def _drop(self, key: int) -> None:
        if waiting := self._waiting.pop(id(self._nodes[key]), None):
            self._process_many(*waiting)
        super()._drop(key)

    def _result(self, node: Node, arguments: dict[str, Any]) -> Any:
        if not hasattr(node, "process_many"):
            return super()._result(node, arguments)
        self._waiting.setdefault(id(node), (node, []))[1].append(call := _Call(arguments))
        return call

    def _release(self) -> list[Message]:
        held, self._held, self._values = self._held, [], 0
        every = [values for tick, inputs in held if not self._is_stale(tick) for values in self._to_prepare(inputs)]
        for part in (every[first : first + LARGEST_BATCH] for first in range(0, len(every), LARGEST_BATCH)):
            results = _one_each(self._preparer.prepare, part)
            self._batch |= {tuple(map(id, each.values())): result for each, result in zip(part, results, strict=True)}
        messages = [message for tick, inputs in held for message in Driver.feed(self, tick, inputs)]
        while self._waiting:
            self._process_many(*self._waiting.popitem()[1])
        self._batch.clear()
        return [Message(tick, _finished(body)) for tick, body in messages]

    def _process_many(self, node: Any, calls: list[_Call]) -> None:
        for call, result in zip(calls, _one_each(node.process_many, [each.arguments for each in calls]), strict=True):
            call.result = self._checked(result)

    def _to_prepare(self, inputs: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """The arguments of `prepare` for each key that has them all."""
        bodies = {port: inputs.get(port) for port in self._arguments}
        for key in next((body for body in bodies.values() if isinstance(body, Keyed)), [NO_KEY]):
            values = {port: body.get(key) if isinstance(body, Keyed) else body for port, body in bodies.items()}
            if values and all(isinstance(each, Payload) for each in values.values()):
                yield values


def _one_each(method: Callable[..., Sequence[Any]], calls: list[dict[str, Any]]) -> Sequence[Any]:
    results = method(**{name: [call[name] for call in calls] for name in calls[0]})
    if len(results) != len(calls):
        raise RunError(f"{method.__name__} gave {len(results)} results for {len(calls)} inputs")
    return results


def _finished(body: Any) -> Any:
    if isinstance(body, Keyed):
        return Keyed({key: _finished(value) for key, value in body.items()})
    return body.result if isinstance(body, _Call) else body
