"""A piece of contact PPG, reduced to its mean beat. All else about it says more of the sensor than of the person."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from rppg_engine.nodes.pressure import averaging

RATE_HZ = 120
_PERIODS = (0.4, 1.45)  # seconds; a piece of 2.1 s has to hold more than one beat
_LEAST_CLARITY = 0.7  # below this, a contact sensor was moved or the rhythm was irregular
_BPM_RANGE = (40, 160)
_LOOPS = 8


class Segment(NamedTuple):
    beat: averaging.Harmonics
    """(harmonics,): systole up, with an RMS of 1."""
    bpm: float
    pressure: tuple[float, float]
    """SBP and DBP in mmHg."""
    clarity: float = 1.0


def segment(ppg: NDArray[np.float64], pressure: tuple[float, float], bpm: float | None = None) -> Segment | None:
    """From PPG at `RATE_HZ` with systole up. None where its beats do not agree."""
    bpm = bpm or 60 * RATE_HZ / beat_period(ppg)
    beats, bounds = averaging.cut_beats(ppg[None], averaging.beat_phase(ppg, RATE_HZ, bpm))
    if len(beats) < averaging.FEWEST_BEATS:
        return None
    halves, (clarity,) = averaging.mean_beat(beats)
    beat, bpm = halves.mean(axis=(0, 1)), 60 * RATE_HZ / float(np.diff(bounds).mean())
    # Where a higher harmonic is the strongest, two beats were taken for one.
    if clarity < _LEAST_CLARITY or np.abs(beat).argmax() > 0 or not _BPM_RANGE[0] <= bpm <= _BPM_RANGE[1]:
        return None
    return Segment(beat * 2**0.5 / np.linalg.norm(beat), bpm, pressure, clarity)


def looped(ppg: NDArray[np.float64], pressure: tuple[float, float]) -> Segment | None:
    """The same for a piece of only a beat or two."""
    period = beat_period(ppg)
    return segment(np.tile(loop(ppg, period), _LOOPS), pressure, 60 * RATE_HZ / period)


def beat_period(ppg: NDArray[np.float64]) -> int:
    """Samples between upstrokes: the shortest lag at which the rising slope repeats about as well as at any."""
    rise = np.maximum(signal.savgol_filter(ppg, RATE_HZ // 8, 2, deriv=1), 0)
    rise -= rise.mean()
    lags = np.arange(*(round(seconds * RATE_HZ) for seconds in _PERIODS))
    energy = np.cumsum(rise * rise)
    products = np.correlate(rise, rise, "full")[rise.size - 1 + lags]
    likeness = products / np.sqrt(energy[-1 - lags] * (energy[-1] - energy[lags - 1]) + 1e-12)
    peaks = signal.find_peaks(np.r_[-1, likeness, -1])[0] - 1
    return int(lags[peaks[likeness[peaks] >= likeness.max() - 0.2 * abs(likeness.max())][0]])


def loop(ppg: NDArray[np.float64], period: int) -> NDArray[np.float64]:
    """The piece's whole beats, levelled and cross-faded so that they repeat without a seam. Mean 0, RMS 1."""
    length = (ppg.size - RATE_HZ // 10) // period * period
    spare = ppg.size - length
    level = ppg - (ppg[length:].mean() - ppg[:spare].mean()) / length * np.arange(ppg.size)
    beats, fade = level[:length].copy(), np.linspace(0, 1, min(spare, length))
    beats[: fade.size] = fade * beats[: fade.size] + (1 - fade) * level[length : length + fade.size]
    return np.asarray((beats - beats.mean()) / (beats.std() + 1e-12))
