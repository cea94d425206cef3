"""Blood volume over time, systole up, with a mean of 0 and an RMS of 1."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rppg_engine.nodes.pulse.recorded import Recording
from rppg_engine.nodes.tables import read_waveform

# Breathing and the baroreflex's Mayer waves, the two rhythms that modulate a resting heart.
_MODULATION_HZ = np.array([0.25, 0.095])


@dataclass(frozen=True)
class Rhythm:
    """A synthetic pulse whose rate is known at every instant."""

    bpm: float
    bpm_per_second: float = 0.0
    """The slope of a sweep."""
    harmonics: tuple[float, ...] = (1.0, 0.4, 0.15)
    """Amplitudes from the fundamental up. The default rises fast and falls slowly, as a pulse in the face does."""
    variability: float = 0.0
    """RMS of the rate's wandering, as a share of `bpm`. At 0 the pulse is perfectly regular."""

    def beats(self, times: ArrayLike) -> NDArray[np.float64]:
        """Beats elapsed since time 0: the integral of the rate."""
        t = np.asarray(times, np.float64)
        angular = 2 * np.pi * _MODULATION_HZ
        wander = self.variability * (np.sin(t[..., None] * angular) / angular).sum(axis=-1)
        return np.asarray((self.bpm * (t + wander) + self.bpm_per_second * t**2 / 2) / 60)

    def __call__(self, times: ArrayLike) -> NDArray[np.float64]:
        amplitudes = np.array(self.harmonics)
        phases = 2 * np.pi * self.beats(times)[..., None] * np.arange(1, len(amplitudes) + 1)
        return np.asarray(np.sin(phases) @ amplitudes / np.sqrt(amplitudes @ amplitudes / 2))


class BreathRecording(Recording):
    """A recorded breathing trace, which rises as the lungs fill."""

    name = "breathing trace"
    baseline_seconds = 30.0

    @classmethod
    def read(cls, path: Path) -> Recording:
        return cls(*read_waveform(path, ("resp", "breath", "breathing", "value")))
