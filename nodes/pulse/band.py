"""The matrices that take traces into the pulse band at a low rate, to a few even moments, and back."""

import math

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pulse.changes import UNIT
from rppg_engine.nodes.signal.arrays import Array, constant, transform
from rppg_engine.nodes.signal.filters import cosine_basis, hann_segments, segment_means

BAND_HZ = (0.35, 0.6, 4.2, 4.9)
"""The gain rises from the first to the second, and falls from the third to the fourth."""
WORKING_HZ = 10.0


def narrowed(steps: Array, rate_hz: float) -> Array:
    """The traces with these differences (..., samples - 1): in the band, at 10 Hz, and tilted against red noise."""
    return transform(steps, constant(steps, _narrowing, steps.shape[-1] + 1, rate_hz))


def stretching(samples: int, wanted: int) -> NDArray[np.float64]:
    """(samples, wanted): linear interpolation."""
    apart = np.subtract.outer(np.arange(samples), np.linspace(0, samples - 1, wanted))
    return np.asarray(np.maximum(1 - np.abs(apart), 0))


def spreading(segments: int, samples: int) -> NDArray[np.float64]:
    """(segments, samples): interpolates smoothly between even moments."""
    return hann_segments(samples, (samples - 1) / (segments - 1))[:, :segments].T


def moment_means(samples: int, segments: int) -> NDArray[np.float64]:
    return segment_means(samples, (samples - 1) / (segments - 1))[:, :segments]


def _cosines(samples: int, rate_hz: float) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """The map (samples, kept) to the cosines that the working rate can hold, their frequencies, and their tilt."""
    kept = min(round(samples * WORKING_HZ / rate_hz), samples)
    hz = np.arange(kept) * rate_hz / (2 * samples)
    return cosine_basis(samples)[:, :kept] * math.sqrt(kept / samples), hz, np.sqrt(np.maximum(hz, 0.1) / 1.2)


def _narrowing(samples: int, rate_hz: float) -> NDArray[np.float64]:
    cosines, hz, tilt = _cosines(samples, rate_hz)
    gain = np.sin(np.pi / 2 * np.interp(hz, BAND_HZ, (0, 1, 1, 0))) ** 2 * tilt
    return np.asarray(np.triu(np.ones((samples - 1, samples)), k=1) @ (cosines * gain) @ cosine_basis(len(hz)).T)


def widening(samples: int, rate_hz: float) -> NDArray[np.float64]:
    """Takes what `narrowed` gives back to the window's own rate, as relative change and without the tilt."""
    cosines, hz, tilt = _cosines(samples, rate_hz)
    gain = (hz > BAND_HZ[0]) / tilt * UNIT * samples / len(hz)
    return np.asarray(cosine_basis(len(hz)) @ (cosines * gain).T)
