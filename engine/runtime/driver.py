"""Calling a node as its contract says: skips, keys, epochs and clocks. No transport, so a plain loop can use it."""

from collections.abc import Collection, Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple

from rppg_engine.engine.context import RunContext
from rppg_engine.engine.errors import RunError
from rppg_engine.engine.graph.parameters import fresh
from rppg_engine.engine.graph.ports import Port, ports_of
from rppg_engine.engine.graph.wiring import runs_per_key
from rppg_engine.engine.message import NO_KEY, End, Keyed, Message, Skip, Tick
from rppg_engine.engine.node import Buffered, Node, Periodic, Sink
from rppg_engine.engine.runtime.overload import OVERLOADED, Shed, longest_window_age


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
        held = [value for body in stale.values() for value in values_of(body)]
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
        return self._result(node, arguments)

    def _result(self, node: Node, arguments: dict[str, Any]) -> Any:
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


def values_of(body: Any) -> Iterable[Any]:
    return body.values() if isinstance(body, Keyed) else [body]


def _gathered(value: Any, port: Port) -> Keyed[Any]:
    if not isinstance(value, Keyed):
        return Keyed({NO_KEY: value})
    if port.takes_keyed_skip:
        return value
    return Keyed({key: each for key, each in value.items() if not isinstance(each, Skip)})
