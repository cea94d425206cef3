"""The slow part of a signal: what the skin's colour would have been without a pulse."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.video.sampling import Floats

PAST_SECONDS = 3.0
_PULSE_HZ = (0.64, 8.0)
_SLOW_SECONDS = 1.2
_PULSE_VARIANCE = 600.0
_NOISE_VARIANCE = 0.5


def baseline_weights(offsets: NDArray[np.float64]) -> Floats:
    """Weights (samples,) that give the slow part at time 0 from samples `offsets` seconds away. They sum to 1.

    This is the best linear unbiased estimate (ordinary kriging) of a smooth signal under strong noise at every pulse
    rate. Unlike a fixed filter, it fits the samples at hand, so it also holds at a clip's two ends and where frames
    are missing or uneven.
    """
    return _solve(np.rint(offsets * 1000).astype(np.int32).tobytes())


@lru_cache(maxsize=16)
def _solve(milliseconds: bytes) -> Floats:
    times = np.frombuffer(milliseconds, np.int32) / 1000
    count, lags = len(times), times[:, None] - times
    low, high = _PULSE_HZ
    pulse = (high * np.sinc(2 * high * lags) - low * np.sinc(2 * low * lags)) / (high - low)
    system = np.ones((count + 1, count + 1))
    system[:-1, :-1] = _slow(lags) + _PULSE_VARIANCE * pulse + _NOISE_VARIANCE * np.eye(count)
    system[-1, -1] = 0
    return np.linalg.solve(system, np.append(_slow(times), 1))[:-1].astype(np.float32)


def _slow(lags: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-0.5 * (lags / _SLOW_SECONDS) ** 2)
