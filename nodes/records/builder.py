"""The node that turns readings into the records that users see."""

from datetime import UTC, datetime
from typing import Any

from rppg_engine.engine import NO_KEY, Keyed, Node, RunError, Skip, Tick
from rppg_engine.nodes.pressure.payloads import Pressure
from rppg_engine.nodes.pulse.payloads import HeartRate, Variability
from rppg_engine.nodes.records.payloads import Records


class RecordBuilder(Node):
    """Readings in, Records out: one record per face, or one that says why there is no face.

    Each connected input adds its fields to every record, null unless the status is `ok`. Those of another record
    node, connected as `records`, go first, so that several ways of reading share one output.
    """

    waveform: bool = False
    """Add `pulse`, the window's fused waveform, and `pulse_hz`, its samples per second."""
    label: str | None = None
    """Add a `label` field with this text, to tell apart the records of several record nodes."""

    def __post_init__(self) -> None:
        self._earlier_labels: list[Any] = []

    def process(
        self,
        tick: Tick,
        heart_rate: Keyed[HeartRate | Skip] | Skip,
        pressure: Keyed[Pressure | Skip] | Skip | None = None,
        variability: Keyed[Variability | Skip] | Skip | None = None,
        records: Records | Skip | None = None,
    ) -> Records:
        rates = heart_rate if isinstance(heart_rate, Keyed) else {NO_KEY: heart_rate}
        rows = []
        for key, rate in sorted(rates.items()) or [(NO_KEY, Skip("no_face"))]:
            row = {"source": tick.source, "face": None if key == NO_KEY else key, "t": round(tick.time, 3)}
            row |= {} if self.label is None else {"label": self.label}
            row |= _rate_fields(rate)
            withheld = None if row["status"] == "ok" else Skip(str(row["status"]))
            if pressure is not None:
                row |= _pressure_fields(withheld or _for_key(pressure, key))
            if variability is not None:
                row |= _variability_fields(withheld or _for_key(variability, key))
            rows.append(row | (_waveform_fields(rate) if self.waveform else {}) | _live_fields(tick))
        if isinstance(records, Records):
            self._earlier_labels = list(dict.fromkeys(row.get("label") for row in records.rows))
            if self.label in self._earlier_labels:
                raise RunError("its records could not be told from those that it passes on; give it a label of its own")
            rows = [*records.rows, *rows]
        elif records is not None and all(row["status"] == records.reason for row in rows):
            # A late window is shed from all inputs at once, and each way of reading still owes its record.
            rows = [row | {"label": label} for label in self._earlier_labels for row in rows] + rows
        # A CSV has one header, so every record gets every field.
        fields = dict.fromkeys(name for row in rows for name in row)
        return Records(tuple(fields | row for row in rows))


def _for_key(values: Keyed[Any] | Skip, key: int) -> Any:
    return values.get(key, Skip("absent")) if isinstance(values, Keyed) else values


def _rate_fields(rate: HeartRate | Skip) -> dict[str, Any]:
    if isinstance(rate, Skip):
        if rate.reason == "ok":
            raise RunError('a node before it returned Skip("ok"); a skip has to say why there is no value')
        return {"status": rate.reason, "hr_bpm": None, "quality": 0.0}
    bpm = round(rate.bpm, 2) if rate.status == "ok" and rate.bpm is not None else None
    return {"status": rate.status, "hr_bpm": bpm, "quality": round(rate.quality, 3)}


def _pressure_fields(pressure: Pressure | Skip) -> dict[str, Any]:
    if isinstance(pressure, Skip):
        empty = dict.fromkeys(("sbp_mmhg", "dbp_mmhg", "sbp_interval", "dbp_interval", "bp_basis"))
        return empty | {"bp_status": pressure.reason}
    return {
        "sbp_mmhg": round(pressure.sbp_mmhg, 1),
        "dbp_mmhg": round(pressure.dbp_mmhg, 1),
        "sbp_interval": [round(bound, 1) for bound in pressure.sbp_interval],
        "dbp_interval": [round(bound, 1) for bound in pressure.dbp_interval],
        "bp_basis": pressure.basis,
        "bp_status": "ok",
    } | ({} if pressure.audit is None else {"bp_audit": pressure.audit})


def _variability_fields(variability: Variability | Skip) -> dict[str, Any]:
    if isinstance(variability, Skip):
        return dict.fromkeys(("rmssd_ms", "sdnn_ms", "beat_times"))
    return {
        "rmssd_ms": round(variability.rmssd_ms, 1),
        "sdnn_ms": round(variability.sdnn_ms, 1),
        "beat_times": [round(time, 3) for time in variability.beat_times],
    }


def _waveform_fields(rate: HeartRate | Skip) -> dict[str, Any]:
    if isinstance(rate, Skip):
        return {"pulse": None, "pulse_hz": None}
    scale = float(rate.waveform.std()) or 1.0
    return {"pulse": (rate.waveform.astype(float) / scale).round(3).tolist(), "pulse_hz": rate.rate_hz}


def _live_fields(tick: Tick) -> dict[str, Any]:
    if not tick.live:
        return {}
    return {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "latency_ms": round(1000 * tick.age(), 1)}
