"""Judging what a soak left behind. Times are Unix times."""

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np

WRONG_BPM = 3.0
RECOVERY_SECONDS = 5.0
BROKER_RECOVERY_SECONDS = 8.0
LONGEST_SILENCE_SECONDS = 2.5
MEMORY_GROWTH = 0.05
# A window ends on a whole second and is closed by the next frame, which a thinned stream brings this much later.
_THINNED_STEP_SECONDS = 0.125
# Records on their way when a fault strikes, and the share of a window that may be missing at its start.
_SLACK_SECONDS = 1.0


class Fault(NamedTuple):
    kind: str
    cameras: tuple[str, ...]
    """Those whose readings it breaks."""
    began: float
    mended: float


class Usage(NamedTuple):
    megabytes: float
    descriptors: int
    threads: int
    processes: int


class Check(NamedTuple):
    name: str
    passed: bool
    figure: str


class Record(NamedTuple):
    time: float
    source: str
    t: float
    bpm: float | None
    latency: float


@dataclass
class Evidence:
    window_seconds: float
    max_latency: float
    rates: list[tuple[float, dict[str, int]]] = field(default_factory=list)
    """From when each camera showed which rate."""
    faults: list[Fault] = field(default_factory=list)
    lines: list[bytes] = field(default_factory=list)
    mqtt_times: list[float] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)
    """At the baseline, and at the end."""
    leftovers: list[str] = field(default_factory=list)


def judge(evidence: Evidence) -> list[Check]:
    parsed = [_parse(line) for line in evidence.lines]
    records = sorted(filter(None, parsed), key=lambda record: record.time)
    readings = [record for record in records if record.bpm is not None]
    checks = [
        Check("no torn line", all(parsed), f"{parsed.count(None)} of {len(parsed)} lines"),
        _right(evidence, readings),
        *_punctual(evidence, readings),
        *(_recovered(evidence, records, readings) if evidence.faults else ()),
    ]
    before, after = evidence.usage
    growth = after.megabytes / before.megabytes - 1
    counts = ", ".join(
        f"{was} to {now} {name}"
        for name, was, now in zip(Usage._fields, before, after, strict=True)
        if name != "megabytes"
    )
    return [
        *checks,
        Check("memory is flat", growth <= MEMORY_GROWTH, f"{before[0]:.0f} to {after[0]:.0f} MB ({growth:+.1%})"),
        Check("nothing leaks", all(np.less_equal(after[1:], before[1:])), counts),
        Check("a clean stop", not evidence.leftovers, ", ".join(evidence.leftovers) or "nothing left behind"),
    ]


def _parse(line: bytes) -> Record | None:
    try:
        row = json.loads(line)
        time = datetime.fromisoformat(row["time"]).timestamp()
        record = Record(time, row["source"], row["t"], row["hr_bpm"], row["latency_ms"] / 1000)
    except (KeyError, TypeError, ValueError):
        return None
    return record if line.endswith(b"\n") else None


def _right(evidence: Evidence, readings: list[Record]) -> Check:
    def error(reading: Record) -> float:
        shown = next(rates for since, rates in reversed(evidence.rates) if since <= reading.time)
        return abs((reading.bpm or 0) - shown[reading.source])

    errors = np.array([error(reading) for reading in readings])
    wrong = int((errors > WRONG_BPM).sum())
    figure = f"{wrong} of {len(errors)} off by over {WRONG_BPM:g} bpm, worst {errors.max(initial=0):.2f}"
    return Check("no wrong reading", bool(readings) and not wrong, figure)


def _punctual(evidence: Evidence, readings: list[Record]) -> Iterator[Check]:
    """Media time is the publisher's clock, so a backlog that the engine missed shows as `time` outrunning `t`."""
    by_publisher: list[float] = []
    for stretch in _stretches(readings):
        start = min(each.time - each.latency - each.t for each in stretch)
        by_publisher += [each.time - each.t - start for each in stretch]
    for clock, latencies, bound in (
        ("the engine's", [each.latency for each in readings], evidence.max_latency),
        ("the publisher's", by_publisher, evidence.max_latency + _THINNED_STEP_SECONDS),
    ):
        median, p99 = np.percentile(latencies or [math.nan], [50, 99])
        yield Check(
            f"latency by {clock} clock", p99 <= bound, f"median {1000 * median:.0f} ms, p99 {1000 * p99:.0f} ms"
        )


def _stretches(readings: list[Record]) -> Iterator[list[Record]]:
    """Each camera's readings, split wherever there is time for a new epoch between them."""
    for _, own in itertools.groupby(sorted(readings, key=lambda each: each.source), lambda each: each.source):
        stretch: list[Record] = []
        for reading in own:
            if stretch and reading.t - stretch[-1].t > 3:
                yield stretch
                stretch = []
            stretch.append(reading)
        yield stretch


def _recovered(evidence: Evidence, records: list[Record], readings: list[Record]) -> Iterator[Check]:
    window, returns, refills, silences = evidence.window_seconds, [], [math.inf], [0.0]
    for fault, camera in itertools.product(evidence.faults, evidence.rates[0][1]):
        if camera in fault.cameras:
            later = (each for each in readings if each.source == camera and each.time > fault.began + _SLACK_SECONDS)
            first = next(later, None)
            returns.append(first.time - fault.mended if first else math.inf)
            # In media time, since a thawed publisher sends what it owes in a burst, which fills a window early.
            before = [each.t for each in records if each.source == camera and each.time < fault.mended]
            refills += [first.t - before[-1]] if first and before else []
        else:
            end = fault.mended + RECOVERY_SECONDS
            times = [each.time for each in records if each.source == camera and fault.began < each.time < end]
            silences.append(float(np.diff([fault.began, *times, end]).max()))
    if returns:
        slowest, quickest = max(returns), min(refills)
        yield Check("readings return", slowest <= window + RECOVERY_SECONDS, f"at worst {slowest:.1f} s after the mend")
        figure = f"at least {quickest:g} s of video after the mend, with a window of {window:g} s"
        yield Check("none spans a break", quickest >= window - _SLACK_SECONDS, figure)
    longest = max(silences)
    yield Check("other cameras go on", longest <= LONGEST_SILENCE_SECONDS, f"at most {longest:.1f} s between records")
    wait = max(
        min((t for t in evidence.mqtt_times if t > each.mended), default=math.inf) - each.mended
        for each in evidence.faults
    )
    yield Check("MQTT returns", wait <= BROKER_RECOVERY_SECONDS, f"at worst {wait:.1f} s after the mend")
