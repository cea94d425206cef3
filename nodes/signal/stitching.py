"""One continuous series from overlapping windows."""

from functools import lru_cache

import numpy as np

from rppg_engine.nodes.signal.arrays import Floats


class Stitcher:
    """Cross-fades windows (..., samples) so that their ends, which filters distort, count least.

    A window that never comes costs nothing while its neighbours overlap it. Where none reaches, the series is NaN.
    """

    def __init__(self) -> None:
        self.rate_hz = 1.0
        self._first = self._length = 0
        self._total: Floats = np.zeros(0, np.float32)
        self._weight: Floats = np.zeros(0, np.float32)

    @property
    def start(self) -> float:
        """Media time of the series' first sample."""
        return self._first / self.rate_hz

    def add(self, end: float, window: Floats, rate_hz: float) -> None:
        """`window` ends one sample before the media time `end`. None starts before the one before it."""
        size, self.rate_hz = window.shape[-1], rate_hz
        first = round(end * self.rate_hz) - size
        if not self._length:
            self._first = first
            self._total, self._weight = np.zeros(window.shape, np.float32), np.zeros(size, np.float32)
        self._length = first + size - self._first
        if self._length > self._weight.size:
            self._total, self._weight = (_widened(each, 2 * self._length) for each in (self._total, self._weight))
        kept = min(size, self._length)
        place, taper = np.s_[self._length - kept : self._length], _taper(size)[-kept:]
        self._total[..., place] += taper * window[..., -kept:]
        self._weight[place] += taper

    def forget(self, before: float) -> None:
        """Drop the series up to this media time."""
        stale = min(max(round(before * self.rate_hz) - self._first, 0), self._length)
        self._total, self._weight = self._total[..., stale:], self._weight[stale:]
        self._first, self._length = self._first + stale, self._length - stale

    def series(self) -> Floats:
        """(..., samples) from `start` to the end of the last window."""
        weight = self._weight[: self._length]
        return np.asarray(self._total[..., : self._length] / np.where(weight > 0, weight, np.nan), np.float32)


def _widened(values: Floats, size: int) -> Floats:
    wider = np.zeros((*values.shape[:-1], size), np.float32)
    wider[..., : values.shape[-1]] = values
    return wider


@lru_cache(maxsize=8)
def _taper(size: int) -> Floats:
    return (np.hanning(size + 2)[1:-1] ** 2).astype(np.float32)
