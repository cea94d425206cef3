"""The node that cuts a window into CALM-BP's observations."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Node, Skip, Tick
from rppg_engine.nodes.face.regions import forehead_weights
from rppg_engine.nodes.pressure import bundle
from rppg_engine.nodes.pressure.bundle import Samples
from rppg_engine.nodes.pressure.observation import CONTEXT_SECONDS, GREEN, VARIATION, Observed, observe
from rppg_engine.nodes.pressure.payloads import Observations
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.signal.arrays import to_host
from rppg_engine.nodes.signal.payloads import Window

_LEAST_VISIBLE = 0.1  # share of the forehead


class Observer(Node):
    """Window and HeartRate in; out, the forehead's cleaned Observations, one around each whole second.

    Successive windows share all observations but one, and each is computed once. Without an `ok` rate it does no
    work. It skips with `no_forehead` when hair, a cap or a gap leaves none usable, and `short_window` under 4 s.
    """

    bundle: Path | None = None
    """The folder that `train bp` wrote; the shipped weights if unset. Set it for all nodes as `defaults.bundle`."""
    samples: Samples | None = None
    """Samples in an observation of 2 s. Unset, it is the bundle's: 60 as shipped, 21 in the paper."""

    def open(self) -> None:
        self._samples = self.samples or bundle.describe(self.bundle).samples

    def reset(self) -> None:
        self._known: dict[int, Observed | None] = {}

    def process(self, window: Window, heart_rate: HeartRate, tick: Tick) -> Observations | Skip:
        if heart_rate.status != "ok" or heart_rate.bpm is None:
            return Skip(heart_rate.status)
        start = tick.time - window.rgb.shape[-1] / window.rate_hz
        seconds = range(math.ceil(start + CONTEXT_SECONDS / 2), math.floor(tick.time - CONTEXT_SECONDS / 2) + 1)
        if not seconds:
            return Skip("short_window")
        self._known = {
            second: self._known[second]
            if second in self._known
            else self._observe(window, second - start, heart_rate.bpm)
            for second in seconds
        }
        usable = {float(second): observed for second, observed in self._known.items() if observed is not None}
        if not usable:
            return Skip("no_forehead")
        signals, descriptors = (np.concatenate(arrays) for arrays in zip(*usable.values(), strict=True))
        return Observations(tuple(usable), signals, descriptors, min(window.capture_hz, window.rate_hz))

    def _observe(self, window: Window, middle: float, bpm: float) -> Observed | None:
        length = int(CONTEXT_SECONDS * window.rate_hz)
        first = min(max(round(middle * window.rate_hz - length / 2), 0), window.rgb.shape[-1] - length)
        rgb, weight, motion = (
            to_host(array[..., first : first + length]) for array in (window.rgb, window.weight, window.motion)
        )
        forehead = forehead_trace(rgb, weight)
        if forehead is None:
            return None
        observed = observe(forehead[None], motion[None], np.array([bpm], np.float32), window.rate_hz, self._samples)
        return observed if observed.descriptors[0, GREEN, VARIATION] > 0 else None


def forehead_trace(rgb: NDArray[np.float32], weight: NDArray[np.float32]) -> NDArray[np.float32] | None:
    """The mean colour (3, samples) of the forehead's visible patches, or None if at any time too little is seen."""
    area = forehead_weights(len(rgb))
    if (area @ weight).min() < _LEAST_VISIBLE * area.sum():
        return None
    # Fixed over the observation: a changing mix of patches would look like a pulse.
    shares = area * weight.mean(axis=-1)
    return np.asarray(np.tensordot(shares / shares.sum(), rgb, 1), np.float32)
