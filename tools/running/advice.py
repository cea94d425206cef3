"""What a record's status means, in words for the person at the camera."""

from typing import NamedTuple

from rppg_engine.nodes.records.statuses import Status


class Advice(NamedTuple):
    why: str
    remedy: str = ""


_BY_STATUS = {status.value: Advice(status.why, status.remedy) for status in Status} | {
    # States of the live page, which no record has.
    "starting": Advice("Starting"),
    "stalled": Advice("No records are arriving", "The source has ended or is being restarted; see the log."),
    "no_records": Advice("This graph gives no records"),
}


def explain(status: str) -> Advice:
    return _BY_STATUS.get(status) or Advice(status.replace("_", " ").capitalize())
