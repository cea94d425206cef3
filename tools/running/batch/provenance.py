"""What a result depends on, in short: the graph's settings, the files that they name, and the input."""

import inspect
import json
import os
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from rppg_engine import graphs
from rppg_engine.engine import Sink
from rppg_engine.engine.files.fingerprint import fingerprint
from rppg_engine.engine.graph.parameters import changed_parameters, parameters_of
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.tools import api
from rppg_engine.tools.running.jobs import OUTPUT_NODE

# Read from each end of a file. With its size and time that tells two files apart, and a large archive stays quick.
_SAMPLE_BYTES = 1 << 14

Outline = dict[str, tuple[str, dict[str, str], dict[str, Any]]]
"""By node: its class, the producers of its inputs, and the parameters that differ from their defaults."""


class State(NamedTuple):
    """Some files as they are now."""

    digest: str
    modified: float
    """Unix time of the newest."""

    def __or__(self, other: "State") -> "State":
        return State(fingerprint(self.digest, other.digest), max(self.modified, other.modified))


def state_of(paths: Iterable[Path]) -> State:
    """A folder stands for the sizes and times of the files directly in it. Raises `OSError` for a missing path."""
    parts: list[object] = []
    modified = 0.0
    for path in paths:
        for file in sorted(each for each in path.glob("[!.]*") if each.is_file()) if path.is_dir() else [path]:
            status = file.stat()
            parts.append((file.name, status.st_size, status.st_mtime_ns))
            modified = max(modified, status.st_mtime)
        if path.is_file():
            with path.open("rb") as content:
                start = content.read(_SAMPLE_BYTES)
                content.seek(max(0, content.seek(0, os.SEEK_END) - _SAMPLE_BYTES))
                parts.append(sha256(start + content.read()).hexdigest())
    return State(fingerprint(*parts), modified)


def files_read(graph: Graph) -> Iterator[Path]:
    """What the graph's parameters name, such as a profile or weights, and the code of its custom nodes."""
    for name in _outline(graph):
        node = graph.steps[name].node
        given = parameters_of(node)
        for value in (given[parameter] for parameter in changed_parameters(node)):
            values = value if isinstance(value, tuple) else (value,)
            yield from (each for each in values if isinstance(each, Path) and each.exists())
        # A method knows its file even where the module was loaded by path and has no name.
        for method in filter(inspect.isfunction, vars(type(node)).values()):
            if (
                not type(node).__module__.startswith("rppg_engine.")
                and (code := Path(inspect.getfile(method))).is_file()
            ):
                yield code
                break


def settings_of(graph: Graph) -> str:
    output = graph.steps[OUTPUT_NODE]
    parameters = changed_parameters(output.node)
    parameters.pop("path", None)
    return _digest(_outline(graph) | {OUTPUT_NODE: (type(output.node).__name__, dict(output.producers), parameters)})


def matches_version_1(graph: Graph, digest: str) -> bool:
    """Whether release 0.1.0 would have noted `digest` for the command that now gives `graph`.

    The shipped graphs have changed since, so what the user changes in one of them is applied to it as it was then.
    """
    ours = _outline(graph)
    shipped = json.loads(Path(__file__).with_name("version_1_graphs.json").read_bytes())
    as_then = (
        _rebased(ours, _outline(api.load(graphs.FOLDER / f"{name}.yaml")), then) for name, then in shipped.items()
    )
    return _digest(ours) == digest or any(_digest(each) == digest for each in as_then)


def _rebased(ours: Outline, now: Outline, then: Outline) -> Outline:
    def changes(mine: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in mine.items() if key not in base or base[key] != value}

    rebased = {}
    for name, (cls, producers, parameters) in ours.items():
        if name in then and name in now and cls == now[name][0]:
            old, new = then[name], now[name]
            kept = {key: value for key, value in old[2].items() if key in parameters or key not in new[2]}
            rebased[name] = (old[0], old[1] | changes(producers, new[1]), kept | changes(parameters, new[2]))
        elif ours[name] != now.get(name):
            rebased[name] = ours[name]
    return {name: step for name, step in then.items() if name not in now} | rebased


def _outline(graph: Graph) -> Outline:
    return {
        name: (type(step.node).__name__, dict(step.producers), changed_parameters(step.node))
        for name, step in sorted(graph.steps.items())
        if name != OUTPUT_NODE and not isinstance(step.node, Sink)
    }


def _digest(outline: Outline) -> str:
    parts = [(name, *outline[name]) for name in sorted(outline)]
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
