"""A file of records read back as one time series per face."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes.tables import read_table

MAX_BYTES = 256 * 2**20
MAX_PULSE_SAMPLES = 20_000_000


class Record(BaseModel):
    """The fields that a report draws."""

    model_config = ConfigDict(allow_inf_nan=False)

    source: str
    t: float
    status: str
    face: int | None = None
    label: str | None = None
    hr_bpm: float | None = None
    quality: float | None = None
    sbp_mmhg: float | None = None
    dbp_mmhg: float | None = None
    sbp_interval: tuple[float, float] | None = None
    dbp_interval: tuple[float, float] | None = None
    pulse: list[float] | None = None
    pulse_hz: float | None = Field(None, ge=1, le=1000)


@dataclass
class Series:
    """One face's records from one node, with time rising."""

    source: str
    face: int | None
    label: str | None
    records: list[Record] = field(default_factory=list)

    def values(self, name: str) -> NDArray[np.float64]:
        """NaN where a record has none."""
        return np.array([getattr(record, name) for record in self.records], dtype=np.float64)

    def intervals(self, name: str) -> NDArray[np.float64]:
        """(2, records)"""
        return np.array([getattr(record, name) or (np.nan, np.nan) for record in self.records]).T

    def waveform(self) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
        """Times and the pulse: the `ok` windows added up under Hann tapers, NaN where there was none."""
        windows = [(each.t, each.pulse) for each in self.records if each.pulse and each.status == "ok"]
        rate_hz = next((each.pulse_hz for each in self.records if each.pulse_hz), None)
        if not windows or not rate_hz:
            return None
        first = min(round(end * rate_hz) - len(pulse) for end, pulse in windows)
        length = round(windows[-1][0] * rate_hz) - first
        if length > MAX_PULSE_SAMPLES:
            raise UsageError(f"a waveform of {length} samples is over the limit of {MAX_PULSE_SAMPLES}; split the file")
        total, weight = np.zeros((2, length))
        for end, pulse in windows:
            span = slice(round(end * rate_hz) - first - len(pulse), round(end * rate_hz) - first)
            taper = np.hanning(len(pulse) + 2)[1:-1]
            total[span] += taper * pulse
            weight[span] += taper
        return (first + np.arange(length)) / rate_hz, total / np.where(weight > 0, weight, np.nan)


def read_series(path: Path) -> list[Series]:
    """Time falling back, as in a file appended to after a restart, starts a new series."""
    series: list[Series] = []
    current: dict[tuple[str, int | None, str | None], Series] = {}
    for line, fields in _csv_rows(path) if path.suffix.lower() == ".csv" else _json_rows(path):
        try:
            record = Record.model_validate_json(fields) if isinstance(fields, bytes) else Record.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
            raise UsageError(f"{path}, line {line}: not a record ({cause})") from None
        key = (record.source, record.face, record.label)
        if key not in current or record.t <= current[key].records[-1].t:
            current[key] = Series(*key)
            series.append(current[key])
        current[key].records.append(record)
    if not series:
        raise UsageError(f"{path} holds no records")
    return series


def _json_rows(path: Path) -> Iterator[tuple[int, Any]]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB for a report")
        with path.open("rb") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())
    except OSError as error:
        raise RunError(f"{path}: {error.strerror}") from None


def _csv_rows(path: Path) -> Iterator[tuple[int, Any]]:
    for row in read_table(path, ["source", "t", "status"]):
        fields: dict[str, Any] = {name: row.get(name) or None for name in ("source", "status", "label")}
        numbers = ("t", "face", "hr_bpm", "quality", "sbp_mmhg", "dbp_mmhg", "pulse_hz")
        fields |= {name: row.optional_number(name) for name in numbers}
        for name in ("sbp_interval", "dbp_interval", "pulse"):
            try:
                fields[name] = json.loads(row.get(name) or "null")
            except (ValueError, RecursionError):
                raise row.error(f"{name} is not a list such as [110.5, 150.0]") from None
        yield row.line, fields
