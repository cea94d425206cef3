"""The check that ends each run: the writer's decoded output is read for the pulse that the original had."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from rppg_engine.engine import RunError
from rppg_engine.nodes.relight import survey
from rppg_engine.nodes.relight.leaks import Finding, Level, findings
from rppg_engine.nodes.relight.meter import Meter
from rppg_engine.nodes.relight.steadying import reach_pixels
from rppg_engine.nodes.relight.survey import Evidence
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.write.readback import CheckedFrame

STRETCH_SECONDS = 15.0
SHORTEST_SECONDS = 4.0
_SAME_BPM = 8.0
_MOST_NAMED = 3

log = logging.getLogger(__name__)


class RelitFrame(CheckedFrame):
    """A relit frame with its evidence, which stays inside the run."""

    evidence: Evidence | None = None

    @classmethod
    def of(cls, frame: Frame, evidence: Evidence) -> "RelitFrame":
        return cls(**_as_frame(frame), evidence=evidence)

    def exported(self) -> Frame:
        return Frame(**_as_frame(self))

    def new_check(self, name: str, live: bool) -> "PulseCheck":
        return PulseCheck(name, self.size, live)


class _Sample(NamedTuple):
    time: float
    evidence: Evidence
    after: Floats


class _Stretch(NamedTuple):
    start: float
    end: float
    findings: list[Finding]


class PulseCheck:
    """Reads stretch by stretch, so that memory stays flat. A live output is only logged, and its log names no rate."""

    def __init__(self, name: str, size: tuple[int, int], live: bool) -> None:
        self._name, self._size, self._live = name, size, live
        self._meter = Meter()
        self._samples: list[_Sample] = []
        self._stretches: list[_Stretch] = []
        # The result is what the user ran this for, so it shows at the default level.
        if log.getEffectiveLevel() == logging.WARNING:
            log.setLevel(logging.INFO)

    def compare(self, given: CheckedFrame, decoded: Frame) -> None:
        if not isinstance(given, RelitFrame) or given.evidence is None:
            return
        after = survey.cells(decoded, *self._meter(decoded))
        if not self._samples or given.time > self._samples[-1].time:
            self._samples.append(_Sample(given.time, given.evidence, after))
        # Half as much again is held, so that the last stretch is never a short one.
        if given.time - self._samples[0].time > 1.5 * STRETCH_SECONDS:
            self._read(sum(sample.time < self._samples[0].time + STRETCH_SECONDS for sample in self._samples))

    def conclude(self) -> None:
        self._read(len(self._samples))
        if not self._stretches:
            log.warning("%s is uncheckable: a pulse takes %g s of video to read", self._name, SHORTEST_SECONDS)
            return
        found = [finding for stretch in self._stretches for finding in stretch.findings]
        if checked := [finding for finding in found if finding.checkable]:
            log.info("%s: %s", self._name, self._levels(checked), extra={"event": "pulse_check"})
        elif not found:
            log.info("%s: the input showed no pulse to check against", self._name, extra={"event": "pulse_check"})
        if near := [_span(each) for each in self._stretches if not all(one.checkable for one in each.findings)]:
            log.warning("%s is uncheckable %s: the target is too near the old rate", self._name, _listed(near))
        if leaks := list(self._leaks()):
            raise RunError(f"{self._name}: the old pulse can still be read {_listed(leaks)}")

    def _read(self, count: int) -> None:
        samples, self._samples = self._samples[:count], self._samples[count:]
        times = np.array([sample.time for sample in samples])
        if not count or np.ptp(times) < SHORTEST_SECONDS:
            return
        written: dict[int, tuple[np.ndarray, Floats]] = {}
        for index, sample in enumerate(samples):
            for each in sample.evidence.written:
                if each.person not in written:
                    written[each.person] = np.zeros(count), np.zeros_like(each.skin)
                pulse, skin = written[each.person]
                pulse[index] = each.pulse
                skin += each.skin / count
        before = np.array([sample.evidence.cells for sample in samples])
        after = np.array([sample.after for sample in samples])
        self._stretches.append(_Stretch(times[0], times[-1], findings(times, before, after, written)))

    def _levels(self, found: Sequence[Finding]) -> str:
        clear = [each for each in found if each.clear]
        found = clear or found
        colour = _fall([each.colour for each in found if each.colour], 100, "%")
        motion = _fall([each.motion for each in clear if each.motion], reach_pixels(*self._size), " px")
        rate = "" if self._live else f" near {found[0].bpm:.0f} bpm"
        return f"the {'old' if clear else 'faint old'} pulse{rate}, in colour: {colour}; in motion: {motion}"

    def _leaks(self) -> Iterator[str]:
        """A doubtful line counts if the stretch before or after has it too, or if there is no other to ask."""
        width, height = self._size
        for index, stretch in enumerate(self._stretches):
            beside = [each for each in self._stretches[max(index - 1, 0) : index + 2] if each is not stretch]
            rates = [finding.bpm for each in beside for finding in each.findings if finding.leak]
            for finding in stretch.findings:
                confirmed = not beside or any(abs(finding.bpm - bpm) < _SAME_BPM for bpm in rates)
                if (leak := finding.leak) and (leak.certain or confirmed):
                    yield f"by {leak.reading} near x={leak.x * width:.0f}, y={leak.y * height:.0f} {_span(stretch)}"


def _as_frame(frame: Frame) -> dict[str, Any]:
    return {field.name: getattr(frame, field.name) for field in fields(Frame)}


def _fall(levels: Sequence[Level], scale: float, unit: str) -> str:
    if not levels:
        return "none found"
    before, after = scale * np.sqrt(np.mean(np.square(levels), axis=0))
    return f"{before:.2g}{unit} before, {after:.2g}{unit} after ({20 * math.log10(max(after / before, 1e-5)):+.0f} dB)"


def _span(stretch: _Stretch) -> str:
    return f"from {stretch.start:.0f} to {stretch.end:.0f} s"


def _listed(items: Sequence[str]) -> str:
    more = f"; and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return "; ".join(items[:_MOST_NAMED]) + more
