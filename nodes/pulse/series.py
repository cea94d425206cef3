"""The readings of many windows as one waveform, and its beats."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rppg_engine.nodes.pulse.beats import NO_BEATS, Beats, beats_of_each
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.stacking import in_groups
from rppg_engine.nodes.signal.stitching import Stitcher


class Stretch(NamedTuple):
    samples: Floats
    start: float
    rate_hz: float
    middles: list[float]
    rates: list[float]
    """In bpm, at the media times of the windows' middles."""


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

    def stretch(self) -> Stretch:
        """The series as it stands."""
        middles, rates = ([each[column] for each in self._rates] for column in (0, 1))
        return Stretch(self.waveform.series(), self.waveform.start, self.waveform.rate_hz, middles, rates)


def beats_of(stretches: Sequence[Stretch]) -> list[Beats]:
    """In media time. There are none until a window has given a rate."""
    return in_groups(stretches, lambda each: (each.samples.size, each.rate_hz, not each.rates), _beats_of_alike)


def _beats_of_alike(stretches: Sequence[Stretch]) -> list[Beats]:
    samples, _, rate_hz, _, rates = stretches[0]
    if not samples.size or not rates:
        return [NO_BEATS] * len(stretches)
    grid = np.arange(samples.size) / rate_hz
    bpm = np.array([np.interp(each.start + grid, each.middles, each.rates) for each in stretches])
    found = beats_of_each(np.array([each.samples for each in stretches]), rate_hz, bpm)
    return [beats._replace(times=each.start + beats.times) for each, beats in zip(stretches, found, strict=True)]
