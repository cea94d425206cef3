"""A folder of results: what made each of them, and so which are finished."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from rppg_engine.engine import RunError, UsageError
from rppg_engine.engine.files.output import OutputFolder, write_file, writing
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.tools.running.batch import provenance
from rppg_engine.tools.running.batch.results import Item

STAMP_NAME = ".rppg-engine.json"
STAMP_VERSION = 2
# One line for each result as it is finished. Rewriting the stamp each time would take quadratic time.
JOURNAL_NAME = ".rppg-engine.journal"


class Stamp(BaseModel):
    version: int = STAMP_VERSION
    graph: str = ""
    """A digest of the graph's settings."""
    sources: dict[str, str] = {}
    """By result: its input, relative to the folder."""
    states: dict[str, str | None] = {}
    """By finished result: a digest of the files that it was made from. None if version 1, which noted none, made it."""


class ResultsFolder:
    """Sole use of `path` for the results of `graph`. Refused if the folder holds results of anything else."""

    def __init__(self, path: Path, graph: Graph, items: Sequence[Item]) -> None:
        self._path, self._journal = path, path / JOURNAL_NAME
        self._folder = OutputFolder(path)
        try:
            with writing(path):
                self._stamp = self._read_stamp()
                self._claim(graph, items)
                settings = provenance.state_of(provenance.files_read(graph))
                # Taken before the work, so that an input that changes meanwhile is read again next time.
                self._states = {item: self._state(item, settings) for item in items}
                self.pending = [item for item in items if not self._is_finished(item)]
                self._write_stamp()
        except BaseException:
            self._folder.close()
            raise

    def settle(self, item: Item, succeeded: bool) -> None:
        item.settle(succeeded)
        if succeeded and (state := self._states[item]):
            self._stamp.states[self._name(item)] = state.digest
            with writing(self._path), self._journal.open("a") as journal:
                journal.write(json.dumps([self._name(item), state.digest]) + "\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        with self._folder, suppress(RunError):  # On a full disk the journal stays, and holds the same.
            self._write_stamp()

    def _name(self, item: Item) -> str:
        return str(item.result.relative_to(self._path))

    def _state(self, item: Item, settings: provenance.State) -> provenance.State | None:
        try:
            return provenance.state_of([Path(item.source)]) | settings
        except OSError:  # Its run will name the cause.
            return None

    def _is_finished(self, item: Item) -> bool:
        name, state, states = self._name(item), self._states[item], self._stamp.states
        if state is None or not item.result.exists() or item.result.stat().st_mtime < state.modified:
            return False
        if name in states and states[name] is None:
            states[name] = state.digest
        return states.get(name) == state.digest

    def _claim(self, graph: Graph, items: Sequence[Item]) -> None:
        folder, stamp, settings = self._path, self._stamp, provenance.settings_of(graph)
        sources = {self._name(item): os.path.relpath(item.source, folder) for item in items}
        present = {name for name in {*sources, *stamp.sources} if (folder / name).exists()}
        for name in present - stamp.sources.keys():
            raise UsageError(f"{folder / name} is in the way, and no earlier run made it; choose another folder")
        same = provenance.matches_version_1(graph, stamp.graph) if stamp.version == 1 else stamp.graph == settings
        if present and not same:
            raise UsageError(f"{folder} holds results of another graph or other settings; choose another folder")
        made = {stamp.sources[name]: name for name in present}
        for name, source in sources.items():
            if name in present and stamp.sources[name] != source:
                raise UsageError(f"{folder / name} is the result of another input; choose another folder")
            if made.get(source, name) != name and Path(made[source]).suffix == Path(name).suffix:
                raise UsageError(f"{folder / made[source]} is that input's result already; use the same pattern again")
        for item in items:
            item.result.parent.mkdir(parents=True, exist_ok=True)
        states = dict.fromkeys(present) if stamp.version == 1 else stamp.states
        kept = {name: state for name, state in states.items() if name in present}
        self._stamp = Stamp(graph=settings, sources=stamp.sources | sources, states=kept)

    def _read_stamp(self) -> Stamp:
        path = self._path / STAMP_NAME
        try:
            # By way of `json`, which unlike pydantic's parser takes a file name that is not UTF-8.
            stamp = Stamp.model_validate(json.loads(path.read_bytes())) if path.exists() else Stamp()
        except (ValueError, ValidationError, RecursionError):
            raise RunError(f"{path} is damaged; choose another folder") from None
        if not 1 <= stamp.version <= STAMP_VERSION:
            raise UsageError(f"{path} has version {stamp.version}, and this release reads 1 to {STAMP_VERSION}")
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            with suppress(ValueError, TypeError):  # A torn line costs one result, which is made again.
                stamp.states.update([json.loads(line)])
        return stamp

    def _write_stamp(self) -> None:
        write_file(self._path / STAMP_NAME, json.dumps(dict(self._stamp), sort_keys=True), keep_earlier=False)
        with writing(self._journal):
            self._journal.unlink(missing_ok=True)
