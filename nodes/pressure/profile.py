"""A personal profile: one person's cuff readings, each with their looks and their pulse in a video taken with it."""

import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasChoices, Field, model_validator

from rppg_engine.nodes.face import signature as looks
from rppg_engine.nodes.pressure.stored import Pair, Stored
from rppg_engine.nodes.pressure.trust import LEVEL, Curve
from rppg_engine.nodes.pressure.wording import State

MOST_READINGS = 1000
USUAL_SD = np.array([8.4, 5.2])
"""In mmHg, between one person's cuff readings: that of the 28 pairs in BUT PPG."""
_USUAL_WEIGHT = 4  # in readings: a few that happen to agree do not show that a pressure never changes
_DRIFT_SD = np.array([8.0, 5.0])  # mmHg after a year, as a random walk. Assumed: none of our data spans days


class Signature(Stored):
    version: int
    vector: Annotated[tuple[float, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.version == looks.VERSION and len(self.vector) != looks.size():
            raise ValueError(f"a signature has {looks.size()} numbers")
        return self


class Reading(Stored):
    cuff: Pair
    state: State | None
    deviation: Pair
    """The net's, in mmHg."""
    quality: Annotated[float, Field(ge=0, le=1, validation_alias=AliasChoices("quality", "familiarity"))]
    bundle: str = ""
    """The digest of the weights that gave the deviation."""
    date: datetime.date | None = None
    video: str = ""
    """A digest of the video, so that none counts twice."""
    signature: Signature | None = None


class Profile(Stored):
    format: Literal["rppg-engine bp profile"] = "rppg-engine bp profile"
    version: Literal[1, 2] = 2
    readings: Annotated[tuple[Reading, ...], Field(min_length=1, max_length=MOST_READINGS)]
    bundle: Annotated[str, Field(exclude=True)] = ""
    """Version 1 had one digest for all readings."""

    @classmethod
    def load(cls, path: Path) -> "Profile":
        """In the current version. A reading of version 1 has no date, and takes the file's."""
        stored = cls.read(path, "a blood-pressure profile")
        written = datetime.date.fromtimestamp(path.stat().st_mtime)
        return cls(
            readings=tuple(
                each.model_copy(update={"bundle": each.bundle or stored.bundle, "date": each.date or written})
                for each in stored.readings
            )
        )

    def owner(self) -> NDArray[np.float32] | None:
        """The sum of the readings' signatures, if any can be compared with this release's."""
        known = [each.signature for each in self.readings if each.signature]
        vectors = [each.vector for each in known if each.version == looks.VERSION]
        return np.sum(vectors, axis=0, dtype=np.float32) if vectors else None

    def by_state(self) -> dict[str, list[Reading]]:
        """Readings at rest say little of the pressure after exercise."""
        states: dict[str, list[Reading]] = {}
        for reading in self.readings:
            states.setdefault(reading.state or "resting", []).append(reading)
        return states


class CuffPrior:
    """The pressure to expect of the owner on one day. Readings nearer that day count for more."""

    def __init__(self, readings: Sequence[Reading], day: datetime.date, digest: str = "") -> None:
        # Imported here because a run without a profile should not pay for it.
        from scipy.special import stdtrit

        cuff = np.array([each.cuff for each in readings])
        freedom = _USUAL_WEIGHT + len(readings) - 1
        scatter = (_USUAL_WEIGHT * USUAL_SD**2 + len(readings) * cuff.var(axis=0)) / freedom
        years = np.array([(day - (each.date or day)).days for each in readings]) / 365.25
        # Two readings share the drift of the time that lies between both of them and the day.
        shared = (np.abs(years[:, None]) + np.abs(years) - np.abs(years[:, None] - years)) / 2
        covariance = scatter[:, None, None] * np.eye(years.size) + _DRIFT_SD[:, None, None] ** 2 * shared
        precision = np.linalg.solve(covariance, np.ones((2, years.size, 1)))[..., 0].T
        self._weights = precision / precision.sum(axis=0)
        self._deviations = np.array([each.deviation for each in readings])
        self._qualities = np.array([each.quality * (each.bundle == digest) for each in readings])
        self.pressure: NDArray[np.float64] = np.sum(self._weights * cuff, axis=0)
        self.half_width: NDArray[np.float64] = stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(
            scatter + 1 / precision.sum(axis=0)
        )

    def shift(self, deviation: NDArray[np.float64], quality: float, tracking: Curve) -> NDArray[np.float64]:
        """The change since each reading is trusted as far as the worse of the two pulses, and not across weights."""
        gain, _ = tracking.at(np.minimum(self._qualities, quality))
        return np.asarray(np.sum(self._weights * gain * (deviation - self._deviations), axis=0))


def usual_half_width() -> NDArray[np.float64]:
    """On the day of a single reading."""
    reading = Reading(cuff=(120, 80), state=None, deviation=(0, 0), quality=0)
    return CuffPrior([reading], datetime.date.min).half_width
