"""What is known of the true pulse in a video, and the true rate in any window of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

_GRID_HZ = 100.0
_BPM_RANGE = (33.0, 230.0)
_LONGEST_GAP_SECONDS = 0.5
_LEAST_PERIODICITY = 0.4
_LEAST_OVERLAP = 0.9


@dataclass(frozen=True)
class Reference:
    """A PPG, one mean rate, the rates of some windows, or none of them for a face that has no pulse."""

    times: NDArray[np.float64] | None = None
    """Rising seconds from the video's first frame."""
    ppg: NDArray[np.float64] | None = None
    beats: NDArray[np.float64] | None = None
    """Beats elapsed at `times`, where the renderer knows them exactly."""
    mean_bpm: float | None = None
    window_bpm: dict[float, float] | None = None
    """By the time at which each window ends."""

    @classmethod
    def sampled(cls, times: ArrayLike, ppg: ArrayLike) -> Self:
        """Oximeter logs repeat time stamps now and then; the first sample of each is kept."""
        seconds, first = np.unique(np.asarray(times, np.float64), return_index=True)
        values = np.asarray(ppg, np.float64)[first]
        if len(seconds) < 2 or not np.isfinite([seconds, values]).all():
            raise ValueError("it needs at least two samples, all finite")
        return cls(seconds, values)

    @property
    def pulseless(self) -> bool:
        return self.ppg is None and self.mean_bpm is None and self.window_bpm is None

    def bpm(self, start: float, end: float) -> float | None:
        """The mean rate between two times. None where the PPG is missing or shows no rhythm."""
        if self.window_bpm is not None:
            return self.window_bpm.get(round(end, 3))
        if self.times is None or self.ppg is None:
            return self.mean_bpm
        inside = self.times[slice(*np.searchsorted(self.times, [start - 1e-6, end + 1e-6]))]
        if len(inside) < 2 or inside[-1] - inside[0] < _LEAST_OVERLAP * (end - start):
            return None
        if self.beats is not None:
            return float(60 * np.ptp(np.interp(inside, self.times, self.beats)) / np.ptp(inside))
        if np.diff(inside).max() > _LONGEST_GAP_SECONDS:
            return None
        return ppg_rate(np.interp(np.arange(inside[0], inside[-1], 1 / _GRID_HZ), self.times, self.ppg), _GRID_HZ)


def ppg_rate(ppg: NDArray[np.float64], rate_hz: float) -> float | None:
    """The mean rate in bpm of a contact PPG (samples,), or None if it is not periodic.

    The tallest peak of a spectrum may be a harmonic, so the period comes from the first tall peak of the normalised
    autocorrelation (McLeod and Wyvill 2005). The rate is then the slope of the fundamental's phase.
    This shares no code with the engine's estimate, which it has to judge.
    """
    count = len(ppg)
    if count < 2 * rate_hz or np.ptp(ppg) == 0:
        return None
    seconds = np.arange(count) / rate_hz
    hz = np.fft.fftfreq(4 * count, 1 / rate_hz)
    spectrum = np.fft.fft(ppg - np.polyval(np.polyfit(seconds, ppg, 2), seconds), len(hz))
    pulse = np.fft.ifft(spectrum * hz**8 / (hz**8 + 0.55**8) / (1 + (hz / 8) ** 4)).real[:count]

    energy = np.cumsum(pulse**2)
    overlap = energy[::-1] + energy[-1] - np.r_[0, energy[:-1]]
    similarity = 2 * np.correlate(pulse, pulse, "full")[count - 1 :] / overlap
    lags = np.arange(int(60 * rate_hz / _BPM_RANGE[1]), min(int(60 * rate_hz / _BPM_RANGE[0]), 2 * count // 3))
    peaks = lags[(similarity[lags] > similarity[lags - 1]) & (similarity[lags] >= similarity[lags + 1])]
    if not peaks.size or (tallest := similarity[peaks].max()) < _LEAST_PERIODICITY:
        return None
    fundamental = rate_hz / peaks[similarity[peaks] > 0.8 * tallest][0]

    analytic = np.fft.ifft(np.fft.fft(pulse, len(hz)) * np.exp(-(((hz / fundamental - 1) / 0.3) ** 2)))[:count]
    # The filter bends the phase within half a beat of either end.
    sound = slice(round(rate_hz / fundamental / 2), count - round(rate_hz / fundamental / 2))
    return float(np.polyfit(seconds[sound], np.unwrap(np.angle(analytic[sound])), 1)[0] * 60 / (2 * np.pi))
