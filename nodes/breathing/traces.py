"""The slow traces in which breathing shows, as changes from sample to sample at `RATE_HZ`."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.breathing.shoulders import RATE_HZ
from rppg_engine.nodes.pulse.beats import Beats
from rppg_engine.nodes.signal.arrays import to_host
from rppg_engine.nodes.signal.payloads import Window

Floats = NDArray[np.float32]

_SMOOTHING_SECONDS = 0.3  # half a Hann window, which keeps the pulse's harmonics from folding onto breathing rates


def body_traces(window: Window) -> Floats:
    """(5, samples): the rise of the three parts of the shoulders and of the head, and the skin's change in redness."""
    rgb, weight, motion = map(to_host, (window.rgb, window.weight, window.motion))
    red, green, _ = (weight.sum(axis=1) @ rgb.reshape(len(rgb), -1)).reshape(3, -1) + 1e-6
    shoulders = np.zeros((3, red.size)) if window.shoulders is None else to_host(window.shoulders)
    levels = np.vstack([shoulders, -motion[1], np.log(red / green)])
    return np.asarray((levels - levels[:, :1]) @ _slow_changes(red.size, window.rate_hz), np.float32)


def beat_traces(beats: Beats, start: float, samples: int) -> Floats:
    """(2, samples) from `start` on, in the beats' own seconds: the change in their height, and in their interval."""
    known = np.isfinite(beats.intervals)
    if not known.any():
        return np.zeros((2, samples), np.float32)
    grid = start + np.arange(-1, samples) / RATE_HZ
    heights = np.interp(grid, beats.times, beats.heights)
    return np.diff([heights, np.interp(grid, beats.times[1:][known], beats.intervals[known])]).astype(np.float32)


@lru_cache(maxsize=4)
def _slow_changes(samples: int, rate_hz: float) -> NDArray[np.float64]:
    """(samples, changes): smooths, resamples and takes differences."""
    slow = (samples / rate_hz - np.arange(int(samples / rate_hz * RATE_HZ + 1e-6), 0, -1) / RATE_HZ) + 0.5 / RATE_HZ
    offsets = (np.arange(samples)[:, None] / rate_hz - slow) / _SMOOTHING_SECONDS
    weights = np.where(np.abs(offsets) < 1, np.cos(np.pi * offsets / 2) ** 2, 0)
    return np.asarray(np.diff(weights / weights.sum(axis=0)))
