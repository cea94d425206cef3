"""rppg-engine from Python: load or build a graph, run it, and iterate over what it gives."""

import mimetypes
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_engine import graphs
from rppg_engine.engine import Node, UsageError
from rppg_engine.engine.graph.document import Entry
from rppg_engine.engine.graph.loader import graph_names, load_graph
from rppg_engine.engine.graph.names import unknown
from rppg_engine.engine.graph.node_types import find_node_type
from rppg_engine.engine.graph.parameters import validated
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.message import Message
from rppg_engine.engine.runtime import streaming
from rppg_engine.engine.runtime.run import Run
from rppg_engine.nodes import CATALOG
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.video.pushed import PushedFrames, captures_of
from rppg_engine.tools.inputs import expand_inputs
from rppg_engine.tools.measuring.monitor import Monitor
from rppg_engine.tools.measuring.sink import MeasuringRun, measuring

__all__ = ["Graph", "Monitor", "load", "measure", "monitor", "node", "push", "records", "run", "tap"]

Location = str | os.PathLike[str]
Inputs = Location | Sequence[Location] | Mapping[str, str] | None


def find_graph(name: Location) -> Path:
    """A graph file, or else the shipped graph of that name: `bp_live`, `bp_live.yaml` or `graphs/bp_live.yaml`."""
    if ":/" in str(name):
        raise UsageError("name a graph first and then the source, as in: bp_live -i rtsp://...")
    path = Path(name)
    if (mimetypes.guess_type(path)[0] or "").startswith("video/"):
        raise UsageError(f"name a graph first and then the video, as in: heart_rate -i {name}")
    relative = Path(*path.parts[1:]) if path.parts[:1] == ("graphs",) else path
    for candidate in (path, graphs.FOLDER / relative, graphs.FOLDER / f"{relative}.yaml"):
        if candidate.exists() and not candidate.is_dir():
            return candidate
    shipped = graph_names([graphs.FOLDER]) + [f"examples/{each}" for each in graph_names([graphs.FOLDER / "examples"])]
    raise UsageError(f"{name}: no such file, and {unknown('shipped graph', path.stem, shipped)}")


def load(graph: Location, overrides: Mapping[str, Any] | None = None) -> Graph:
    """Read and check a graph file or a shipped graph. `overrides` is like `--set`: `{"window.seconds": 8}`."""
    return load_graph(find_graph(graph), CATALOG, overrides, [graphs.FOLDER])


def node(node_type: str, /, **parameters: Any) -> Node:
    """A node of a type as graph files name it, with its parameters checked, for `Graph.add`."""
    entries = {name: Entry(value, node_type, Path()) for name, value in parameters.items()}
    return validated(find_node_type(node_type, CATALOG, Path()), entries, Entry(None, node_type, Path()), "")


def run(graph: Graph | Location, inputs: Inputs = None) -> None:
    """Run the whole graph, its own outputs included, as `rppg-engine run` does."""
    Run(_graph(graph), _inputs(inputs)).execute()


def tap(graph: Graph | Location, inputs: Inputs, *nodes: str) -> Iterator[tuple[str, Message]]:
    """The messages of `nodes`, each with its node's name. Only what those nodes need is run."""
    return streaming.tap(_graph(graph), _inputs(inputs), nodes)


def records(graph: Graph | Location, inputs: Inputs = None) -> Iterator[dict[str, Any]]:
    """The graph's records as they come. Its own outputs are not run. Leaving the loop stops the run."""
    graph = _graph(graph)
    names = record_nodes(graph)
    if not names:
        raise UsageError(f"{graph.origin}: no node gives records; add one of type 'record', or use tap")
    messages = tap(graph, inputs, *names)
    return (row for _, (_, body) in messages if isinstance(body, Records) for row in body.rows)


def push(
    graph: Graph | Location,
    frames: Iterable[NDArray[np.uint8] | tuple[float, NDArray[np.uint8]]],
    fps: float | None = None,
) -> Iterator[dict[str, Any]]:
    """The records for RGB pictures of shape (height, width, 3): at `fps`, or each paired with its time in seconds."""
    graph = _graph(graph).copy()
    graph.sources = {}
    return records(graph.add(graph.source.name, PushedFrames(captures=captures_of(frames, fps))))


def measure(
    inputs: Inputs, *, graph: Graph | Location = "bp_live", seconds: float | None = None, waveform: bool = False
) -> list[dict[str, Any]]:
    """One result for each source and face, as `rppg-engine measure` gives them. The best measured face comes first."""
    sources = _inputs(inputs)
    sources = sources if isinstance(sources, Mapping) else expand_inputs(sources)
    running = MeasuringRun(measuring(_graph(graph), seconds, waveform), sources)
    running.run.execute()
    return running.results()


def monitor(
    graph: Graph | Location = "bp_live",
    *,
    on_record: Callable[[dict[str, Any]], None] | None = None,
    seconds: float | None = None,
    waveform: bool = False,
) -> Monitor:
    """A `Monitor` to `feed` pictures to, for programs that are called with each. It is `done` after good `seconds`."""
    return Monitor(measuring(_graph(graph), seconds, waveform), on_record)


def record_nodes(graph: Graph) -> list[str]:
    """The nodes whose records go no further than to sinks."""
    return graph.giving(Records, last=True)


def _graph(graph: Graph | Location) -> Graph:
    return graph if isinstance(graph, Graph) else load(graph)


def _inputs(inputs: Inputs) -> Sequence[str] | Mapping[str, str]:
    if inputs is None:
        return []
    named = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    sources = named if isinstance(named, Mapping) else [os.fspath(each) for each in named]
    # An empty list is a search that found nothing, and must not give the simulated camera's vitals.
    if not sources:
        raise UsageError("the list of sources is empty; None reads the graph's own, or the simulated camera")
    return sources
