"""Checks of the install, and of whether a camera can carry a pulse."""

from typing import Literal, NamedTuple

Grade = Literal["ok", "weak", "FAIL"]


class Finding(NamedTuple):
    topic: str
    grade: Grade
    figure: str
    remedy: str = ""
    """Shown unless the grade is `ok`."""
