"""Finished pieces of a training run, kept so that the same command carries on where it stopped."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import UsageError
from rppg_engine.engine.files.fingerprint import fingerprint
from rppg_engine.engine.files.output import Output, writing
from rppg_engine.engine.graph.parameters import parameters_of
from rppg_engine.engine.graph.wiring import Graph

Arrays = dict[str, NDArray[Any]]
FOLDER = "checkpoints"
_VERSION = 2


class Checkpoints:
    """Each is named after all that it depends on, so none outlives a change of data or settings."""

    def __init__(self, output: Path) -> None:
        self._folder = output / FOLDER
        self.reused = 0

    def get(self, depends_on: tuple[object, ...], compute: Callable[[], Arrays]) -> Arrays:
        path = self._folder / f"{fingerprint(_VERSION, *depends_on)}.npz"
        if path.exists():
            self.reused += 1
            with np.load(path, allow_pickle=False) as stored:
                return dict(stored)
        arrays = compute()
        with writing(self._folder):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # they hold people's pulses and pressures
        with Output(path) as output:
            np.savez(output.draft, allow_pickle=False, **arrays)
        return arrays

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def video_key(video: Path, graph: Graph, node: str) -> tuple[object, ...]:
    """All that the output of `node` for `video` depends on."""
    try:
        status = video.stat()
    except OSError as error:
        raise UsageError(f"{video}: {error.strerror}") from None
    settings = [(name, parameters_of(step.node)) for name, step in graph.upstream_of([node]).steps.items()]
    return str(video.resolve()), status.st_size, status.st_mtime_ns, settings
