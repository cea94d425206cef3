"""All the windows of one face, and the one result that they give."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rppg_engine.engine import Skip
from rppg_engine.nodes.breathing.payloads import Breathing
from rppg_engine.nodes.breathing.rate import SURE, Rate, read_breathing
from rppg_engine.nodes.breathing.shoulders import RATE_HZ
from rppg_engine.nodes.pulse.intervals import HARMLESS_NOISE_MS, Spread, spread_of
from rppg_engine.nodes.pulse.model import load_weights
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.pulse.pooling import MIN_QUALITY, pool_both_ways
from rppg_engine.nodes.pulse.series import PulseSeries, beats_of
from rppg_engine.nodes.records.fields import blank
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.stitching import Stitcher

Result = dict[str, Any]
"""JSON values; docs/measure.md lists them."""

WAVEFORM_FIELDS = ("pulse", "pulse_hz", "pulse_start")
_STRAY = 1.6  # a rate further than this factor from the median is more often a harmonic than a change
_PRESSURE, _PLACE = list(blank("pressure")), list(blank("place"))


@dataclass(frozen=True)
class Limits:
    """What the graph's own nodes were set to, which holds for the whole video too."""

    rate_quality: float = MIN_QUALITY
    noise_ms: float = HARMLESS_NOISE_MS
    breathing_quality: float = SURE
    track: bool = True
    pulse_model: Path | None = None


class _Covered:
    """The seconds that lie in any of a row of windows."""

    def __init__(self) -> None:
        self.seconds, self._until = 0.0, -np.inf

    def add(self, end: float, reading: HeartRate) -> None:
        self.seconds += min(reading.waveform.size / reading.rate_hz, end - self._until)
        self._until = end


