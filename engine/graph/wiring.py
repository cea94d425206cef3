"""A graph: named nodes and their wiring, checked before anything runs."""

import dataclasses
import graphlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from rppg_engine.engine.errors import UsageError
from rppg_engine.engine.graph import limits
from rppg_engine.engine.graph.names import unknown
from rppg_engine.engine.graph.ports import Port, Ports, ports_of
from rppg_engine.engine.message import Payload
from rppg_engine.engine.node import Buffered, Node, Periodic, Sink, Source


@dataclass(frozen=True)
class Step:
    """A node in its place. The node is a pattern: a run works on copies of it."""

    name: str
    node: Node
    inputs: Mapping[str, str] = field(default_factory=dict)
    """Port: `node.port`, or just `node`."""
    process: str | None = None
    origins: Mapping[str, str] = field(default_factory=dict)
    """`file:line` of each input, and of the node itself under the empty name."""

    @property
    def ports(self) -> Ports:
        return ports_of(self.node)

    @property
    def producers(self) -> dict[str, str]:
        return {port: reference.partition(".")[0] for port, reference in self.inputs.items()}

    def error(self, cause: str, port: str = "") -> UsageError:
        origin = self.origins.get(port) or self.origins.get("")
        return UsageError(f"{origin + ': ' if origin else ''}node {self.name!r}: {cause}")


@dataclass(frozen=True)
class Stream:
    """What a node's output is like."""

    clock: str
    """The node whose ticks it follows."""
    keyed: bool
    period: float | None = None
    driver: str | None = None
    """For a periodic stream, the clock whose ticks move it on."""


@dataclass
class Graph:
    steps: dict[str, Step] = field(default_factory=dict)
    max_latency: float = 0.25
    """Seconds that a live source's results may take."""
    stall_timeout: float | None = None
    """Seconds on one tick after which a node counts as hung; by default 60 for a file and 5 for a live source."""
    sources: dict[str, str] = field(default_factory=dict)
    """Name: input, for a run that is given no inputs."""
    origin: str = "graph"

    def add(self, name: str, node: Node, /, process: str | None = None, **inputs: str) -> "Graph":
        """Add `node`, or put it in the place of the one called `name`. Each keyword wires a port to a node."""
        if not isinstance(node, Node):
            raise UsageError(f"node {name!r}: give an instance of a Node class, as in MyNode(), not {node!r}")
        self.steps[name] = Step(name, node, inputs, process)
        return self

    def copy(self) -> "Graph":
        return dataclasses.replace(self, steps=dict(self.steps))

    def upstream_of(self, names: Collection[str]) -> "Graph":
        """The part of the graph that these nodes need."""
        needed = set(names)
        for name in needed - set(self.steps):
            raise UsageError(f"{self.origin}: {unknown('node', name, self.steps)}")
        for name in reversed(self.check()):
            if name in needed:
                needed.update(self.steps[name].producers.values())
        return dataclasses.replace(self, steps={name: step for name, step in self.steps.items() if name in needed})

    def giving(self, payload: type[Payload], last: bool = False) -> list[str]:
        """The nodes whose output is a `payload`, producers first. With `last`, those that feed no other such node."""
        names = [name for name in self.check() if (port := self.steps[name].ports.output) and port.payload is payload]
        taken = {producer for name in names for producer in self.steps[name].producers.values()} if last else set()
        return [name for name in names if name not in taken]

    def unused(self) -> list[str]:
        """The nodes whose output nothing takes."""
        used = {producer for step in self.steps.values() for producer in step.producers.values()}
        return [name for name, step in self.steps.items() if step.ports.output and name not in used]

    def starting_at(self, name: str, source: Source) -> "Graph":
        """The part of the graph behind the node `name`, with `source` in its place. Optional inputs may be lost."""
        before = self.upstream_of([name]).steps
        steps = {name: Step(name, source)} | {key: step for key, step in self.steps.items() if key not in before}
        for step in list(steps.values()):
            missing = {port: producer for port, producer in step.producers.items() if producer not in steps}
            for port, producer in missing.items():
                if not step.ports.inputs[port].optional:
                    raise step.error(f"it also needs {producer!r}, and only the output of {name!r} is at hand", port)
            inputs = {port: reference for port, reference in step.inputs.items() if port not in missing}
            steps[step.name] = dataclasses.replace(step, inputs=inputs)
        return dataclasses.replace(self, steps=steps)

    @property
    def source(self) -> Step:
        sources = [step for step in self.steps.values() if isinstance(step.node, Source)]
        if not sources:
            raise UsageError(f"{self.origin}: the graph has no source node, such as one of type 'video'")
        if len(sources) > 1:
            raise sources[1].error("a graph has one source node; list several inputs under 'sources' or repeat -i")
        return sources[0]

    def check(self) -> dict[str, Stream]:
        """Refuse wrong wiring. Gives each node's stream, producers before their consumers."""
        if len(self.steps) > limits.NODES:
            raise UsageError(f"{self.origin}: {len(self.steps)} nodes are over the limit of {limits.NODES}")
        for step in self.steps.values():
            self._check_step(step)
        source, output = self.source, self.source.ports.output
        streams = {source.name: Stream(source.name, keyed=bool(output and output.keyed))}
        order = graphlib.TopologicalSorter({name: step.producers.values() for name, step in self.steps.items()})
        try:
            for name in order.static_order():
                streams[name] = streams.get(name) or _stream_of(self.steps[name], streams)
        except graphlib.CycleError as error:
            cycle = error.args[1]
            raise self.steps[cycle[0]].error(f"the graph has a cycle: {' -> '.join(cycle)}") from None
        return streams

    def _check_step(self, step: Step) -> None:
        if not re.fullmatch(r"[\w-]{1,64}", step.name):
            raise step.error("a name has up to 64 letters, digits, '_' and '-'")
        try:
            ports = step.ports.inputs
        except UsageError as error:
            raise step.error(str(error)) from None
        for name in step.inputs:
            if name not in ports:
                raise step.error(unknown("input", name, ports), name)
            self._check_edge(step, ports[name])
        for port in ports.values():
            if port.name not in step.inputs and not port.optional:
                raise step.error(f"the input {port.name!r} ({port.payload.__name__}) is not connected")

    def _check_edge(self, step: Step, port: Port) -> None:
        producer, _, output_name = step.inputs[port.name].partition(".")
        if producer not in self.steps:
            raise step.error(unknown("node", producer, self.steps), port.name)
        try:
            output = self.steps[producer].ports.output
        except UsageError as error:
            raise self.steps[producer].error(str(error)) from None
        if output is None or isinstance(self.steps[producer].node, Sink):
            raise step.error(f"{producer!r} has no output: its process method names no return type", port.name)
        if output.payload is Payload and isinstance(self.steps[producer].node, Source):
            return  # Checked again once the run knows its input.
        if output_name not in ("", output.name):
            raise step.error(f"{producer!r} has no output {output_name!r}; write {producer}.{output.name}", port.name)
        if not issubclass(output.payload, port.payload):
            mismatch = f"{port.payload.__name__}, but {producer}.{output.name} is a {output.payload.__name__}"
            raise step.error(f"the input {port.name!r} takes a {mismatch}", port.name)


