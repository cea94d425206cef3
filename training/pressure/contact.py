"""Contact PPG with pressures: the sets that `train bp` knows, each reduced to people and their mean beats."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import openpyxl
from numpy.typing import NDArray
from scipy import signal

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pressure.person import NOBODY, Person, read_person
from rppg_engine.nodes.tables import column_name, read_table
from rppg_engine.training.pressure.manifest import implausible, row_person
from rppg_engine.training.pressure.segments import RATE_HZ, Segment, looped, segment

PPG_BP_WORKBOOK, CALI56_WORKBOOK = "PPG-BP dataset.xlsx", "Datos_Registros_PPG.xlsx"
_CREDITS = {
    "ppg-bp": "fingertip PPG and a cuff; Liang et al. 2018, Scientific Data 5:180020, CC0",
    "but-ppg": "a phone's camera on a finger or an ear, and a cuff; BUT PPG, Nemcova et al., PhysioNet, CC BY 4.0",
    "bidmc": "intensive-care PPG and arterial pressure; BIDMC, Pimentel et al. 2017, PhysioNet, ODC-By",
    "icu2015": "intensive-care PPG and arterial pressure; PhysioNet/CinC Challenge 2015, Clifford et al., ODC-By",
    "cali56": "contact PPG and a cuff; Vasquez Salazar, Delgado Giraldo and Arguello-Prada, "
    "doi:10.1007/s13246-025-01593-3",
}
_PPG_BP_SAMPLES = 2100
_MONITOR_HZ, _ABP_PER_MMHG, _PHONE_HZ = 125, 10, 30
_SEGMENT_SECONDS = 30
_LEAST_PULSE_PRESSURE, _MOST_WANDER = 15, 15  # mmHg; otherwise an arterial line is damped, or being flushed


class Subject(NamedTuple):
    name: str
    person: Person
    segments: list[Segment]
    """In the order of time."""


class Source(NamedTuple):
    """People seen through one kind of sensor."""

    name: str
    credit: str
    subjects: list[Subject]


def recognise(folder: Path) -> str | None:
    """Which set `folder` holds, by its files."""
    marks = {"ppg-bp": PPG_BP_WORKBOOK, "cali56": CALI56_WORKBOOK, "but-ppg": "rgb.npy"}
    marks |= {"bidmc": "[0-9][0-9].npz", "icu2015": "[a-z][0-9][0-9][0-9][ls].npz"}
    return next((name for name, mark in marks.items() if any(folder.glob(mark))), None)


def read_source(folder: Path) -> Source:
    """People with no clean beat, or no pressure, are left out."""
    if (name := recognise(folder)) is None:
        raise UsageError(f"{folder}: holds none of the contact-PPG sets {', '.join(_CREDITS)}")
    read = {"ppg-bp": _ppg_bp, "but-ppg": _but_ppg, "cali56": _cali56}.get(name, _arterial)
    subjects = [Subject(who, person, [*filter(None, segments)]) for who, person, segments in read(folder)]
    if not (subjects := [subject for subject in subjects if subject.segments]):
        raise UsageError(f"{folder}: nobody in it has both a clean pulse and a pressure")
    return Source(name, _CREDITS[name], subjects)


_Found = Iterator[tuple[str, Person, list[Segment | None]]]
_Listed = tuple[str, tuple[float, float], Person]


def _ppg_bp(folder: Path) -> _Found:
    """A signal filed under two people is dropped, and one repeated within a person counts once."""
    columns = ("subject_id", "systolic_blood_pressure_mmhg", "diastolic_blood_pressure_mmhg")
    rows = _read_workbook(folder / PPG_BP_WORKBOOK, (*columns, "age_year", "sex_m_f", "height_cm", "weight_kg"))
    owners: dict[bytes, set[str]] = defaultdict(set)
    for name, *_ in rows:
        for path in sorted((folder / "0_subject").glob(f"{name}_*.txt")):
            values = _read_numbers(path)
            # Two files have double length.
            for start in range(0, values.size - _PPG_BP_SAMPLES + 1, _PPG_BP_SAMPLES):
                owners[values[start : start + _PPG_BP_SAMPLES].tobytes()].add(name)
    for name, pressure, person in rows:
        pieces = [_resample(np.frombuffer(raw), 1000) for raw, names in owners.items() if names == {name}]
        if not pieces:
            raise UsageError(f"{folder / '0_subject'}: no segment of 2.1 s for subject {name}")
        yield name, person, [looped(piece, pressure) for piece in pieces]


def cali56_recordings(folder: Path) -> Iterator[tuple[_Listed, NDArray[np.float64]]]:
    """Each person's name, pressure and facts, with their PPG at `RATE_HZ`, systole up."""
    for row in _read_workbook(folder / CALI56_WORKBOOK, ("record", "systolic_bp", "diastolic_bp", "age", "gender")):
        yield row, _resample(_read_numbers(folder / f"PPG_csv/PPG_subj_{row[0][-2:]}.csv"), 100)


