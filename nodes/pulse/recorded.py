"""A recorded pulse as blood volume over time: systole up, with a mean of 0 and an RMS of 1."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rppg_engine.engine import UsageError
from rppg_engine.nodes.tables import read_waveform


class Recording:
    """A recorded PPG with systole up, less its drifting baseline. Time 0 is its first sample."""

    name = "PPG"
    baseline_seconds = 3.0

    def __init__(self, times: ArrayLike, values: ArrayLike) -> None:
        t = np.asarray(times, np.float64)
        self.seconds = float(t[-1] - t[0])
        self.step = float(np.median(np.diff(t)))
        """The usual time between samples, in seconds."""
        self._times = np.linspace(0, self.seconds, len(t))
        even = np.interp(self._times, t - t[0], np.asarray(values, np.float64))
        half = max(1, round(min(self.baseline_seconds / self.seconds, 1) * len(t) / 2))
        kernel = np.hanning(2 * half + 3)[1:-1]
        pulse = even - np.convolve(np.pad(even, half, "reflect"), kernel / kernel.sum(), "valid")
        if np.ptp(even) == 0:
            raise UsageError(f"the {self.name} is flat")
        self._values = (pulse - pulse.mean()) / pulse.std()

    @classmethod
    def read(cls, path: Path) -> "Recording":
        """From a CSV file's columns `t` and `ppg`."""
        times, values = read_waveform(path)
        try:
            return cls(times, values)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None

    def __call__(self, times: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(np.interp(np.asarray(times, np.float64), self._times, self._values))
