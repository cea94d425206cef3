"""Finished pieces of a training run, kept so that the same command carries on where it stopped."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine.files.fingerprint import fingerprint
from rppg_engine.engine.files.output import Output, writing

Arrays = dict[str, NDArray[Any]]
FOLDER = "checkpoints"
_VERSION = 1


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
