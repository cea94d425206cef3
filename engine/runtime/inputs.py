"""A run's inputs: one source node for each, and none of them written over."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from rppg_engine.engine.errors import UsageError
from rppg_engine.engine.graph import limits
from rppg_engine.engine.graph.parameters import fresh
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.node import Sink, Source


def sources_for(graph: Graph, inputs: Sequence[str] | Mapping[str, str]) -> dict[str, Source]:
    pattern = graph.source.node
    assert isinstance(pattern, Source)
    try:
        if inputs and isinstance(inputs, Mapping):
            named = [(name, fresh(pattern, input=each)) for name, each in inputs.items()]
        else:
            named = [(each.name, each) for each in [fresh(pattern, input=each) for each in inputs] or [pattern]]
    except ValueError as error:
        raise UsageError(str(error)) from None
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            raise UsageError(f"two inputs have the name {name!r}; give each its own under 'sources' in the graph")
    if (live := sum(source.live for _, source in named)) > limits.SOURCES:
        raise UsageError(f"{live} live sources are over the limit of {limits.SOURCES}")
    for name, source in named:
        if source.output_type() != named[0][1].output_type():
            raise UsageError(f"{name} and {named[0][0]} hold different kinds of data; run each by itself")
    return dict(named)


def refuse_overwriting(graph: Graph, sources: Mapping[str, Source]) -> None:
    inputs = [Path(each) for each in (graph.origin, *(source.input for source in sources.values())) if each]
    written: dict[str, str] = {}
    for step in graph.steps.values():
        for path in step.node.writes():
            if any(_same_file(path, each) for each in inputs):
                raise UsageError(f"{path} is an input of this run, so it cannot be an output")
            if (other := written.get(real := os.path.realpath(path))) == step.name:
                raise UsageError(f"{path} is named for two outputs; give each a file of its own")
            if other:
                raise step.error(f"{other!r} writes {path} too")
            written[real] = step.name
            if len(sources) > 1 and not isinstance(step.node, Sink):
                raise UsageError(f"{path} can hold only one source; give -o a folder, or run each source by itself")


def _same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:  # One of them is not there, or is a URL.
        return False
