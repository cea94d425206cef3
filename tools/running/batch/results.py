"""A folder of results: which file each input gets, and which of them are finished."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rppg_engine.engine import RunError, Sink, UsageError
from rppg_engine.engine.files.output import write_file
from rppg_engine.engine.graph.parameters import changed_parameters
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.tools.running.jobs import OUTPUT_NODE, expand_inputs, is_pattern

STAMP_NAME = ".rppg-engine.json"
STAMP_VERSION = 1


@dataclass(frozen=True)
class Item:
    source: str
    result: Path

    @property
    def unfinished(self) -> Path:
        """Where the result lies while it is written, and what is kept of an input that broke."""
        return self.result.with_suffix(f".unfinished{self.result.suffix}")

    def is_finished(self) -> bool:
        try:
            return self.result.stat().st_mtime >= Path(self.source).stat().st_mtime
        except OSError:
            return False

    def settle(self, succeeded: bool) -> None:
        if succeeded:
            self.unfinished.replace(self.result)
        elif self.unfinished.exists() and not self.unfinished.stat().st_size:
            self.unfinished.unlink()


def plan_items(inputs: Sequence[str], folder: Path, suffix: str | None) -> list[Item]:
    """Results mirror the folders below a pattern's fixed start. With no `suffix`, a result keeps its input's."""
    items: dict[Path, Item] = {}
    for text in inputs:
        path = Path(text).expanduser()
        start = next(parent for parent in (*path.parents, Path()) if not is_pattern(str(parent)))
        for source in expand_inputs([text]):
            if is_pattern(text) and folder.resolve() in Path(source).resolve().parents:
                if folder.resolve() in (start.resolve(), *start.resolve().parents):
                    raise UsageError(f"-o {folder} holds the inputs; give the results a folder of their own")
                continue  # An earlier run's result.
            name = Path(source).relative_to(start) if is_pattern(text) else Path(Path(source).absolute().name)
            item = Item(source, folder / f"{name}{suffix or ''}")
            other = items.setdefault(item.result, item)
            if Path(other.source).resolve() != Path(source).resolve():
                both = f"{other.source} and {source} would both be written to {item.result}"
                raise UsageError(f"{both}; give one quoted pattern that covers them, such as 'archive/**/*.mp4'")
    sources = {Path(item.source).resolve() for item in items.values()}
    for item in items.values():
        if sources & {item.result.resolve(), item.unfinished.resolve()}:
            raise UsageError(f"{item.result} is an input of this run, so it cannot be an output")
    return list(items.values())


def claim_folder(folder: Path, graph: Graph, items: Sequence[Item]) -> None:
    """Note what makes these results, so that a rerun never takes another graph's or input's files for finished."""
    path = folder / STAMP_NAME
    sources = {str(item.result.relative_to(folder)): os.path.relpath(item.source, folder) for item in items}
    stamp: dict[str, Any] = {"version": STAMP_VERSION, "graph": _fingerprint(graph), "sources": sources}
    try:
        earlier = json.loads(path.read_bytes()) if path.exists() else stamp | {"sources": {}}
        if earlier["version"] != STAMP_VERSION:
            raise UsageError(f"{path} has version {earlier['version']}, and this release reads {STAMP_VERSION}")
        for name in (name for name in {*sources, *earlier["sources"]} if (folder / name).exists()):
            if name not in earlier["sources"]:
                raise UsageError(f"{folder / name} is in the way, and no earlier run made it; choose another folder")
            if earlier["graph"] != stamp["graph"]:
                raise UsageError(f"{folder} holds results of another graph or other settings; choose another folder")
            if sources.get(name, earlier["sources"][name]) != earlier["sources"][name]:
                raise UsageError(f"{folder / name} is the result of another input; choose another folder")
        made = {source: name for name, source in earlier["sources"].items() if (folder / name).exists()}
        for name, source in sources.items():
            if made.get(source, name) != name and Path(made[source]).suffix == Path(name).suffix:
                raise UsageError(f"{folder / made[source]} is that input's result already; use the same pattern again")
        for item in items:
            item.result.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, json.dumps(stamp | {"sources": earlier["sources"] | sources}), keep_earlier=False)
    except OSError as error:
        raise RunError(f"cannot use {error.filename}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError):
        raise RunError(f"{path} is damaged; choose another folder") from None


def _fingerprint(graph: Graph) -> str:
    parts = [
        (name, type(step.node).__name__, step.producers, changed_parameters(step.node))
        for name, step in sorted(graph.steps.items())
        if name != OUTPUT_NODE and not isinstance(step.node, Sink)
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