class History:
    """Holds a few kilobytes a window."""

    def __init__(self, face: int | None) -> None:
        self.face = face
        self.good = _Covered()
        """By the windows that gave a rate as they came."""
        self._span = (np.inf, -np.inf)
        self._readings: list[tuple[float, HeartRate]] = []
        self._skips: Counter[str] = Counter()
        self._body = Stitcher()
        self._pressures: list[dict[str, Any]] = []
        self._place = dict.fromkeys(_PLACE)

    def add(self, time: float, reading: HeartRate | Skip, breathing: object, record: Mapping[str, Any]) -> None:
        seconds = 0.0 if isinstance(reading, Skip) else reading.waveform.size / reading.rate_hz
        self._span = (min(self._span[0], time - seconds), time)
        if isinstance(reading, Skip):
            self._skips[reading.reason] += 1
        else:
            self._readings.append((time, reading))
            if reading.bpm is not None:
                self.good.add(time, reading)
        if isinstance(breathing, Breathing):
            self._body.add(time, breathing.traces, RATE_HZ)
        self._place |= {name: record[name] for name in _PLACE if record.get(name) is not None}
        if "bp_status" in record and (record["status"] == Status.OK or not self._pressures):
            self._pressures.append({name: record.get(name) for name in _PRESSURE})

    def result(self, limits: Limits, waveform: bool) -> Result:
        series, good, rates, qualities = PulseSeries(), _Covered(), [], []
        reasons = Counter({name: count for name, count in self._skips.items() if name != Status.WARMING_UP})
        for (time, reading), (bpm, quality, status) in zip(self._readings, self._pooled(limits), strict=True):
            series.add(time, replace(reading, bpm=bpm, quality=quality, status=status))
            if bpm is None:
                reasons[status] += 1
            else:
                good.add(time, reading)
                rates.append(bpm)
                qualities.append(quality)
        status = Status.OK if rates else _commonest(reasons.elements(), Status.TOO_SHORT)
        (beats,), seconds = beats_of([series.stretch()]), self._span[1] - self._span[0]
        spread = spread_of(beats, seconds, limits.noise_ms) if rates else Spread(status)
        body = self._body.series()
        breathing = read_breathing(body, beats, self._body.start, limits.breathing_quality) if body.size else None
        breathing = breathing or Rate(Status.NO_BREATHS_SEEN if self._readings else status)
        result = {
            "face": self.face,
            "status": str(status),
            "hr_bpm": _rounded(_mean_rate(rates) if rates else None, 2),
            "quality": _rounded(np.mean(qualities or 0), 3),
            "coverage": _rounded(len(rates) / max(len(rates) + reasons.total(), 1), 3),
            "seconds": _rounded(seconds, 1),
            "good_seconds": _rounded(good.seconds, 1),
            **self._place,
            **self._pressure(status),
            "rmssd_ms": _rounded(spread.rmssd_ms, 1),
            "sdnn_ms": _rounded(spread.sdnn_ms, 1),
            "hrv_status": str(spread.status),
            "breaths_per_min": _rounded(breathing.per_minute, 1),
            "breathing_status": str(breathing.status),
            "beat_times": beats.times.round(3).tolist(),
            "beat_confidence": beats.confidence.round(2).tolist(),
        }
        result = {name: list(value) if isinstance(value, tuple) else value for name, value in result.items()}
        return result | (_waveform_fields(series.waveform) if waveform else {})

    def _pooled(self, limits: Limits) -> list[tuple[float | None, float, str]]:
        """Each window's rate, quality and status: as it came, or with the later windows' help where that is surer."""
        answers = [(each.bpm, each.quality, each.status) for _, each in self._readings]
        evidence = [each.evidence for _, each in self._readings if each.evidence is not None]
        if limits.track and 1 < len(evidence) == len(answers):
            times = [time for time, _ in self._readings]
            for index, pooled in enumerate(pool_both_ways(times, evidence, load_weights(limits.pulse_model))):
                if pooled.quality > answers[index][1]:
                    status = pooled.status(limits.rate_quality)
                    answers[index] = (pooled.bpm if status == Status.OK else None, pooled.quality, status)
        return answers

    def _pressure(self, status: str) -> dict[str, Any]:
        """That of the window with the median pressure, so that its values, intervals and basis belong together."""
        given = sorted((each for each in self._pressures if each["sbp_mmhg"] is not None), key=lambda x: x["sbp_mmhg"])
        if given or not self._pressures:
            return given[len(given) // 2] if given else {}
        reasons = (each["bp_status"] for each in self._pressures[1:])
        reason = _commonest(reasons, Status.LOW_QUALITY if status == Status.OK else status)
        return dict.fromkeys(_PRESSURE) | {"bp_status": str(reason)}


def _mean_rate(rates: list[float]) -> float:
    ratios = np.divide(rates, sorted(rates)[len(rates) // 2])
    return float(np.mean(rates, where=(ratios > 1 / _STRAY) & (ratios < _STRAY)))


def _commonest(reasons: Iterable[str], default: str) -> str:
    return next((name for name, _ in Counter(reasons).most_common(1)), default)


def _rounded(value: Any, digits: int) -> float | None:
    return None if value is None else round(float(value), digits)


def _waveform_fields(waveform: Stitcher) -> Result:
    samples = waveform.series().astype(float)
    if not samples.size:
        return dict.fromkeys(WAVEFORM_FIELDS)
    scaled = (samples / (np.nanstd(samples) or 1.0)).round(3)
    pulse = np.where(np.isnan(scaled), np.array(None), scaled).tolist()
    return {"pulse": pulse, "pulse_hz": waveform.rate_hz, "pulse_start": round(waveform.start, 4)}


def pulse_rows(result: Result) -> Iterator[dict[str, Any]]:
    """One row for each sample of a result's waveform. The one nearest to a beat has its time and confidence."""
    pulse, rate_hz, start = (result[name] for name in WAVEFORM_FIELDS)
    beats = zip(result["beat_times"], result["beat_confidence"], strict=True)
    marks = {round((time - start) * rate_hz): (time, confidence) for time, confidence in beats}
    for index, value in enumerate(pulse or ()):
        time, confidence = marks.get(index, (None, None))
        place = {"source": result["source"], "face": result["face"], "t": round(start + index / rate_hz, 4)}
        yield place | {"ppg": value, "beat_time": time, "beat_confidence": confidence}
