"""The readings of many windows as one waveform, and its beats."""

from collections import deque

import numpy as np

from rppg_engine.nodes.pulse.beats import NO_BEATS, Beats, find_beats
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.stitching import Stitcher


class PulseSeries:
    """Takes one face's windows in order, and keeps those that show a pulse."""

    def __init__(self) -> None:
        self.waveform = Stitcher()
        self._rates: deque[tuple[float, float]] = deque()

    def add(self, end: float, reading: HeartRate) -> None:
        # A heart that varies much leaves a window's one rate in doubt. Without those windows, RMSSD would read low.
        likely = reading.status == Status.LOW_QUALITY and reading.quality > 0.5
        if reading.bpm is not None or likely or reading.status == Status.IRREGULAR:
            self.waveform.add(end, reading.waveform, reading.rate_hz)
        if reading.bpm is not None:
            self._rates.append((end - reading.waveform.size / reading.rate_hz / 2, reading.bpm))

    def forget(self, before: float) -> None:
        self.waveform.forget(before)
        while len(self._rates) > 1 and self._rates[0][0] < before:
            self._rates.popleft()

    def beats(self) -> Beats:
        """In media time. There are none until a window has given a rate."""
        samples, start, rate_hz = self.waveform.series(), self.waveform.start, self.waveform.rate_hz
        if not samples.size or not self._rates:
            return NO_BEATS
        middles, rates = np.array(self._rates).T
        beats = find_beats(samples, rate_hz, np.interp(start + np.arange(samples.size) / rate_hz, middles, rates))
        return beats._replace(times=start + beats.times)
