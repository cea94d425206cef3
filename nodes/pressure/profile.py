"""A personal profile: one person's cuff readings, each with what the net said of a video taken with it."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pressure.bundle import Description
from rppg_engine.nodes.pressure.stored import Pair, Stored
from rppg_engine.nodes.pressure.trust import LEVEL, Calibration
from rppg_engine.nodes.pressure.wording import State

LEAST_SD = (6.0, 4.0)
"""In mmHg. Readings that happen to agree do not show that a pressure never changes."""
_UNFAMILIAR_WIDENING = 1.25


class Reading(Stored):
    cuff: Pair
    state: State | None
    deviation: Pair
    """The net's, in mmHg."""
    familiarity: Annotated[float, Field(ge=0, le=1)]


class Profile(Stored):
    format: Literal["rppg-engine bp profile"]
    version: Literal[1]
    bundle: str
    """The digest of the weights that gave the deviations."""
    readings: Annotated[tuple[Reading, ...], Field(min_length=1)]

    @classmethod
    def load(cls, path: Path, bundle: Description) -> "Profile":
        profile = cls.read(path, "a blood-pressure profile")
        if profile.bundle != bundle.digest:
            raise UsageError(f"{path}: the profile was made with other weights; run `rppg-engine calibrate` again")
        return profile


class Personal:
    """A calibration centred on one person. The net contributes only its change since their readings."""

    def __init__(self, readings: list[Reading], general: Calibration) -> None:
        # Imported here because a run without a profile should not pay for it.
        from scipy.special import ndtri, stdtrit

        self.count = len(readings)
        cuff = np.array([reading.cuff for reading in readings])
        deviations = np.array([reading.deviation for reading in readings])
        familiarity = np.array([reading.familiarity for reading in readings])
        self._usual = familiarity @ deviations / max(familiarity.sum(), 1e-9)
        # A change can be trusted no further than the videos that it is measured from.
        gain = np.array(general.gain) * familiarity.mean()
        errors = cuff - cuff.mean(axis=0) - familiarity[:, None] * gain * (deviations - self._usual)

        def half_width(scatter: NDArray[np.float64], unnarrowed: NDArray[np.float64]) -> NDArray[np.float64]:
            """Student's prediction interval. It exceeds the general one only where the readings scatter more."""
            count = self.count
            if count == 1:
                return unnarrowed
            sd = np.maximum(scatter.std(axis=0, ddof=1), LEAST_SD) * np.sqrt(1 + 1 / count)
            tail = (1 + LEVEL) / 2
            return np.asarray(np.minimum(stdtrit(count - 1, tail) * sd, np.maximum(unnarrowed, ndtri(tail) * sd)))

        familiar = half_width(errors, general.apply(self._usual, familiarity.mean())[1])
        unfamiliar = np.maximum(
            half_width(cuff, np.array(general.fallback_half_width)), _UNFAMILIAR_WIDENING * familiar
        )
        self.calibration = Calibration(
            population=cuff.mean(axis=0).tolist(),
            gain=gain.tolist(),
            half_width=familiar.tolist(),
            fallback_half_width=unfamiliar.tolist(),
        )

    def apply(
        self, deviation: NDArray[np.floating], familiarity: float
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return self.calibration.apply(deviation - self._usual, familiarity)


def personalise(profile: Profile, general: Calibration) -> dict[str, Personal]:
    """One calibration per recording state, since readings at rest say little of the pressure after exercise."""
    by_state: dict[str, list[Reading]] = {}
    for reading in profile.readings:
        by_state.setdefault(reading.state or "resting", []).append(reading)
    return {state: Personal(readings, general) for state, readings in by_state.items()}