def _cali56(folder: Path) -> _Found:
    for (name, pressure, person), ppg in cali56_recordings(folder):
        yield name, person, [segment(piece, pressure) for piece in _pieces(ppg, RATE_HZ)]


def _but_ppg(folder: Path) -> _Found:
    """The colour that shows each record's beat best is taken: under a flash, any of them may be saturated or black."""
    table = read_table(folder / "records.csv", ["person", "hr_bpm", "sbp", "dbp"])
    colours = _read_arrays(folder / "rgb.npy")[""]
    if colours.ndim != 3 or len(colours) != len(table.rows):
        raise UsageError(f"{folder}: rgb.npy is not (records, 3, frames) for the rows of records.csv")
    people: dict[str, tuple[Person, list[Segment | None]]] = {}
    for row, rgb in zip(table, colours, strict=True):
        pressure, bpm = (row.number("sbp"), row.number("dbp")), row.number("hr_bpm")
        found = [segment(-_resample(trace.astype(np.float64), _PHONE_HZ), pressure, bpm) for trace in rgb]
        best = max(filter(None, found), key=lambda each: each.clarity, default=None)
        people.setdefault(row.text("person"), (row_person(row), []))[1].append(best)
    for name, (person, segments) in people.items():
        yield name, person, segments


def _arterial(folder: Path) -> _Found:
    for path in sorted(folder.glob("*.npz")):
        if {"ppg", "abp"} <= (arrays := _read_arrays(path)).keys():
            ppg = _pieces(_resample(arrays["ppg"].astype(np.float64), _MONITOR_HZ), RATE_HZ)
            pressures = map(_arterial_pressure, _pieces(arrays["abp"] / _ABP_PER_MMHG, _MONITOR_HZ))
            yield (
                path.stem,
                NOBODY,
                [pair and segment(piece, pair) for piece, pair in zip(ppg, pressures, strict=False)],
            )


def _arterial_pressure(abp: NDArray[np.float64]) -> tuple[float, float] | None:
    """The median peak and trough of each 1.2 s, which holds a whole beat; None for an artefact."""
    spans = abp.reshape(-1, _SEGMENT_SECONDS * _MONITOR_HZ // 25)
    extremes = np.stack([spans.max(axis=1), spans.min(axis=1)])
    sbp, dbp = np.median(extremes, axis=1).tolist()
    faulty = implausible(sbp, dbp) or sbp - dbp < _LEAST_PULSE_PRESSURE or extremes.std(axis=1).max() > _MOST_WANDER
    return None if faulty else (sbp, dbp)


def _pieces(values: NDArray[np.float64], rate_hz: int) -> NDArray[np.float64]:
    length = _SEGMENT_SECONDS * rate_hz
    return values[: values.size // length * length].reshape(-1, length)


def _read_workbook(path: Path, columns: tuple[str, ...]) -> list[_Listed]:
    """The rows below the header, up to the first that is no person. `columns` are a name, SBP, DBP and the facts."""
    try:
        sheet: list[tuple[Any, ...]] = list(openpyxl.load_workbook(path, data_only=True).worksheets[0].values)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', None) or 'not an Excel workbook'}") from None
    headings = [[column_name(str(cell)) for cell in row] for row in sheet[:5]]
    header = next((index for index, names in enumerate(headings) if set(columns) <= set(names)), None)
    if header is None:
        raise UsageError(f"{path}: found no header with the columns {', '.join(columns)}")
    rows = []
    for line, row in enumerate(sheet[header + 1 :], header + 2):
        name, sbp, dbp, *facts = (row[headings[header].index(column)] for column in columns)
        if name is None:
            break
        try:
            rows.append((str(name), (float(sbp), float(dbp)), read_person(*facts)))
        except (TypeError, ValueError) as error:
            raise UsageError(f"{path}, row {line}: {error}") from None
    return rows


def _read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Those of an `.npz` by name, or the one of an `.npy` under no name."""
    try:
        with path.open("rb") as file:
            stored = np.load(file, allow_pickle=False)
            return {"": stored} if isinstance(stored, np.ndarray) else dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', None) or 'not a NumPy file'}") from None


def _read_numbers(path: Path) -> NDArray[np.float64]:
    try:
        return np.array(path.read_text().split(), np.float64)
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', error)}") from None


def _resample(values: NDArray[np.float64], rate_hz: int) -> NDArray[np.float64]:
    return np.asarray(signal.resample_poly(values - values.mean(), RATE_HZ, rate_hz, padtype="line"), np.float64)
