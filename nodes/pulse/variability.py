"""The node that reads heart-rate variability."""

from collections import deque
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from rppg_engine.engine import Node, Skip, Tick
from rppg_engine.nodes.pulse.beats import Doubles, find_beats, rmssd_ms, sdnn_ms
from rppg_engine.nodes.pulse.payloads import HeartRate, Variability

_NOISE_SHARE = 0.45  # of the RMSSD, which it then raises by an eighth at most
_IRREGULAR = 0.3  # an interval this far from the median is a missed, false or ectopic beat


class VariabilityEstimator(Node):
    """HeartRate in, Variability out: beat times, RMSSD and SDNN from the waveforms of successive readings.

    It needs a far cleaner pulse than a rate does, and skips otherwise: `warming_up` until the readings have been
    `ok` throughout its window, `irregular` at a missed or extra beat, and `low_quality` for noisy beat times.
    """

    seconds: Annotated[float, Field(ge=10, le=300)] = 30.0
    """The length in seconds of the stretch whose beats are used."""
    max_noise_ms: PositiveFloat = 8.0
    """The RMSSD in ms that noise may cause. More is allowed where the heart's own variability dwarfs it."""

    def reset(self) -> None:
        self._readings: deque[tuple[float, HeartRate]] = deque()

    def process(self, heart_rate: HeartRate | Skip, tick: Tick) -> Variability | Skip:
        if isinstance(heart_rate, Skip) or heart_rate.bpm is None:
            self.reset()
            return heart_rate if isinstance(heart_rate, Skip) else Skip(heart_rate.status)
        rate_hz = heart_rate.rate_hz
        window = heart_rate.waveform.size / rate_hz
        if self._readings and tick.time - self._readings[-1][0] > window / 2:
            self.reset()
        self._readings.append((tick.time, heart_rate))
        start = tick.time - self.seconds
        while len(self._readings) > 1 and self._readings[1][0] - window <= start + 1e-6:
            self._readings.popleft()
        if self._readings[0][0] - window > start + 1e-6:
            return Skip("warming_up")

        bpm = float(np.median([reading.candidate_bpm for _, reading in self._readings]))
        beats = find_beats(self._stitch(start, rate_hz), rate_hz, bpm)
        if not np.isfinite(beats.noise_ms):
            return Skip("low_quality")
        rmssd, intervals = rmssd_ms(beats.times), np.diff(beats.times)
        if beats.noise_ms > max(self.max_noise_ms, _NOISE_SHARE * rmssd):
            return Skip("low_quality")
        if np.abs(intervals / np.median(intervals) - 1).max() > _IRREGULAR:
            return Skip("irregular")
        return Variability(rmssd, sdnn_ms(beats.times), tuple((start + beats.times).tolist()))

    def _stitch(self, start: float, rate_hz: float) -> Doubles:
        """The waveforms from `start` on, cross-faded so that their ends, which filters distort, count least."""
        waveforms = np.array([reading.waveform for _, reading in self._readings], np.float64)
        length = waveforms.shape[1]
        taper = np.hanning(length + 2)[1:-1] ** 2
        ends = np.rint((np.array([time for time, _ in self._readings]) - start) * rate_hz).astype(np.intp)
        places = (ends[:, None] - ends[0] + np.arange(length)).ravel()
        total = np.bincount(places, (waveforms * taper).ravel()) / np.bincount(places, np.tile(taper, len(ends)))
        return total[length - ends[0] :]
