"""The node that reads a heart rate, or says why there is none."""

import logging
import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rppg_engine.engine import Node, RunError, Tick
from rppg_engine.nodes.pulse.fusion import fuse
from rppg_engine.nodes.pulse.payloads import HeartRate, Pulse
from rppg_engine.nodes.pulse.quality import objection, weigh
from rppg_engine.nodes.pulse.spectrum import BPM_RANGE, Spectrum, nearest_bin
from rppg_engine.nodes.pulse.tracking import Lock, PeakTracker
from rppg_engine.nodes.pulse.witnesses import question
from rppg_engine.nodes.signal.arrays import to_host
from rppg_engine.nodes.signal.payloads import Window

_LOCK_LOG_ODDS = 3.6
_SURE = 0.9
_NO_TICK = Tick()


class HeartRateEstimator(Node):
    """Pulse and its Window in, HeartRate out.

    The pulse alone decides the rate. The window weighs the patches, and can withhold a rate that has the colour
    or the rhythm of a lamp or of the head's motion. The status is `ok`, `low_quality`, `flicker`, `motion`,
    `low_frame_rate` or `out_of_range`. A higher `min_quality` answers less often and errs less.
    """

    min_quality: Annotated[float, Field(ge=0, le=1)] = _SURE
    """The least quality, 0 to 1, that gives a rate. Quality estimates the chance of being within 5 bpm."""
    track: bool = True
    """Let earlier windows help to choose a peak and to trust it. Otherwise each window stands alone."""

    def __post_init__(self) -> None:
        self._warned = False
        self.reset()

    def reset(self) -> None:
        self._tracker, self._lock, self._time = PeakTracker(), Lock(), -math.inf

    def process(self, pulse: Pulse, window: Window, tick: Tick = _NO_TICK) -> HeartRate:
        if not self.track:
            self.reset()
        elapsed, self._time = min(tick.time - self._time, 60.0), tick.time
        rgb, weight, motion, background = map(to_host, (window.rgb, window.weight, window.motion, window.background))
        window = Window(rgb, weight, motion, background, window.rate_hz, window.capture_hz, place=window.place)
        traces = _traces(pulse, window)
        if not self._warned and not np.isfinite(traces).all():
            self._warned = True
            logging.getLogger(__name__).warning("the extractor gave NaN or infinity at %.0f s", tick.time)
        fusion = fuse(traces, window.weight, window.rate_hz)
        spectrum = Spectrum(fusion.waveform, window.rate_hz)
        peak = self._tracker.pick(spectrum, elapsed)
        bpm = spectrum.rate(peak)

        witnesses = question(window, fusion, spectrum, peak)
        own_odds = weigh(fusion, spectrum, peak, witnesses).log_odds()
        lock = self._lock.strength(bpm, tick.time)
        quality = 1 / (1 + math.exp(min(-own_odds - _LOCK_LOG_ODDS * lock, 50)))
        status = _beyond_reach(spectrum, peak, window.capture_hz) or objection(spectrum, peak, witnesses, lock > 0.5)
        if status:
            # A cause is named only for a line that would have passed. Any other is noise, whatever its rate.
            named = quality > 0.5 or status == "low_frame_rate"
            status, quality = status if named else "low_quality", 0.0
        else:
            status = "ok" if quality >= self.min_quality else "low_quality"
        if quality >= _SURE and own_odds > 0:
            self._lock.renew(bpm, tick.time)
        shown = bpm if status == "ok" else None
        return HeartRate(shown, status, quality, bpm, fusion.waveform, window.rate_hz, place=window.place)


def _traces(pulse: Pulse, window: Window) -> NDArray[np.float32]:
    """One trace a patch, or a single one from an extractor that fuses for itself."""
    traces, shape = np.atleast_2d(to_host(pulse.traces)), window.weight.shape
    if traces.shape not in (shape, (1, shape[1])):
        raise RunError(f"the extractor gave {traces.shape}; the window needs {shape}, or one trace of that length")
    return traces.astype(np.float32, copy=False)


def _beyond_reach(spectrum: Spectrum, peak: int, capture_hz: float) -> str | None:
    """Rates above half the frame rate fold back, so a line counts only if no heart could have made it that way."""
    bpm, frames_a_minute = spectrum.rate(peak), 60 * capture_hz
    doubled = spectrum.power[nearest_bin(2 * bpm)] > spectrum.power[peak]
    harmonic_folds_here = doubled and abs(frames_a_minute - 5 * bpm) < 2 * spectrum.lobe_bpm
    if frames_a_minute - bpm < BPM_RANGE[1] or harmonic_folds_here:
        return "low_frame_rate"
    return None if BPM_RANGE[0] <= bpm <= BPM_RANGE[1] else "out_of_range"
