"""Beat times in a pulse waveform, and how far they can be trusted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

_PHASES = np.linspace(-0.45, 0.45, 19)  # of a beat, around its upstroke
_TAPER = np.cos(np.pi * _PHASES) ** 2


class Beats(NamedTuple):
    times: Doubles
    """Seconds from the first sample to each beat's upstroke."""
    noise_ms: float
    """The RMSSD that noise alone would give."""


def find_beats(waveform: Doubles, rate_hz: float, bpm: float) -> Beats:
    """Time each beat of a waveform (samples,) at about `bpm` by matching it to the mean beat, finer than a sample.

    Noise shifts a beat's time as much as it changes its height, in radians and in proportion. The heights'
    scatter therefore bounds the noise in the times, whatever the heart's own variability.
    """
    period = 60 / bpm
    grid = np.arange(waveform.size) / rate_hz
    times = _rising_crossings(_fundamental(waveform, rate_hz, 1 / period)) / rate_hz
    times = times[(times > period) & (times < grid[-1] - period)]
    if times.size < 4:
        return Beats(times, np.inf)
    for _ in range(3):
        beats = np.interp(times[:, None] + period * _PHASES, grid, waveform)
        beats -= (beats @ _TAPER / _TAPER.sum())[:, None]
        shape = beats.mean(axis=0)
        slope = np.gradient(shape, period * _PHASES)
        slope -= slope @ _TAPER / _TAPER.sum()
        (heights, shifts), *_ = np.linalg.lstsq(
            np.stack([shape, slope], 1) * _TAPER[:, None] ** 0.5, (beats * _TAPER**0.5).T
        )
        times = times - np.clip(shifts / np.maximum(heights, 0.3), -0.1 * period, 0.1 * period)
    seconds_per_radian = np.sqrt((_TAPER @ shape**2) / (_TAPER @ slope**2))
    return Beats(times, 1000 * seconds_per_radian * _rms(np.diff(heights, 2)))


def rmssd_ms(times: Doubles) -> float:
    """The root mean square of the differences between successive intervals."""
    return 1000 * _rms(np.diff(times, 2))


def sdnn_ms(times: Doubles) -> float:
    """The standard deviation of the intervals."""
    return 1000 * float(np.diff(times).std(ddof=1))


def _fundamental(waveform: Doubles, rate_hz: float, hz: float) -> Doubles:
    """The waveform without its harmonics, which would add crossings."""
    size = 2 * waveform.size
    gain = np.exp(-(((np.fft.rfftfreq(size, 1 / rate_hz) / hz - 1) / 0.5) ** 4))
    return np.fft.irfft(np.fft.rfft(waveform, size) * gain)[: waveform.size]


def _rising_crossings(trace: Doubles) -> Doubles:
    before = np.flatnonzero((trace[:-1] < 0) & (trace[1:] >= 0))
    return before + trace[before] / (trace[before] - trace[before + 1])


def _rms(values: Doubles) -> float:
    return float(np.sqrt(np.mean(values * values)))
