"""Records and conditions as the page words them."""

from typing import Any, TypeAlias

from rppg_engine.nodes.records.statuses import Status
from rppg_engine.tools.running.advice import Advice, explain

Row: TypeAlias = dict[str, Any]

# Conditions of a source that no record has.
_NOTICES = {
    "starting": Advice("Starting"),
    "queued": Advice("Waiting for its turn", "Files are read one after another."),
    "restarting": Advice("Being restarted", "A worker died or a node hung; see the log."),
    "stalled": Advice("No records are arriving", "The source is running, but late; see the log."),
    "no_records": Advice("This graph gives no records"),
    "ended": Advice("The video has ended"),
    "demo_ended": Advice("The demo has ended", "Give a video or a camera with -i."),
    "stopped": Advice("The run was stopped"),
    "failed": Advice("This source has failed"),
}
# The usual words for these would contradict the rate that they stand beside.
_BESIDE_A_RATE = {Status.LOW_QUALITY: "This needs a clearer signal", Status.WARMING_UP: "This takes a little longer"}


def notice(condition: str, cause: str | None = None) -> Row:
    """What stands in place of a source's faces. Of a `cause`, a traceback stays in the log."""
    why, remedy = _NOTICES.get(condition) or explain(condition)
    return {"face": None, "status": condition, "why": why, "remedy": cause.partition("\n")[0] if cause else remedy}


def described(row: Row, min_quality: float) -> Row:
    """`row` with words for its statuses, and its `signal`."""
    shown = row | explain(row["status"])._asdict() | {"signal": _signal(row, min_quality)}
    if row["status"] == Status.OK:
        for name in ("bp", "hrv", "breathing"):
            if (status := row.get(f"{name}_status") or Status.OK) != Status.OK:
                shown[f"{name}_why"] = _BESIDE_A_RATE.get(status) or explain(status).why
    return shown


def _signal(row: Row, min_quality: float) -> float | None:
    """The quality on a scale where 0.5 just gives a reading. None where something else withholds one."""
    quality = row.get("quality") or 0.0
    if row["status"] == Status.OK:
        return 0.5 + 0.5 * max(quality - min_quality, 0) / max(1 - min_quality, 1e-6)
    return 0.45 * min(quality / max(min_quality, 1e-6), 1) if row["status"] == Status.LOW_QUALITY else None
