"""The node that reads a breathing rate."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from rppg_engine.engine import Batched, Skip, Tick
from rppg_engine.nodes.breathing.payloads import Breathing
from rppg_engine.nodes.breathing.rate import SURE, Rate, read_each
from rppg_engine.nodes.breathing.shoulders import RATE_HZ
from rppg_engine.nodes.breathing.traces import all_traces, body_traces
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.pulse.series import PulseSeries, Stretch, beats_of
from rppg_engine.nodes.pulse.variability import RENEWAL_SECONDS
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.signal.stacking import form_of, in_groups, replacing
from rppg_engine.nodes.signal.stitching import Stitcher


class _Due(NamedTuple):
    """What there is to read when a rate is due."""

    body: Floats
    start: float
    pulse: Stretch


class BreathingEstimator(Batched):
    """HeartRate and its Window in, Breathing out: 6 to 40 breaths a minute, or why there is no rate.

    It reads the rise and fall of the shoulders and the head, and how the skin's colour and the beats' heights and
    intervals follow the breath. Without a pulse it answers only if the shoulders move more than the head, which no
    photo does. Without `window` it has the beats alone. The rate is renewed every 5 s.
    """

    seconds: Annotated[float, Field(ge=15, le=120)] = 30.0
    """The length in seconds of the stretch that is read. It has to hold three breaths."""
    min_quality: Annotated[float, Field(ge=0, le=1)] = SURE
    """The least estimated chance of being within 2 breaths a minute that gives a rate."""

    def reset(self) -> None:
        self._body, self._pulse = Stitcher(), PulseSeries()
        self._rate, self._due = Rate(Status.WARMING_UP), -math.inf

    def process(self, heart_rate: HeartRate, tick: Tick, window: Window | None = None) -> Breathing | Skip:
        return self.process_many([heart_rate], [tick], None if window is None else [window])[0]

    def process_many(
        self, heart_rate: Sequence[HeartRate], tick: Sequence[Tick], window: Sequence[Window] | None = None
    ) -> list[Breathing]:
        traces = [*map(_no_movement, heart_rate)] if window is None else in_groups(window, _form, body_traces)
        steps = replacing(_Due, [*map(self._add, heart_rate, tick, traces)], self._read)
        results = []
        for step, own in zip(steps, traces, strict=True):
            self._rate = step or self._rate
            status = Status.NO_BREATHS_SEEN if self._rate.status == Status.TOO_SHORT else self._rate.status
            results.append(Breathing(self._rate.per_minute, status, own))
        return results

    def _add(self, heart_rate: HeartRate, tick: Tick, traces: Floats) -> _Due | Rate | None:
        """What to read or to answer. None lets the last answer stand."""
        start = tick.time - self.seconds
        self._body.forget(start)
        self._body.add(tick.time, traces, RATE_HZ)
        self._pulse.forget(start)
        self._pulse.add(tick.time, heart_rate)
        if self._body.start > start + 2 / RATE_HZ:
            return Rate(Status.WARMING_UP)
        if tick.time < self._due:
            return None
        self._due = tick.time + RENEWAL_SECONDS - 1e-6
        return _Due(self._body.series(), self._body.start, self._pulse.stretch())

    def _read(self, due: Sequence[_Due]) -> list[Rate]:
        found = zip(due, beats_of([each.pulse for each in due]), strict=True)
        return read_each([all_traces(each.body, beats, each.start) for each, beats in found], self.min_quality)


def _form(window: Window) -> tuple[object, ...]:
    return form_of(window), window.shoulders is None


def _no_movement(heart_rate: HeartRate) -> Floats:
    return np.zeros((5, int(heart_rate.waveform.size / heart_rate.rate_hz * RATE_HZ) - 1), np.float32)
