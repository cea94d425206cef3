"""Records sorted into stretches, each of which is one person as far as a file can tell."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import UsageError
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.stitching import Stitcher
from rppg_engine.tools.inspect.report.reading import VITALS, Drawn

MAX_PULSE_SAMPLES = 20_000_000
# Between two records of a source, media time and the clock part by more than this only across a restart.
CLOCK_STEP_SECONDS = 30.0
_COLUMNS = ("t", "clock", "sbp_low", "sbp_high", "dbp_low", "dbp_high", "quality", *VITALS)

Floats = NDArray[np.float64]


@dataclass
class Series:
    """The records of one stretch from one record node, with time rising."""

    label: str | None
    statuses: Counter[str] = field(default_factory=Counter)
    bases: set[str] = field(default_factory=set)
    """Those of its pressures."""
    windows: list[tuple[float, NDArray[np.float32]]] = field(default_factory=list)
    """The end and the pulse of each `ok` window."""
    pulse_hz: float | None = None
    _numbers: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, record: Drawn) -> None:
        intervals = (*(record.sbp_interval or (None, None)), *(record.dbp_interval or (None, None)))
        numbers = (record.t, _clock(record), *intervals, record.quality, *(getattr(record, name) for name in VITALS))
        self._numbers.extend(np.nan if each is None else each for each in numbers)
        self.statuses[record.status] += 1
        if record.bp_basis:
            self.bases.add(record.bp_basis)
        if record.pulse and record.pulse_hz and record.status == Status.OK:
            self.windows.append((record.t, np.array(record.pulse, np.float32)))
            self.pulse_hz = record.pulse_hz

    def values(self, name: str) -> Floats:
        """NaN where a record has none. `clock` is Unix time, and `sbp_low` and the like are the intervals' ends."""
        return np.frombuffer(self._numbers)[_COLUMNS.index(name) :: len(_COLUMNS)].copy()

    def has(self, name: str) -> bool:
        return not np.isnan(self.values(name)).all()

    def clock_at(self, times: Floats) -> Floats | None:
        """Unix time at these media times, for a live source."""
        t, clock = self.values("t"), self.values("clock")
        return None if np.isnan(clock).any() else times + np.interp(times, t, clock - t)

    def waveform(self) -> tuple[Floats, Floats] | None:
        """Times and the pulse: the `ok` windows cross-faded, NaN where there was none."""
        if not (rate_hz := self.pulse_hz):
            return None
        first = min(round(end * rate_hz) - len(pulse) for end, pulse in self.windows)
        length = round(self.windows[-1][0] * rate_hz) - first
        if length > MAX_PULSE_SAMPLES:
            raise UsageError(f"a waveform of {length} samples is over the limit of {MAX_PULSE_SAMPLES}; split the file")
        stitcher = Stitcher()
        for end, pulse in self.windows:
            stitcher.add(end, pulse, rate_hz)
        samples = stitcher.series().astype(np.float64)
        return stitcher.start + np.arange(samples.size) / rate_hz, samples


@dataclass
class Stretch:
    """One face number of one source, between restarts. After a restart the number may be somebody else's."""

    source: str
    face: int | None
    number: int
    """Counts the stretches of this source and face, from 1."""
    series: dict[str | None, Series] = field(default_factory=dict)
    """By label."""

    @property
    def readings(self) -> int:
        return sum(series.statuses[Status.OK] for series in self.series.values())


@dataclass
class _Run:
    """A source since it last started."""

    last: Drawn
    seen: set[tuple[int | None, str | None]] = field(default_factory=set)
    """The faces and labels at the last record's time."""
    stretches: dict[int | None, Stretch] = field(default_factory=dict)

    def ends_before(self, record: Drawn) -> bool:
        if record.t < self.last.t or (record.t == self.last.t and (record.face, record.label) in self.seen):
            return True
        before, now = _clock(self.last), _clock(record)
        return bool(before and now and abs(now - before - (record.t - self.last.t)) > CLOCK_STEP_SECONDS)


def stretches_of(records: Iterable[Drawn]) -> list[Stretch]:
    """In order of their first records.

    Face numbers start again when the program does, which shows as a source's time falling back or parting from the
    clock, and when one camera's nodes are restarted, which shows as a face that had readings warming up again.
    """
    stretches: list[Stretch] = []
    runs: dict[str, _Run] = {}
    counts: Counter[tuple[str, int | None]] = Counter()
    for record in records:
        run = runs.get(record.source)
        if run is None or run.ends_before(record):
            run = runs[record.source] = _Run(record)
        elif record.status == Status.WARMING_UP and (known := run.stretches.get(record.face)):
            series = known.series.get(record.label)
            if series and series.statuses[Status.OK]:
                del run.stretches[record.face]
        if record.t != run.last.t:
            run.seen.clear()
        run.last = record
        run.seen.add((record.face, record.label))
        if record.face not in run.stretches:
            counts[key := (record.source, record.face)] += 1
            run.stretches[record.face] = Stretch(*key, counts[key])
            stretches.append(run.stretches[record.face])
        by_label = run.stretches[record.face].series
        if record.label not in by_label:
            by_label[record.label] = Series(record.label)
        by_label[record.label].add(record)
    return stretches


def _clock(record: Drawn) -> float | None:
    return record.time.replace(tzinfo=record.time.tzinfo or UTC).timestamp() if record.time else None
