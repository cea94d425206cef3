"""A bundle of trained weights: a folder with JSON, an ONNX net, the prompts' embeddings and a model card."""

import hashlib
import io
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pressure.stored import Positive, Stored
from rppg_engine.nodes.pressure.trust import Calibration, Territory, upgrade_calibration
from rppg_engine.nodes.pressure.wording import State, Thresholds

SHIPPED = Path(__file__).with_name("weights")
DESCRIPTION, NETWORK, EMBEDDINGS, CARD = "bundle.json", "network.onnx", "embeddings.npy", "MODEL_CARD.md"
BATCHES = {1: 8, 2: 2}
"""Observations in one pass of the exported net, by the bundle's version."""
Samples = Annotated[int, Field(ge=16, le=120)]
Stretch = Annotated[float, Field(ge=0, le=600)]


class Description(Stored):
    format: Literal["rppg-engine bp bundle"]
    version: Literal[1, 2]
    digest: str
    """SHA-256 of the net and the embeddings together."""
    encoder: str
    samples: Samples
    stretch: Stretch = 0
    """Seconds over which beats were averaged. Version 1 averaged none."""
    thresholds: Thresholds
    states: tuple[State | None, ...]
    """The recording states that occurred in training."""
    capture_hz: Positive
    """The lowest frame rate in training."""
    territory: Territory
    calibration: Annotated[Calibration, BeforeValidator(upgrade_calibration)]
    report: dict[str, Any]
    """The data, the split and the figures, as the model card shows them."""


def digest(network: bytes, embeddings: bytes) -> str:
    return hashlib.sha256(network + embeddings).hexdigest()


def describe(folder: Path | None) -> Description:
    """The description of the bundle in `folder`, or of the shipped one."""
    path = (folder or SHIPPED) / DESCRIPTION
    return _read_description(path, path.stat().st_mtime_ns if path.is_file() else None)


@cache
def _read_description(path: Path, _modified: int | None) -> Description:
    return Description.read(path, "a blood-pressure bundle")


class Network:
    """A bundle's net with its embedding table. One instance serves one thread."""

    def __init__(self, network: bytes, embeddings: bytes, batch: int) -> None:
        self._batch = batch
        self._net = cv2.dnn.readNetFromONNX(np.frombuffer(network, np.uint8))
        self._table: NDArray[np.float32] = np.load(io.BytesIO(embeddings), allow_pickle=False)

    @classmethod
    def load(cls, folder: Path | None) -> "Network":
        folder = folder or SHIPPED
        try:
            files = (folder / NETWORK).read_bytes(), (folder / EMBEDDINGS).read_bytes()
        except OSError as error:
            raise UsageError(f"{error.filename}: {error.strerror}") from None
        if digest(*files) != describe(folder).digest:
            raise UsageError(f"{folder}: {NETWORK} or {EMBEDDINGS} is damaged, or belongs to another bundle")
        return cls(*files, BATCHES[describe(folder).version])

    def deviations(self, signals: NDArray[np.float32], prompts: NDArray[np.int64]) -> NDArray[np.float32]:
        """Each observation's SBP and DBP less the population's, (observations, 2), in mmHg."""
        rows = np.arange(len(signals) + -len(signals) % self._batch) % len(signals)
        outputs = np.empty((rows.size, 2), np.float32)
        for batch in (slice(start, start + self._batch) for start in range(0, rows.size, self._batch)):
            self._net.setInput(signals[rows[batch]], "signals")
            self._net.setInput(self._table[prompts[rows[batch]]], "embeddings")
            outputs[batch] = self._net.forward()
        return outputs[: len(signals)]
