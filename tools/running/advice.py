"""What a record's status means, in words for the person at the camera."""

from typing import NamedTuple

from rppg_engine.nodes.records.statuses import STATUSES


class Advice(NamedTuple):
    why: str
    remedy: str = ""


def explain(status: str) -> Advice:
    known = STATUSES.get(status)
    return Advice(known.why, known.remedy) if known else Advice(status.replace("_", " ").capitalize())
