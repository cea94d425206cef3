"""What the command line asks for, in a form that another process or machine can load."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from rppg_engine.engine import UsageError
from rppg_engine.engine.graph.document import Entry
from rppg_engine.engine.graph.names import unknown
from rppg_engine.engine.graph.parameters import fresh, parameter_names, parameters_of, validated
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.nodes.records.builder import RecordBuilder
from rppg_engine.tools import api
from rppg_engine.tools.inputs import with_secrets

OUTPUT_NODE = "output"


@dataclass(frozen=True)
class Job:
    graph: str
    settings: Mapping[str, str] = field(default_factory=dict)
    waveform: bool = False
    start: float | None = None
    end: float | None = None
    """With `start`: the part of each source to read, in seconds."""
    ungated: bool = field(default=False, kw_only=True)

    def load(self, output: str | None = None) -> Graph:
        graph = api.load(self.graph, self.settings)
        if self.start is not None or self.end is not None:
            graph = with_span(graph, self.start, self.end)
        for extra in (name for name in ("waveform", "ungated") if getattr(self, name)):
            builders = [step for step in graph.steps.values() if isinstance(step.node, RecordBuilder)]
            if not builders:
                raise UsageError(f"--{extra}: {self.graph} has no node of type 'record'")
            graph.steps |= {step.name: replace(step, node=fresh(step.node, **{extra: True})) for step in builders}
        return graph if output is None else with_output(graph, output)


def with_output(graph: Graph, output: str) -> Graph:
    """`graph`, writing to `output`."""
    step = graph.steps.get(OUTPUT_NODE)
    if step is None or "path" not in parameter_names(type(step.node)):
        raise UsageError(f"-o sets the path of the node named {OUTPUT_NODE!r}, and {graph.origin} has no such node")
    values = parameters_of(step.node) | {"path": with_secrets(output, "-o")}
    entries = {name: Entry(value, "-o", Path()) for name, value in values.items()}
    node = validated(type(step.node), entries, entries["path"], "")
    return replace(graph, steps=graph.steps | {OUTPUT_NODE: replace(step, node=node)})


def with_span(graph: Graph, start: float | None, end: float | None) -> Graph:
    """`graph`, reading its sources from `start` to `end` seconds. None leaves the graph's own value."""
    step = graph.source
    if not {"start", "end"} <= set(parameter_names(type(step.node))):
        raise UsageError(f"--start and --end are for a video source, and {graph.origin} has none")
    try:
        node = fresh(step.node, **{name: at for name, at in (("start", start), ("end", end)) if at is not None})
    except ValueError as error:
        raise UsageError(str(error)) from None
    return replace(graph, steps=graph.steps | {step.name: replace(step, node=node)})


def add_recorders(graph: Graph, edges: Mapping[str, str]) -> None:
    """Record each named node's output to its file."""
    for name, path in edges.items():
        if name not in graph.steps:
            raise UsageError(f"--record: {unknown('node', name, graph.steps)}")
        graph.add(f"recorder-{name}", api.node("recorder", path=path), value=name)


def warn_of_unused(graph: Graph) -> None:
    for name in graph.unused():
        logging.getLogger(__name__).warning(
            "%s", graph.steps[name].error("no node takes its output, so it has no effect")
        )
