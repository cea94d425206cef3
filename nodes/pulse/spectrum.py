"""The spectrum of a waveform over the rates that a heart can have, and the lines in it."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Powers = NDArray[np.float64]

BPM_RANGE = (39.0, 210.0)
"""The rates that are reported."""
BPM = np.arange(30.0, 241.0)
"""The rate of each bin. It reaches further, so that a line outside the range is seen as such."""

_TAPERED_SHARE = 0.2


def nearest_bin(bpm: float) -> int:
    return min(max(round(bpm - BPM[0]), 0), BPM.size - 1)


class Spectrum:
    """Power at each of `BPM`, scaled so that a sinusoid peaks at its variance."""

    def __init__(self, waveform: NDArray[np.float32], rate_hz: float) -> None:
        self._basis = _fourier_basis(waveform.size, rate_hz)
        self.lobe_bpm = min(max(60 * rate_hz / waveform.size, 4.0), 12.0)
        """Half the width of a line. A living heart wanders, so a long window does not narrow it further."""
        self._amplitudes = (waveform @ self._basis).view(np.complex64)
        self.power: Powers = np.abs(self._amplitudes).astype(np.float64) ** 2 + 1e-30

    def of(self, traces: NDArray[np.float32], peak: int, bins: slice = np.s_[:]) -> NDArray[np.complex64]:
        """The amplitudes (traces, bins) of other traces, turned so that the waveform's own is real at `peak`."""
        basis = self._basis.view(np.complex64)[:, bins].view(np.float32)
        turn = np.complex64(np.exp(-1j * np.angle(self._amplitudes[peak])))
        return (traces @ basis).view(np.complex64) * turn

    def near(self, bpm: float, lobes: float = 1.0) -> NDArray[np.bool_]:
        return np.abs(BPM - bpm) <= lobes * self.lobe_bpm

    def harmonics(self, bpm: float) -> NDArray[np.bool_]:
        """The bins of a pulse at this rate."""
        return self.near(bpm) | self.near(2 * bpm, 1.25) | self.near(3 * bpm, 1.5)

    def surroundings(self, bpm: float) -> NDArray[np.bool_]:
        """The bins that show the noise under a pulse at this rate."""
        return (np.abs(BPM - bpm) <= 30 + self.lobe_bpm) & ~self.harmonics(bpm)

    def contrast(self, peak: int) -> float:
        """A peak's power over that of its surroundings."""
        return float(self.power[peak] / self.power[self.surroundings(BPM[peak])].mean())

    def summit(self, start: int) -> int:
        """The top of the peak on whose slope the bin `start` lies."""
        while True:
            low = max(start - 1, 0)
            higher = low + int(self.power[low : start + 2].argmax())
            if self.power[higher] <= self.power[start]:
                return start
            start = higher

    def rate(self, peak: int) -> float:
        """The rate of a peak between bins, from a parabola through its log power."""
        if not 0 < peak < BPM.size - 1:
            return float(BPM[peak])
        left, top, right = np.log(self.power[peak - 1 : peak + 2])
        return float(BPM[peak] + (right - left) / (2 * (2 * top - left - right) + 1e-12))


@lru_cache(maxsize=4)
def _fourier_basis(samples: int, rate_hz: float) -> NDArray[np.float32]:
    """(samples, 2 bins), real and imaginary parts interleaved.

    Only the ends are tapered, so that a peak stands for the mean rate over the window and not for its middle.
    """
    place = (np.arange(samples) + 0.5) / samples
    taper = np.sin(np.pi / 2 * np.minimum(np.minimum(place, 1 - place) / (_TAPERED_SHARE / 2), 1)) ** 2
    waves = np.exp(-2j * np.pi * np.outer(np.arange(samples) / rate_hz, BPM / 60))
    return np.asarray(waves * (np.sqrt(2) * taper / taper.sum())[:, None], np.complex64).view(np.float32)
