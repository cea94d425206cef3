"""The state of a training run after its latest epoch, kept so that the same command carries on from there."""

import pickle
from pathlib import Path
from typing import Any

import torch

from rppg_engine.engine import UsageError
from rppg_engine.engine.files.output import Output


class Checkpoint:
    """`identity` stands for the footage and the settings. A file from any other run is refused, and left as it is."""

    def __init__(self, path: Path, identity: str) -> None:
        self._path, self._identity = path, identity
        self.state: dict[str, Any] = {}
        """Empty until an epoch has been saved."""
        if path.exists():
            try:
                self.state = dict(torch.load(path, map_location="cpu", weights_only=True))
            except (EOFError, LookupError, RuntimeError, TypeError, ValueError, pickle.UnpicklingError):
                raise UsageError(f"{path}: not a checkpoint of `train relight`; delete it to start anew") from None
            if self.state.get("identity") != identity:
                raise UsageError(f"{path}: from a run with other data or settings; repeat those, or delete it")

    def save(self, **state: Any) -> None:
        self.state = {"identity": self._identity, **state}
        with Output(self._path, keep_earlier=False) as output, output.draft.open("wb") as file:
            torch.save(self.state, file)
