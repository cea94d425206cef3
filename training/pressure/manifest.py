"""A user's table of videos, each with a cuff reading or a file of continuous pressure."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pressure.observation import SECONDS
from rppg_engine.nodes.pressure.person import NOBODY, Person, read_person
from rppg_engine.nodes.pressure.wording import STATES, State
from rppg_engine.nodes.tables import Row, Table, TableError, column_name, read_table
from rppg_engine.training.datasets.labels import label

FILE_NAME = "manifest.csv"
_PERSON = ("person", "subject", "participant")
_VIDEO = ("video", "file", "path")
_SBP = ("sbp", "sbp_mmhg", "systolic", "systolic_mmhg")
_DBP = ("dbp", "dbp_mmhg", "diastolic", "diastolic_mmhg")
_AGE, _SEX = ("age", "age_years"), ("sex", "gender")
_HEIGHT, _WEIGHT = ("height_cm", "height"), ("weight_kg", "weight")
_CONTINUOUS = ("bp_file", "continuous")
_WAVEFORM = ("pressure", "pressure_mmhg", "abp")
_STATES = {column_name(state or ""): state for state in STATES} | {"rest": STATES[1]}
_SBP_RANGE, _DBP_RANGE = (60, 280), (25, 180)
_LONGEST_GAP = 5.0  # seconds between continuous readings that are interpolated
_ARTEFACT_SHARE = 0.1  # of continuous readings that may be impossible and are dropped; more is a faulty file
_FAULTS_SHOWN = 10


@dataclass(frozen=True)
class Continuous:
    """Pressure on the video's clock: beat by beat, or as a waveform."""

    times: NDArray[np.float64]
    values: NDArray[np.float64]
    """(readings, 2) for SBP and DBP, or (readings,) for a waveform."""

    def at(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.values.ndim == 1:
            return np.array([self._extremes(time) for time in times]).reshape(-1, 2)
        pressure = np.column_stack([np.interp(times, self.times, column, np.nan, np.nan) for column in self.values.T])
        after = np.clip(np.searchsorted(self.times, times), 1, self.times.size - 1)
        pressure[self.times[after] - self.times[after - 1] > _LONGEST_GAP] = np.nan
        return pressure

    def _extremes(self, time: float) -> tuple[float, float]:
        """The peak and the trough within one observation."""
        first, end = np.searchsorted(self.times, [time - SECONDS / 2, time + SECONDS / 2])
        if end <= first or self.times[end - 1] - self.times[first] < 0.9 * SECONDS:
            return np.nan, np.nan
        sbp, dbp = self.values[first:end].max(), self.values[first:end].min()
        return (np.nan, np.nan) if implausible(sbp, dbp) else (sbp, dbp)


@dataclass(frozen=True)
class LabelledVideo:
    origin: str
    """Where the user named it, for messages."""
    person: str
    video: Path
    reference: tuple[float, float] | Continuous
    state: State | None = None
    facts: Person = NOBODY
    camera: str = ""
    date: datetime.date | None = None

    def pressure(self, times: Sequence[float]) -> NDArray[np.float64]:
        """(times, 2): the reference SBP and DBP, NaN where there is none."""
        if isinstance(self.reference, Continuous):
            return self.reference.at(np.array(times))
        return np.tile(self.reference, (len(times), 1))

    def mean_pressure(self, start: float, end: float) -> NDArray[np.float64]:
        """Between two times in seconds. NaN unless most of that span has a reference."""
        pressure = self.pressure(np.linspace(start, end, round(end - start) + 2).tolist())
        known = np.isfinite(pressure).all(axis=1)
        return np.asarray(pressure[known].mean(axis=0)) if known.mean() > 0.5 else np.full(2, np.nan)


def read_date(text: str) -> datetime.date:
    """The ValueError names the cause. Only ISO dates are taken: 03/04 is another day in another country."""
    try:
        day = datetime.datetime.fromisoformat(text).date()
    except ValueError:
        raise ValueError(f"the date {text!r} is not written as YYYY-MM-DD") from None
    if (day - datetime.date.today()).days > 1:  # it may be tomorrow where the reading was taken
        raise ValueError(f"the date {day} is in the future")
    return day


def implausible(sbp: float, dbp: float) -> str | None:
    """Why this cannot be a blood pressure in mmHg, if it cannot."""
    if sbp <= dbp:
        return f"SBP {sbp:g} is not above DBP {dbp:g}; are they swapped?"
    for name, value, (low, high) in (("SBP", sbp, _SBP_RANGE), ("DBP", dbp, _DBP_RANGE)):
        if not low <= value <= high:
            return f"{name} {value:g} is outside {low} to {high} mmHg"
    return None


def read_manifest(path: Path, needs_person: bool = True, dated: bool = False) -> list[LabelledVideo]:
    """Check every row, and refuse the table with the line and the cause of each fault.

    A profile needs each reading's date, and training each person's facts. The other's columns are not read.
    """
    table = read_table(path / FILE_NAME if path.is_dir() else path, [_VIDEO, _PERSON][: 1 + needs_person])
    if not (_column(table, _SBP) and _column(table, _DBP)) and not _column(table, _CONTINUOUS):
        raise TableError(f"{table.path}: found neither the columns sbp and dbp nor bp_file")
    recordings, faults = [], []
    lines: dict[Path, int] = {}
    for row in table:
        try:
            recording = _recording(row, needs_person, dated)
            if (first := lines.setdefault(recording.video.resolve(), row.line)) != row.line:
                raise row.error(f"the video is also on line {first}; give it once, with the mean of its readings")
            recordings.append(recording)
        except TableError as fault:
            faults.append(str(fault))
    if faults:
        more = [f"and {len(faults) - _FAULTS_SHOWN} more rows"] if len(faults) > _FAULTS_SHOWN else []
        raise TableError("\n".join(faults[:_FAULTS_SHOWN] + more))
    return recordings


def row_person(row: Row) -> Person:
    """The facts in a row, each of which may be empty or have no column."""
    age, height, weight = (row.optional_number(_column(row.table, names)) for names in (_AGE, _HEIGHT, _WEIGHT))
    try:
        return read_person(age, row.get(_column(row.table, _SEX)) or None, height, weight)
    except ValueError as error:
        raise row.error(str(error)) from None


def _column(table: Table, names: tuple[str, ...]) -> str:
    return next((name for name in names if name in table.columns), "")


def _recording(row: Row, needs_person: bool, dated: bool) -> LabelledVideo:
    table = row.table
    state = column_name(row.get("state"))
    if state not in _STATES:
        raise row.error(f"state is {row.get('state')!r}; leave it empty or write {', '.join(map(str, STATES[1:]))}")
    reference: tuple[float, float] | Continuous
    if row.get(_column(table, _CONTINUOUS)):
        if row.get(_column(table, _SBP)) or row.get(_column(table, _DBP)):
            raise row.error("give a cuff reading or a bp_file, not both")
        file = row.file(_column(table, _CONTINUOUS))
        try:
            reference = _read_continuous(file)
        except TableError as fault:
            raise row.error(str(fault)) from None
    else:
        reference = _numbers(row)
        if cause := implausible(*reference):
            raise row.error(cause)
    # "Anna" and "anna" on two sides of a split would be leakage.
    person = label(row.text("person") if needs_person else row.get(_column(table, _PERSON)))
    try:
        date = read_date(row.get("date")) if dated and row.get("date") else None
    except ValueError as error:
        raise row.error(str(error)) from None
    origin, camera = f"{table.path}, line {row.line}", label(row.get("camera"))
    return LabelledVideo(
        origin, person, row.file("video"), reference, _STATES[state], NOBODY if dated else row_person(row), camera, date
    )


def _numbers(row: Row) -> tuple[float, float]:
    return row.number(_column(row.table, _SBP) or "sbp"), row.number(_column(row.table, _DBP) or "dbp")


def _read_continuous(path: Path) -> Continuous:
    table = read_table(path, [("t", "time", "seconds", "t_s", "time_s")])
    waveform = "" if _column(table, _SBP) else _column(table, _WAVEFORM)
    if not (column := waveform or _column(table, _SBP)):
        raise TableError(f"{path}: found neither the columns sbp and dbp nor pressure")
    # Monitors leave cells empty while they recalibrate.
    rows = [row for row in table if row.optional_number(column) is not None]
    times = np.array([row.number("t") for row in rows])
    if len(rows) < 2:
        raise TableError(f"{path}: continuous pressure needs at least two readings")
    if (stalls := np.flatnonzero(np.diff(times) <= 0)).size:
        raise rows[stalls[0] + 1].error("t does not rise")
    if waveform:
        return Continuous(times, np.array([row.number(waveform) for row in rows]))
    values = np.array([_numbers(row) for row in rows])
    causes = [implausible(sbp, dbp) for sbp, dbp in values]
    faulty = np.array([cause is not None for cause in causes])
    if faulty.mean() > _ARTEFACT_SHARE:
        raise rows[faulty.argmax()].error(str(causes[faulty.argmax()]))
    return Continuous(times[~faulty], values[~faulty])
