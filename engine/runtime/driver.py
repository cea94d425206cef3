"""Calling a node as its contract says: skips, keys, epochs and clocks. No transport, so a plain loop can use it."""

import inspect
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from rppg_engine.engine.context import RunContext
from rppg_engine.engine.errors import RunError
from rppg_engine.engine.graph.parameters import fresh
from rppg_engine.engine.graph.ports import Port, ports_of
from rppg_engine.engine.graph.wiring import runs_per_key
from rppg_engine.engine.message import NO_KEY, End, Keyed, Message, Payload, Skip, Tick
from rppg_engine.engine.node import Batched, Buffered, Node, Periodic, Sink
from rppg_engine.engine.runtime.overload import OVERLOADED, Shed, longest_window_age
from rppg_engine.engine.transport.periods import END_TOLERANCE_SECONDS, PeriodCounter

# Sixteen windows of one face take 5 MB. More fall out of the cache, and cost NumPy more than their calls save.
BATCH_TICKS = 16


class Role(NamedTuple):
    """Where a node stands in its graph."""

    keyed_inputs: Collection[str] = ()
    on_period: bool = False
    last: bool = False
    """Only sinks take its output."""
    batches: bool = False
    """It may hold a file's periodic ticks until a batch is full."""


class Driver:
    """Runs one node of one source: a single copy of it, or one per key."""

    def __init__(self, pattern: Node, role: Role, context: RunContext) -> None:
        self._pattern, self._role, self._context = pattern, role, context
        self._ports = ports = ports_of(pattern)
        self._per_key = runs_per_key(pattern, role.keyed_inputs)
        self._split_ports = [port for port in role.keyed_inputs if self._per_key and not ports.inputs[port].keyed]
        self._sheds_stale = role.on_period and not isinstance(pattern, Sink)
        # A node that adds to the results of others of its kind is final too. Those results have had their own check.
        self._passed_on = {
            port.name
            for port in ports.inputs.values()
            if port.optional and ports.output and port.payload is ports.output.payload
        }
        self._final = role.last or bool(self._passed_on)
        self._output_is_elsewhere = isinstance(pattern, Periodic | Buffered) or ports.output is None
        self._nodes: dict[int, Any] = {}
        self._last: Tick | None = None

    def open(self) -> None:
        # A keyed node is tried once here too, so that a missing file fails the run before it starts.
        self._add(NO_KEY)
        if self._per_key:
            self._drop(NO_KEY)

    def feed(self, tick: Tick, inputs: dict[str, Any]) -> list[Message]:
        """Take one tick's inputs by port, and give the messages that result."""
        self._enter(tick)
        result = self._process(tick, inputs)
        return [] if self._ports.output is None else [Message(tick, result)]

    def end(self, tick: Tick, end: End) -> list[Message]:
        for node in self._nodes.values():
            node.finish(end.complete)
        return [Message(tick, end)]

    def close(self) -> None:
        self._drop_all()

    def _drop_all(self) -> None:
        with ExitStack() as stack:
            for key in list(self._nodes):
                stack.callback(self._drop, key)

    def _opened(self) -> Any:
        node = fresh(self._pattern)
        node.run_context = self._context
        node.open()
        return node

    def _add(self, key: int) -> Any:
        node = self._nodes[key] = self._opened()
        node.reset()
        return node

    def _drop(self, key: int) -> None:
        self._nodes.pop(key).close()

    def _is_new_epoch(self, tick: Tick) -> bool:
        return self._last is not None and tick.epoch != self._last.epoch

    def _enter(self, tick: Tick) -> None:
        if self._is_new_epoch(tick) and not isinstance(self._pattern, Sink):
            if self._per_key:
                self._drop_all()
            else:
                self._nodes[NO_KEY].reset()
        self._last = tick

    def _is_stale(self, tick: Tick) -> bool:
        if not (self._sheds_stale and tick.max_latency):
            return False
        return tick.age(self._context.clock()) > longest_window_age(tick.max_latency, self._final)

    def _process(self, tick: Tick, inputs: dict[str, Any]) -> Any:
        if self._is_stale(tick):
            inputs = self._shed(inputs)
        if not self._per_key:
            return self._call(self._nodes[NO_KEY], tick, inputs)
        bundles = [inputs[port] for port in self._split_ports if isinstance(inputs[port], Keyed)]
        if bundles:
            for key in [key for key in self._nodes if key not in bundles[0]]:
                self._drop(key)
        elif not self._nodes:
            return inputs[self._split_ports[0]]
        results: Keyed[Any] = Keyed()
        # A skip of the whole tick says nothing about who has left, so every key gets it.
        for key in bundles[0] if bundles else self._nodes:
            own = inputs.copy()
            for port in self._split_ports:
                if isinstance(own[port], Keyed):
                    own[port] = own[port].get(key, Skip("absent"))
            results[key] = self._call(self._nodes.get(key) or self._add(key), tick, own)
        return results

    def _shed(self, inputs: dict[str, Any]) -> dict[str, Any]:
        stale = {port: body for port, body in inputs.items() if port not in self._passed_on}
        held = [value for body in stale.values() for value in _values(body)]
        if all(isinstance(value, Skip) for value in held):
            return inputs
        # A node further up may have counted this window already.
        if OVERLOADED not in held:
            self._context.counters[Shed.WINDOW.counter] += 1
        return inputs | {
            port: Keyed(dict.fromkeys(body, OVERLOADED)) if isinstance(body, Keyed) else OVERLOADED
            for port, body in stale.items()
        }

    def _call(self, node: Node, tick: Tick, inputs: dict[str, Any]) -> Any:
        arguments = {}
        for name, value in inputs.items():
            port = self._ports.inputs[name]
            if type(value) is Skip:
                if not port.takes_skip:
                    return value
            elif port.keyed:
                value = _gathered(value, port)
            arguments[name] = value
        if self._ports.tick_argument:
            arguments[self._ports.tick_argument] = tick
        result = node.process(**arguments)
        return result if self._output_is_elsewhere else self._checked(result)

    def _checked(self, result: Any) -> Any:
        output = self._ports.output
        assert output is not None
        if isinstance(result, Skip):
            return result
        if output.keyed and not isinstance(result, Keyed):
            raise RunError(f"it returned a {type(result).__name__}, not a Keyed")
        for value in result.values() if output.keyed else (result,):
            if not isinstance(value, (output.payload, Skip)):
                raise RunError(f"it returned a {type(value).__name__}, not a {output.payload.__name__} or a Skip")
        return result


def _values(body: Any) -> Iterable[Any]:
    return body.values() if isinstance(body, Keyed) else [body]


def _gathered(value: Any, port: Port) -> Keyed[Any]:
    if not isinstance(value, Keyed):
        return Keyed({NO_KEY: value})
    if port.takes_keyed_skip:
        return value
    return Keyed({key: each for key, each in value.items() if not isinstance(each, Skip)})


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
        calls = [call for tick, inputs in held if not self._is_stale(tick) for call in self._calls(inputs)]
        if calls:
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