def _stream_of(step: Step, streams: Mapping[str, Stream]) -> Stream:
    ports = step.ports
    inputs = {port: streams[producer] for port, producer in step.producers.items()}
    joined = {port: stream for port, stream in inputs.items() if not ports.inputs[port].latest}
    if not joined:
        raise step.error("connect at least one input")
    first_port, first = next(iter(joined.items()))
    for port, stream in inputs.items():
        if port not in joined and (stream.driver != first.clock or isinstance(step.node, Sink)):
            # Any other stream could need ticks that this node's own waiting holds back.
            raise step.error(f"{port!r} takes a periodic stream that is made from the ticks of {first.clock!r}", port)
        if port in joined and stream.clock != first.clock:
            clocks = f"{first_port!r} ticks with {first.clock!r} and {port!r} with {stream.clock!r}"
            raise step.error(f"its inputs cannot be joined: {clocks}", port)
    splits = ports.output is not None and ports.output.keyed
    per_key = runs_per_key(step.node, [port for port, stream in joined.items() if stream.keyed])
    if splits and per_key:
        raise step.error("a node that runs once per key cannot return Keyed; take its inputs as Keyed too")
    if isinstance(step.node, Periodic):
        return Stream(step.name, splits or per_key, step.node.period(), first.clock)
    if isinstance(step.node, Buffered):
        return Stream(step.name, splits)
    return Stream(first.clock, splits or per_key, first.period, first.driver)


def runs_per_key(node: Node, keyed_inputs: Collection[str]) -> bool:
    ports = ports_of(node).inputs
    return not isinstance(node, Sink | Buffered) and any(not ports[port].keyed for port in keyed_inputs)
