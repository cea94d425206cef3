"""The slow traces in which breathing shows, as changes from sample to sample at `RATE_HZ`."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.breathing.shoulders import RATE_HZ
from rppg_engine.nodes.pulse.beats import Beats
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.signal.stacking import stack_field

_SMOOTHING_SECONDS = 0.3  # half a Hann window, which keeps the pulse's harmonics from folding onto breathing rates


def body_traces(windows: Sequence[Window]) -> list[Floats]:
    """(5, samples) for each of windows of one shape: the rise of the three parts of the shoulders and of the head, and
    the skin's change in redness.
    """
    rgb, weight, motion = (stack_field(windows, name) for name in ("rgb", "weight", "motion"))
    colour = (weight.sum(axis=2)[:, None] @ rgb.reshape(*rgb.shape[:2], -1)).reshape(len(rgb), 3, -1) + 1e-6
    levels = np.zeros((len(rgb), 5, rgb.shape[-1]))
    if windows[0].shoulders is not None:
        levels[:, :3] = stack_field(windows, "shoulders")
    levels[:, 3], levels[:, 4] = -motion[:, 1], np.log(colour[:, 0] / colour[:, 1])
    return [*np.asarray((levels - levels[..., :1]) @ _slow_changes(rgb.shape[-1], windows[0].rate_hz), np.float32)]


def all_traces(body: Floats, beats: Beats, start: float) -> Floats:
    """(7, samples): `body`, which starts at the beats' `start`, and the change in their height and interval."""
    traces, known = np.zeros((7, body.shape[1]), np.float32), np.isfinite(beats.intervals)
    traces[:5] = body
    if known.any():
        grid = start + np.arange(-1, body.shape[1]) / RATE_HZ
        heights = np.interp(grid, beats.times, beats.heights)
        traces[5:] = np.diff([heights, np.interp(grid, beats.times[1:][known], beats.intervals[known])])
    traces[:, np.isnan(body[0])] = np.nan
    return traces


@lru_cache(maxsize=4)
def _slow_changes(samples: int, rate_hz: float) -> NDArray[np.float64]:
    """(samples, changes): smooths, resamples and takes differences."""
    slow = (samples / rate_hz - np.arange(int(samples / rate_hz * RATE_HZ + 1e-6), 0, -1) / RATE_HZ) + 0.5 / RATE_HZ
    offsets = (np.arange(samples)[:, None] / rate_hz - slow) / _SMOOTHING_SECONDS
    weights = np.where(np.abs(offsets) < 1, np.cos(np.pi * offsets / 2) ** 2, 0)
    return np.asarray(np.diff(weights / weights.sum(axis=0)))
