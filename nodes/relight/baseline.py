"""The slow part of a signal: what a place's colour and position would have been without a pulse."""

from collections import deque
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.signal.arrays import Floats

PAST_SECONDS = 3.0
_PULSE_HZ = (0.64, 8.0)
_SLOW_SECONDS = 1.2
# Against a slow part of variance 1. Far more than a pulse has, so that next to none of it gets into the estimate.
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


class Traces:
    """The steps of the last seconds, in a ring whose size follows the frame rate."""

    def __init__(self, ahead_seconds: float) -> None:
        self._ahead = ahead_seconds
        self._times = np.empty(0)
        self._steps = np.empty(0, np.float32)
        self._cuts: deque[float] = deque()
        self._needed_from = self._shot_start = -np.inf

    def add(self, time: float, step: Floats, cut: bool) -> None:
        """After a `cut` the trace starts anew, as at the start of a clip."""
        if not len(self._times) or self._times.min() > self._needed_from:
            more = 16 + len(self._times) // 4
            self._times = np.append(self._times, np.full(more, -np.inf))
            self._steps = np.concatenate([self._steps.reshape(-1, *step.shape), np.zeros((more, *step.shape), "f4")])
        oldest = self._times.argmin()
        self._times[oldest], self._steps[oldest] = time, step
        if cut:
            self._cuts.append(time)

    def fast_part(self, time: float) -> Floats:
        """The trace at the sample at `time`, less its baseline. Ask in order of time."""
        self._needed_from = time - PAST_SECONDS
        slots = self._around(time)
        offsets = self._times[slots] - time
        # The trace is the running sum of the steps, so a step counts with the weights of all samples from it on.
        shares = np.zeros(len(self._times), np.float32)
        shares[slots] = (offsets <= 0) - np.cumsum(baseline_weights(offsets)[::-1])[::-1]
        return np.tensordot(shares, self._steps, 1)

    def _around(self, time: float) -> NDArray[np.intp]:
        while self._cuts and self._cuts[0] <= time:
            self._shot_start = self._cuts.popleft()
        order = np.argsort(self._times, kind="stable")
        times = self._times[order]
        in_shot = (times >= self._shot_start) & (times < (self._cuts[0] if self._cuts else np.inf))
        return order[in_shot & (times - time > 1e-3 - PAST_SECONDS) & (times - time < self._ahead + 1e-3)]
