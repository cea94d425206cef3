"""The node that reads a heart rate, or says why there is none."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from rppg_engine.engine import Batched, RunError, Tick
from rppg_engine.nodes.pulse.features import describe
from rppg_engine.nodes.pulse.fusion import weigh
from rppg_engine.nodes.pulse.layers import Weights
from rppg_engine.nodes.pulse.model import load_weights
from rppg_engine.nodes.pulse.payloads import HeartRate, Pulse
from rppg_engine.nodes.pulse.pooling import MIN_QUALITY, Estimate, Memory, estimate, own_evidence
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.signal.stacking import form_of, in_groups, stack, stack_windows

_NO_TICK = Tick()


class Reading(NamedTuple):
    """What one window gives by itself."""

    waveform: Floats
    evidence: Floats
    finite: bool


class HeartRateEstimator(Batched):
    """Pulse and its Window in, HeartRate out.

    A small net weighs each rate in the pulse against the skin's colour, the light, the head's motion and the codec's
    rhythm. The status is `ok`, `low_quality`, `flicker`, `motion`, `irregular`, `low_frame_rate` or `out_of_range`.
    A higher `min_quality` answers less often and errs less.
    """

    min_quality: Annotated[float, Field(ge=0, le=1)] = MIN_QUALITY
    """The least quality, 0 to 1, that gives a rate. Quality is the chance of being within 5 bpm."""
    track: bool = True
    """Let earlier windows help to choose a rate and to trust it. Otherwise each window stands alone."""
    pulse_model: Path | None = None
    """Weights from `rppg-engine train pulse`, in place of the shipped ones."""

    def __post_init__(self) -> None:
        self._warned = False
        self.reset()

    def open(self) -> None:
        load_weights(self.pulse_model)

    def reset(self) -> None:
        self._memory = Memory()

    @cached_property
    def _weights(self) -> Weights:
        return load_weights(self.pulse_model)

    def prepare(self, pulse: Sequence[Pulse], window: Sequence[Window]) -> list[Reading]:
        return in_groups([*zip(pulse, window, strict=True)], lambda pair: (_form(*pair), form_of(pair[1])), self._read)

    def _read(self, pairs: Sequence[tuple[Pulse, Window]]) -> list[Reading]:
        pulses, windows = zip(*pairs, strict=True)
        window, first = stack_windows(windows), pulses[0]
        traces = stack([each.traces for each in pulses]).astype(np.float32, copy=False)
        traces = traces.reshape(len(pulses), -1, traces.shape[-1])
        finite, fused_already = np.isfinite(traces).all(axis=(1, 2)), traces.shape != window.weight.shape
        if first.shares is None or not finite.any():
            (traces, shares), views = weigh(traces, window.weight, window.rate_hz), None
        elif not finite.all():
            # A window's reading must not depend on its neighbours in the batch.
            return [reading for pair in pairs for reading in self._read([pair])]
        else:
            shares = stack([each.shares for each in pulses])
            views = None if first.views is None else stack([each.views for each in pulses])
        waveforms = np.einsum("bpn,bpn->bn", traces, shares)
        features = describe(traces, shares, views, window, fused_already)
        return list(map(Reading, waveforms, own_evidence(*features, window.capture_hz, self._weights), finite))

    def process(self, pulse: Pulse, window: Window, tick: Tick = _NO_TICK) -> HeartRate:
        return self.process_many([pulse], [window], [tick])[0]

    def process_many(self, pulse: Sequence[Pulse], window: Sequence[Window], tick: Sequence[Tick]) -> list[HeartRate]:
        readings: list[Reading] = list(map(self.prepared, pulse, window))
        times, evidence = [each.time for each in tick], np.array([each.evidence for each in readings])
        faults = [time for time, reading in zip(times, readings, strict=True) if not reading.finite]
        if faults and not self._warned:
            self._warned = True
            logging.getLogger(__name__).warning("the extractor gave NaN or infinity at %.0f s", faults[0])
        earlier = self._memory.advance(times, evidence)
        answers = estimate(evidence, earlier if self.track else np.zeros_like(earlier), self._weights)
        return list(map(self._heart_rate, answers, readings, window))

    def _heart_rate(self, answer: Estimate, reading: Reading, window: Window) -> HeartRate:
        status, (waveform, evidence, _) = answer.status(self.min_quality), reading
        shown = answer.bpm if status == Status.OK else None
        return HeartRate(shown, status, answer.quality, answer.bpm, waveform, window.rate_hz, window.place, evidence)


def _form(pulse: Pulse, window: Window) -> tuple[object, ...]:
    """One trace a patch, or a single one from an extractor that fuses for itself."""
    given, shape = np.shape(pulse.traces), window.weight.shape
    if given not in (shape, (1, shape[1]), shape[1:]):
        raise RunError(f"the extractor gave {given}; the window needs {shape}, or one trace of that length")
    if pulse.shares is not None and (given, np.shape(pulse.shares)) != (shape, shape):
        raise RunError(f"the extractor gave shares of {np.shape(pulse.shares)} and traces of {given}, not both {shape}")
    return given, pulse.shares is None, pulse.views is None
