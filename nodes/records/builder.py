"""The node that turns readings into the records that users see."""

from datetime import UTC, datetime
from typing import Any

from rppg_engine.engine import NO_KEY, Keyed, Node, RunError, Skip, Tick
from rppg_engine.nodes.breathing.payloads import Breathing
from rppg_engine.nodes.pressure.payloads import Pressure
from rppg_engine.nodes.pulse.payloads import HeartRate, Variability
from rppg_engine.nodes.records.fields import Record, as_row, blank
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.payloads import Place


class RecordBuilder(Node):
    """Readings in, Records out: one record per face, or one that says why there is no face.

    Each connected input adds its fields to every record, null unless the status is `ok`; breathing alone needs
    no pulse. Those of another record node, connected as `records`, go first, so that several ways of reading
    share one output.
    """

    waveform: bool = False
    """Add `pulse`, the window's fused waveform, and `pulse_hz`, its samples per second."""
    ungated: bool = False
    """Add `hr_ungated_bpm`, the likeliest rate whatever the status, for studies that score every window."""
    label: str | None = None
    """Add a `label` field with this text, to tell apart the records of several record nodes."""

    def process(
        self,
        tick: Tick,
        heart_rate: Keyed[HeartRate | Skip] | Skip,
        pressure: Keyed[Pressure | Skip] | Skip | None = None,
        variability: Keyed[Variability | Skip] | Skip | None = None,
        records: Records | Skip | None = None,
        breathing: Keyed[Breathing | Skip] | Skip | None = None,
    ) -> Records:
        rates = heart_rate if isinstance(heart_rate, Keyed) else {NO_KEY: heart_rate}
        rows = []
        for key, rate in sorted(rates.items()) or [(NO_KEY, Skip(Status.NO_FACE))]:
            row = Record(source=tick.source, face=None if key == NO_KEY else key, t=tick.time)
            if self.label is not None:
                row["label"] = self.label
            row |= _rate_fields(rate) | _place_fields(rate)
            withheld = None if row["status"] == Status.OK else Skip(row["status"])
            if pressure is not None:
                row |= _pressure_fields(withheld or _for_key(pressure, key))
            if variability is not None:
                row |= _variability_fields(withheld or _for_key(variability, key))
            if breathing is not None:
                row |= _breathing_fields(_for_key(breathing, key), withheld)
            if self.ungated:
                row["hr_ungated_bpm"] = None if isinstance(rate, Skip) else rate.candidate_bpm
            if self.waveform:
                row |= _waveform_fields(rate)
            rows.append(as_row(row | _live_fields(tick)))
        if isinstance(records, Records):
            if any(each.get("label") == self.label for each in records.rows):
                raise RunError("its records could not be told from those that it passes on; give it a label of its own")
            rows = [*records.rows, *rows]
        # A CSV has one header, so every record gets every field.
        fields = dict.fromkeys(name for row in rows for name in row)
        return Records(tuple(fields | row for row in rows))


def _for_key(values: Keyed[Any] | Skip, key: int) -> Any:
    return values.get(key, Skip("absent")) if isinstance(values, Keyed) else values


def _rate_fields(rate: HeartRate | Skip) -> Record:
    if isinstance(rate, Skip):
        if rate.reason == Status.OK:
            raise RunError('a node before it returned Skip("ok"); a skip has to say why there is no value')
        return Record(status=rate.reason, hr_bpm=None, quality=0.0)
    return Record(status=rate.status, hr_bpm=rate.bpm if rate.status == Status.OK else None, quality=rate.quality)


def _place_fields(rate: HeartRate | Skip) -> Record:
    place = rate.about if isinstance(rate, Skip) else rate.place
    if not isinstance(place, Place):
        return blank("place")
    return Record(face_box=None if place.box is None else list(place.box), zone=place.zone)


def _pressure_fields(pressure: Pressure | Skip) -> Record:
    if isinstance(pressure, Skip):
        return blank("pressure") | Record(bp_status=pressure.reason)
    record = Record(
        sbp_mmhg=pressure.sbp_mmhg,
        dbp_mmhg=pressure.dbp_mmhg,
        sbp_interval=list(pressure.sbp_interval),
        dbp_interval=list(pressure.dbp_interval),
        bp_basis=pressure.basis,
        bp_status=Status.OK,
        sbp_shift_mmhg=pressure.sbp_shift_mmhg,
        dbp_shift_mmhg=pressure.dbp_shift_mmhg,
        bp_profile=pressure.profile,
    )
    return record if pressure.audit is None else record | Record(bp_audit=pressure.audit)


def _variability_fields(variability: Variability | Skip) -> Record:
    if isinstance(variability, Skip):
        return blank("variability") | Record(hrv_status=variability.reason)
    beat_times = list(variability.beat_times)
    return Record(
        rmssd_ms=variability.rmssd_ms, sdnn_ms=variability.sdnn_ms, beat_times=beat_times, hrv_status=Status.OK
    )


def _breathing_fields(breathing: Breathing | Skip, withheld: Skip | None) -> Record:
    if isinstance(breathing, Skip):
        return Record(breaths_per_min=None, breathing_status=(withheld or breathing).reason)
    return Record(breaths_per_min=breathing.per_minute, breathing_status=breathing.status)


def _waveform_fields(rate: HeartRate | Skip) -> Record:
    if isinstance(rate, Skip):
        return blank("waveform")
    scale = float(rate.waveform.std()) or 1.0
    return Record(pulse=(rate.waveform.astype(float) / scale).round(3).tolist(), pulse_hz=rate.rate_hz)


def _live_fields(tick: Tick) -> Record:
    if not tick.live:
        return Record()
    return Record(time=datetime.now(UTC).isoformat(timespec="milliseconds"), latency_ms=1000 * tick.age())
