"""Which face's record stands for a source, and for each of its zones, where a consumer takes one at a time."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from rppg_engine.nodes.records.statuses import Status

Row: TypeAlias = dict[str, Any]

# Longer than the pauses between one person's readings, so that the state does not go back and forth between two.
_LOYAL_SECONDS = 20.0


class Devices:
    """Of one source. Each follows one face: the last to have had a pulse, so a picture on the wall never takes over."""

    def __init__(self) -> None:
        self._followed: dict[str | None, tuple[int | None, float] | None] = {None: None}

    def states(self, rows: Sequence[Row], time: float) -> dict[str | None, Row]:
        """One record for the source, under None, and one for each zone in which a face has been seen."""
        rows = [row for row in rows if row.get("label") == rows[0].get("label")]
        self._followed = dict.fromkeys(row.get("zone") for row in rows) | self._followed
        return {zone: self._state(zone, rows, time) for zone in self._followed}

    def _state(self, zone: str | None, rows: list[Row], time: float) -> Row:
        own = [row for row in rows if zone in (None, row.get("zone"))]
        if not own:
            return _vacant(zone, rows[0])
        face, last_pulse = self._followed[zone] or (None, -_LOYAL_SECONDS)
        followed = next((row for row in own if row.get("face") == face), None)
        pulsing = [row for row in own if row.get("status") == Status.OK]
        if pulsing and followed not in pulsing and (followed is None or time - last_pulse >= _LOYAL_SECONDS):
            followed = pulsing[0]
        if followed is not None and followed in pulsing:
            self._followed[zone] = (followed.get("face"), time)
        return followed or own[0]


def _vacant(zone: str | None, row: Row) -> Row:
    """The record of a zone with nobody in it. A record that has no zone tells what ails the whole source."""
    status = row["status"] if row.get("zone") is None and row["status"] != Status.OK else Status.NO_FACE
    kept = {name: row[name] for name in ("source", "t", "label", "time", "latency_ms") if name in row}
    return dict.fromkeys(row) | kept | {"zone": zone, "status": str(status), "quality": 0.0}
