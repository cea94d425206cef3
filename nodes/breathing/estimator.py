"""The node that reads a breathing rate."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from rppg_engine.engine import Node, Skip, Tick
from rppg_engine.nodes.breathing.payloads import Breathing
from rppg_engine.nodes.breathing.rate import SURE, Rate, read_breathing
from rppg_engine.nodes.breathing.shoulders import RATE_HZ
from rppg_engine.nodes.breathing.traces import body_traces
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.pulse.series import PulseSeries
from rppg_engine.nodes.pulse.variability import RENEWAL_SECONDS
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.signal.stitching import Stitcher


class BreathingEstimator(Node):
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
        if window is None:
            traces = np.zeros((5, int(heart_rate.waveform.size / heart_rate.rate_hz * RATE_HZ) - 1), np.float32)
        else:
            traces = body_traces(window)
        start = tick.time - self.seconds
        self._body.forget(start)
        self._body.add(tick.time, traces, RATE_HZ)
        self._pulse.forget(start)
        self._pulse.add(tick.time, heart_rate)
        if self._body.start > start + 2 / RATE_HZ:
            return Breathing(None, Status.WARMING_UP, traces)
        if tick.time >= self._due:
            self._rate = read_breathing(self._body.series(), self._pulse.beats(), self._body.start, self.min_quality)
            self._due = tick.time + RENEWAL_SECONDS - 1e-6
        status = Status.NO_BREATHS_SEEN if self._rate.status == Status.TOO_SHORT else self._rate.status
        return Breathing(self._rate.per_minute, status, traces)
