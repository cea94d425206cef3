"""Choosing the pulse among a spectrum's peaks, with the help of earlier windows."""

import math

import numpy as np

from rppg_engine.nodes.pulse.spectrum import BPM, Spectrum, nearest_bin

_SEARCHED = (BPM >= 37) & (BPM <= 225)
_DRIFT_BPM = 1.5  # standard deviation of a rate's change in one second
_JUMP_CHANCE = 0.05  # a second, so that a wrong track is left soon
# The least power of a first harmonic, as a share of the second's. The band-passes weaken the slowest rates.
_FUNDAMENTAL_POWER = np.interp(BPM, (33, 42, 55), (0.05, 0.1, 0.2))
_FUNDAMENTAL_CONTRAST = 6.0
_LOCK_SECONDS = 15.0


class PeakTracker:
    """A forward filter over the rate. It only picks among the peaks of the present window, so it adds no lag."""

    def __init__(self) -> None:
        self._belief = np.full(BPM.size, 1 / BPM.size)

    def pick(self, spectrum: Spectrum, elapsed: float) -> int:
        """The bin of the pulse's first harmonic, `elapsed` seconds after the previous window."""
        spread = np.exp(-0.5 * np.arange(-15, 16) ** 2 / (_DRIFT_BPM**2 * elapsed + 1e-6))
        stays = (1 - _JUMP_CHANCE) ** elapsed
        prior = stays * np.convolve(self._belief, spread / spread.sum(), "same") + (1 - stays + 1e-6) / BPM.size
        power = np.where(_SEARCHED, spectrum.power / spectrum.power[_SEARCHED].mean(), 0)
        # Windows overlap, so each counts by the time that it adds.
        belief = prior * (1 + power) ** min(elapsed, 2)
        self._belief = belief / belief.sum()
        return fundamental(spectrum, spectrum.summit(int((np.sqrt(prior) * power).argmax())))


def fundamental(spectrum: Spectrum, peak: int) -> int:
    """The clear line at half of `peak`'s rate, if there is one: a second harmonic can outweigh the first."""
    half_bpm = spectrum.rate(peak) / 2
    half = spectrum.summit(nearest_bin(half_bpm))
    clear = (
        half > 0
        and abs(spectrum.rate(half) - half_bpm) < spectrum.lobe_bpm / 3
        and spectrum.power[half] > _FUNDAMENTAL_POWER[half] * spectrum.power[peak]
        and spectrum.contrast(half) > _FUNDAMENTAL_CONTRAST
    )
    return half if clear else peak


class Lock:
    """The last rate that was sure, which vouches for a weaker peak at a rate that a heart could have reached."""

    def __init__(self) -> None:
        self._bpm = 0.0
        self._time = -math.inf

    def renew(self, bpm: float, time: float) -> None:
        self._bpm, self._time = bpm, time

    def strength(self, bpm: float, time: float) -> float:
        """0 to 1, fading with age."""
        age = time - self._time
        reach = min(2.5 + 0.5 * age, 6.0)
        return math.exp(-age / _LOCK_SECONDS) if abs(bpm - self._bpm) <= reach else 0.0
