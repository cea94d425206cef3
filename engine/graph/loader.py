"""From a graph file, its includes and the user's overrides to a checked graph."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rppg_engine.engine.errors import UsageError
from rppg_engine.engine.graph import limits
from rppg_engine.engine.graph.document import Entry, read_document, read_setting
from rppg_engine.engine.graph.names import unknown
from rppg_engine.engine.graph.node_types import find_node_type
from rppg_engine.engine.graph.parameters import parameter_names, validated
from rppg_engine.engine.graph.wiring import Graph, Step
from rppg_engine.engine.node import WIRING_KEYS

FORMAT_VERSION = 1


def _seconds(value: Any) -> Any:
    match = re.fullmatch(r"([\d.]+) ?(ms|s)", value) if isinstance(value, str) else None
    return float(match[1]) / (1000 if match[2] == "ms" else 1) if match else value


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0, allow_inf_nan=False)]


@dataclass
class Settings:
    """The keys of a graph file that hold one value."""

    max_latency: Seconds = Graph.max_latency
    stall_timeout: Seconds | None = None

    def __post_init__(self) -> None:
        if self.max_latency > 30:
            raise ValueError("max_latency is in seconds, up to 30; write 0.25 or 250ms")


_TOP_KEYS = ("version", "include", "nodes", "sources", "defaults", *parameter_names(Settings))


@dataclass
class _Draft:
    """The entries of all files, later ones over earlier ones."""

    folders: Sequence[Path]
    settings: dict[str, Entry] = field(default_factory=dict)
    defaults: dict[str, Entry] = field(default_factory=dict)
    sources: dict[str, Entry] = field(default_factory=dict)
    nodes: dict[str, tuple[Entry, dict[str, Entry]]] = field(default_factory=dict)
    files_read: int = 0

    def read(self, path: Path, including: tuple[Path, ...] = ()) -> None:
        document = read_document(path).mapping("a graph")
        if "version" in document and document["version"].plain(typed=True) not in (FORMAT_VERSION, str(FORMAT_VERSION)):
            raise document["version"].error(f"this release reads graphs of version {FORMAT_VERSION}")
        for key, entry in document.items():
            if key not in _TOP_KEYS:
                raise entry.error(unknown("key", key, _TOP_KEYS))
        if "include" in document:
            self._include(document["include"], (*including, path.resolve()))
        self.settings |= {key: document[key] for key in parameter_names(Settings) if key in document}
        if "defaults" in document:
            self.defaults |= document["defaults"].mapping("'defaults'")
        if "sources" in document:
            self.sources = document["sources"].mapping("'sources'")
        if "nodes" in document:
            for name, entry in document["nodes"].mapping("'nodes'").items():
                self._define(name, entry)

    def _include(self, entry: Entry, including: tuple[Path, ...]) -> None:
        for value in entry.value if isinstance(entry.value, list) else [entry.value]:
            name = Entry(value, entry.origin, entry.folder).text("an include")
            # A file may bear the name of the shipped graph that it builds on.
            found = [*_candidates(name, [entry.folder, *self.folders])]
            path = next((each for each in found if each.resolve() not in including), None)
            if path is None:
                cycle = f"{name!r} includes itself"
                raise entry.error(cycle if found else unknown("graph", name, graph_names(self.folders)))
            self.files_read += 1
            if self.files_read > limits.INCLUDES:
                raise entry.error(f"more includes than the limit of {limits.INCLUDES}")
            self.read(path, including)

    def _define(self, name: str, entry: Entry) -> None:
        keys = entry.mapping(f"node {name!r}")
        if "type" in keys:
            self.nodes[name] = (entry, keys)
        elif name in self.nodes:
            self._change(name, keys)
        else:
            raise entry.error(f"node {name!r} has no 'type', so it changes an {unknown('node', name, self.nodes)}")

    def _change(self, name: str, changes: dict[str, Entry]) -> None:
        keys = self.nodes[name][1]
        if "inputs" in keys and "inputs" in changes:
            wiring = keys["inputs"].mapping("'inputs'") | changes["inputs"].mapping("'inputs'")
            changes["inputs"].value = wiring
        keys |= changes

    def override(self, key: str, value: Any) -> None:
        origin = f"--set {key}"
        entry = read_setting(value, origin) if isinstance(value, str) else Entry(value, origin, Path())
        name, _, parameter = key.partition(".")
        if not parameter:
            if key not in parameter_names(Settings):
                raise entry.error(f"write NODE.PARAM=VALUE, or set one of {', '.join(parameter_names(Settings))}")
            self.settings[key] = entry
        elif name in self.nodes:
            self._change(name, {parameter: entry})
        elif name == "defaults":
            self.defaults[parameter] = entry
        else:
            raise entry.error(unknown("node", name, self.nodes))


def _candidates(name: str, folders: Sequence[Path]) -> list[Path]:
    return [path for folder in folders for path in (folder / name, folder / f"{name}.yaml") if path.is_file()]


def graph_names(folders: Sequence[Path]) -> list[str]:
    return sorted(path.stem for folder in folders for path in folder.glob("*.yaml"))


def load_graph(
    path: Path, catalog: Mapping[str, str], overrides: Mapping[str, Any] | None = None, folders: Sequence[Path] = ()
) -> Graph:
    """Read and check a graph. No node is opened.

    `catalog` maps node types to `module:Class`, `overrides` maps `NODE.PARAM` to values, and `folders` are searched
    for includes that do not lie beside the file.
    """
    draft = _Draft(folders)
    draft.read(path)
    for key, value in (overrides or {}).items():
        draft.override(key, value)
    if len(draft.nodes) > limits.NODES:
        raise UsageError(f"{path}: {len(draft.nodes)} nodes are over the limit of {limits.NODES}")
    settings = validated(Settings, draft.settings, draft.settings.get("max_latency", Entry(None, str(path), path)), "")
    steps = {name: _step(name, entry, keys, draft.defaults, catalog) for name, (entry, keys) in draft.nodes.items()}
    parameters = {name for step in steps.values() for name in parameter_names(type(step.node))}
    for name, entry in draft.defaults.items():
        if name not in parameters and name != "process":
            raise entry.error(unknown("parameter", name, parameters))
    sources = {name: entry.text(f"source {name!r}") for name, entry in draft.sources.items()}
    graph = Graph(steps, settings.max_latency, settings.stall_timeout, sources, str(path))
    graph.check()
    return graph


def _step(
    name: str, entry: Entry, keys: dict[str, Entry], defaults: dict[str, Entry], catalog: Mapping[str, str]
) -> Step:
    subject = f"node {name!r}: "
    type_name = keys["type"].text(subject + "'type'")
    try:
        cls = find_node_type(type_name, catalog, keys["type"].folder)
    except UsageError as error:
        raise keys["type"].error(f"{subject}{error}") from None
    known = [*parameter_names(cls), *WIRING_KEYS]
    keys = {key: value for key, value in defaults.items() if key in known} | keys
    for key, value in keys.items():
        if key not in known and key in vars(cls):
            raise value.error(f"{subject}annotate {cls.__name__}.{key}, as in `{key}: float`, to make it a parameter")
        if key not in known:
            raise value.error(subject + unknown("parameter", key, known))
    node = validated(cls, {key: value for key, value in keys.items() if key not in WIRING_KEYS}, entry, subject)
    wiring = keys["inputs"].mapping(subject + "'inputs'") if "inputs" in keys else {}
    label = keys.get("process")
    return Step(
        name,
        node,
        inputs={port: each.text(f"{subject}the input {port!r}") for port, each in wiring.items() if each.value},
        process=label.text(subject + "'process'") if label and label.value is not None else None,
        origins={"": entry.origin} | {port: each.origin for port, each in wiring.items()},
    )
