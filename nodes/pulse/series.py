"""The readings of many windows as one waveform, and its beats."""

from collections import deque

import numpy as np

from rppg_engine.nodes.pulse.beats import NO_BEATS, Beats, find_beats
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.signal.stitching import Stitcher


class PulseSeries:
    """Takes the windows that gave a rate, in order."""

    def __init__(self) -> None:
        self.waveform = Stitcher()
        self._rates: deque[tuple[float, float]] = deque()

    def add(self, end: float, reading: HeartRate, bpm: float) -> None:
        self.waveform.add(end, reading.waveform, reading.rate_hz)
        self._rates.append((end - reading.waveform.size / reading.rate_hz / 2, bpm))

    def forget(self, before: float) -> None:
        self.waveform.forget(before)
        while len(self._rates) > 1 and self._rates[0][0] < before:
            self._rates.popleft()

    def beats(self) -> Beats:
        """In media time."""
        samples, start, rate_hz = self.waveform.series(), self.waveform.start, self.waveform.rate_hz
        if not samples.size:
            return NO_BEATS
        middles, rates = np.array(self._rates).T
        beats = find_beats(samples, rate_hz, np.interp(start + np.arange(samples.size) / rate_hz, middles, rates))
        return beats._replace(times=start + beats.times)
