"""The node that reads heart-rate variability."""

import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, PositiveFloat

from rppg_engine.engine import Batched, Skip, Tick
from rppg_engine.nodes.pulse.beats import Beats
from rppg_engine.nodes.pulse.intervals import HARMLESS_NOISE_MS, spread_of
from rppg_engine.nodes.pulse.payloads import HeartRate, Variability
from rppg_engine.nodes.pulse.series import PulseSeries, Stretch, beats_of
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.stacking import replacing

RENEWAL_SECONDS = 5.0
"""A figure over half a minute changes slowly, so it stands this long before it is worked out again."""
_SAME_BEAT_SECONDS = 0.2


class VariabilityEstimator(Batched):
    """HeartRate in, Variability out: beat times, RMSSD and SDNN from the waveforms of successive readings.

    It needs a far cleaner pulse than a rate does, and skips otherwise: `warming_up` until readings span its window,
    `irregular` at a missed or premature beat, and `low_quality` for noisy beat times or too many gaps. A window that is
    late or missing costs nothing, since its neighbours overlap it. The figures are renewed every 5 s.
    """

    seconds: Annotated[float, Field(ge=10, le=300)] = 30.0
    """The length in seconds of the stretch whose beats are used."""
    max_noise_ms: PositiveFloat = HARMLESS_NOISE_MS
    """The RMSSD in ms that noise may cause. More is allowed where the heart's own variability dwarfs it."""

    def reset(self) -> None:
        self._series = PulseSeries()
        self._answer: Variability | Skip = Skip(Status.WARMING_UP)
        self._due = -math.inf
        self._told: list[float] = []

    def process(self, heart_rate: HeartRate, tick: Tick) -> Variability | Skip:
        return self.process_many([heart_rate], [tick])[0]

    def process_many(self, heart_rate: Sequence[HeartRate], tick: Sequence[Tick]) -> list[Variability | Skip]:
        results = []
        for step, now in zip(replacing(Stretch, [*map(self._add, heart_rate, tick)], beats_of), tick, strict=True):
            if isinstance(step, Beats):
                self._answer = self._read(step, now.time)
            results.append(step if isinstance(step, Skip) else self._answer)
        return results

    def _add(self, heart_rate: HeartRate, tick: Tick) -> Stretch | Skip | None:
        """The stretch to read if the figures are due, or why there are none."""
        self._series.forget(tick.time - self.seconds)
        self._series.add(tick.time, heart_rate)
        if heart_rate.bpm is None:
            return Skip(heart_rate.status)
        if self._series.waveform.start > tick.time - self.seconds + 0.1:
            return Skip(Status.WARMING_UP)
        if tick.time < self._due:
            return None
        self._due = tick.time + RENEWAL_SECONDS - 1e-6
        return self._series.stretch()

    def _read(self, beats: Beats, now: float) -> Variability | Skip:
        status, rmssd_ms, sdnn_ms = spread_of(beats, self.seconds, self.max_noise_ms)
        if rmssd_ms is None or sdnn_ms is None:
            return Skip(Status.LOW_QUALITY if status == Status.TOO_SHORT else status)
        # A beat keeps the time that it was first given, so the records' lists merge into one with each beat once.
        told = [time for time in self._told if time >= now - self.seconds]
        self._told = told + beats.times[beats.times > max(told, default=-math.inf) + _SAME_BEAT_SECONDS].tolist()
        return Variability(rmssd_ms, sdnn_ms, tuple(self._told))
