"""Contact PPG with cuff readings: the `ppg-bp` set to train on, and `cali56` to check transfer."""

import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import openpyxl
from numpy.typing import NDArray
from scipy import signal

from rppg_engine.engine import UsageError
from rppg_engine.nodes.tables import column_name

RATE_HZ = 120
PPG_BP_CREDIT = "PPG-BP, Liang et al. 2018, Scientific Data 5:180020, doi:10.6084/m9.figshare.5459299, CC0"
PPG_BP_WORKBOOK = "PPG-BP dataset.xlsx"
_SEGMENT_SAMPLES = 2100
_PERIODS = (0.4, 1.45)  # seconds; a segment of 2.1 s has to hold more than one beat


class Subject(NamedTuple):
    name: str
    pressure: tuple[float, float]
    """SBP and DBP in mmHg."""
    age: float
    """Only ever used to break results down."""
    segments: list[NDArray[np.float64]]
    """PPG at `RATE_HZ`, systole up."""


def read_ppg_bp(folder: Path) -> list[Subject]:
    """Liang et al. 2018. A signal filed under two people is dropped, and one repeated within a person counts once."""
    columns = ("subject_id", "systolic_blood_pressure_mmhg", "diastolic_blood_pressure_mmhg", "age_year")
    rows = _read_workbook(folder / PPG_BP_WORKBOOK, columns)
    owners: dict[bytes, set[str]] = defaultdict(set)
    for name, *_ in rows:
        for path in sorted((folder / "0_subject").glob(f"{name}_*.txt")):
            values = _read_numbers(path)
            # Two files have double length.
            for start in range(0, values.size - _SEGMENT_SAMPLES + 1, _SEGMENT_SAMPLES):
                owners[values[start : start + _SEGMENT_SAMPLES].tobytes()].add(name)
    subjects = []
    for name, sbp, dbp, age in rows:
        segments = [_resample(np.frombuffer(raw), 1000) for raw, names in owners.items() if names == {name}]
        if not segments:
            raise UsageError(f"{folder / '0_subject'}: no segment of 2.1 s for subject {name}")
        subjects.append(Subject(name, (sbp, dbp), age, segments))
    return subjects


def read_cali56(folder: Path) -> list[Subject]:
    """Vasquez Salazar et al., doi:10.1007/s13246-025-01593-3. For evaluation only."""
    rows = _read_workbook(folder / "Datos_Registros_PPG.xlsx", ("record", "systolic_bp", "diastolic_bp", "age"))
    return [
        Subject(name, (sbp, dbp), age, [_resample(_read_numbers(folder / f"PPG_csv/PPG_subj_{name[-2:]}.csv"), 100)])
        for name, sbp, dbp, age in rows
    ]


def beat_period(segment: NDArray[np.float64]) -> int:
    """Samples between upstrokes: the shortest lag at which the rising slope repeats about as well as at any."""
    rise = np.maximum(signal.savgol_filter(segment, RATE_HZ // 8, 2, deriv=1), 0)
    rise -= rise.mean()
    lags = np.arange(*(round(seconds * RATE_HZ) for seconds in _PERIODS))
    energy = np.cumsum(rise * rise)
    products = np.correlate(rise, rise, "full")[rise.size - 1 + lags]
    likeness = products / np.sqrt(energy[-1 - lags] * (energy[-1] - energy[lags - 1]) + 1e-12)
    peaks = signal.find_peaks(np.r_[-1, likeness, -1])[0] - 1
    return int(lags[peaks[likeness[peaks] >= likeness.max() - 0.2 * abs(likeness.max())][0]])


def loop(segment: NDArray[np.float64], period: int) -> NDArray[np.float64]:
    """The segment's whole beats, levelled and cross-faded so that they repeat without a seam. Mean 0, RMS 1."""
    length = (segment.size - RATE_HZ // 10) // period * period
    spare = segment.size - length
    level = segment - (segment[length:].mean() - segment[:spare].mean()) / length * np.arange(segment.size)
    beats, fade = level[:length].copy(), np.linspace(0, 1, min(spare, length))
    beats[: fade.size] = fade * beats[: fade.size] + (1 - fade) * level[length : length + fade.size]
    return np.asarray((beats - beats.mean()) / (beats.std() + 1e-12))


def _read_workbook(path: Path, columns: tuple[str, ...]) -> list[tuple[str, float, float, float]]:
    """The rows below the header, wherever that is, up to the first that is no person."""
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
        name, *numbers = (row[headings[header].index(column)] for column in columns)
        if name is None:
            break
        try:
            sbp, dbp, age = map(float, numbers)
        except (TypeError, ValueError):
            raise UsageError(f"{path}, row {line}: a pressure or the age is not a number") from None
        rows.append((str(name), sbp, dbp, age))
    return rows


def _read_numbers(path: Path) -> NDArray[np.float64]:
    try:
        return np.array(path.read_text().split(), np.float64)
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', error)}") from None


def _resample(values: NDArray[np.float64], rate_hz: int) -> NDArray[np.float64]:
    return np.asarray(signal.resample_poly(values - values.mean(), RATE_HZ, rate_hz, padtype="line"), np.float64)
