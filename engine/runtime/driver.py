"""Calling a node as its contract says: skips, keys, epochs and clocks. No transport, so a plain loop can use it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

from rppg_engine.engine.context import RunContext
from rppg_engine.engine.errors import RunError
from rppg_engine.engine.graph.parameters import fresh
from rppg_engine.engine.graph.ports import Port, ports_of
from rppg_engine.engine.graph.wiring import runs_per_key
from rppg_engine.engine.message import NO_KEY, End, Keyed, Message, Skip, Tick
from rppg_engine.engine.node import Buffered, Node, Periodic, Sink
from rppg_engine.engine.runtime.metronome import END_TOLERANCE_SECONDS, Metronome
from rppg_engine.engine.runtime.shedding import Shed

OVERLOADED = Skip("overloaded")


class Driver:
    """Runs one node of one source: a single copy of it, or one per key."""

    def __init__(self, pattern: Node, keyed_inputs: Collection[str], on_period: bool) -> None:
        self.counters: Counter[str] = Counter()
        self._pattern = pattern
        self._ports = ports_of(pattern)
        self._per_key = runs_per_key(pattern, keyed_inputs)
        self._split_ports = [port for port in keyed_inputs if self._per_key and not self._ports.inputs[port].keyed]
        self._sheds_stale = on_period and not isinstance(pattern, Sink)
        self._output_is_elsewhere = isinstance(pattern, Periodic | Buffered) or self._ports.output is None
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
        with ExitStack() as stack:
            for key in list(self._nodes):
                stack.callback(self._drop, key)

    def _add(self, key: int) -> Any:
        node = self._nodes[key] = fresh(self._pattern)
        node.run_context = RunContext(counters=self.counters)
        try:
            node.open()
        except BaseException:
            del self._nodes[key]
            raise
        node.reset()
        return node

    def _drop(self, key: int) -> None:
        self._nodes.pop(key).close()

    def _is_new_epoch(self, tick: Tick) -> bool:
        return self._last is not None and tick.epoch != self._last.epoch

    def _enter(self, tick: Tick) -> None:
        if self._is_new_epoch(tick) and not isinstance(self._pattern, Sink):
            if self._per_key:
                self.close()
            else:
                self._nodes[NO_KEY].reset()
        self._last = tick

    def _process(self, tick: Tick, inputs: dict[str, Any]) -> Any:
        if self._sheds_stale and tick.max_latency and tick.lateness() > Shed.WINDOW.value:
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
        def values(body: Any) -> Iterable[Any]:
            return body.values() if isinstance(body, Keyed) else [body]

        held = [value for body in inputs.values() for value in values(body)]
        if all(isinstance(value, Skip) for value in held):
            return inputs
        # A node further up may have counted this window already.
        if OVERLOADED not in held:
            self.counters[Shed.WINDOW.counter] += 1
        return {
            port: Keyed(dict.fromkeys(body, OVERLOADED)) if isinstance(body, Keyed) else OVERLOADED
            for port, body in inputs.items()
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


def _gathered(value: Any, port: Port) -> Keyed[Any]:
    if not isinstance(value, Keyed):
        return Keyed({NO_KEY: value})
    if port.takes_keyed_skip:
        return value
    return Keyed({key: each for key, each in value.items() if not isinstance(each, Skip)})


class PeriodicDriver(Driver):
    def __init__(self, pattern: Periodic, keyed_inputs: Collection[str], on_period: bool) -> None:
        super().__init__(pattern, keyed_inputs, on_period)
        self._metronome = Metronome(pattern.period())
        self._emitted = 0
        self._without_keys: Any = Keyed()

    def feed(self, tick: Tick, inputs: dict[str, Any]) -> list[Message]:
        self._enter(tick)
        result = self._process(tick, inputs)
        self._without_keys = result if isinstance(result, Skip) else Keyed()
        return [self._emit(tick, time) for time in self._metronome.advance(tick.time)]

    def end(self, tick: Tick, end: End) -> list[Message]:
        times = self._metronome.advance(tick.time + END_TOLERANCE_SECONDS)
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


def driver_for(pattern: Node, keyed_inputs: Collection[str], on_period: bool) -> Driver:
    if isinstance(pattern, Periodic):
        return PeriodicDriver(pattern, keyed_inputs, on_period)
    return (BufferedDriver if isinstance(pattern, Buffered) else Driver)(pattern, keyed_inputs, on_period)
