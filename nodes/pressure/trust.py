"""How much of the net's answer to keep, and how wide the interval around it has to be."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from rppg_engine.nodes.pressure.observation import GREEN, RELIABILITY
from rppg_engine.nodes.pressure.stored import Pair, Positive, Stored

LEVEL = 0.9
"""The share of readings that an interval is meant to cover."""
_LEAST_SHIFT_MMHG = 2.0  # the step in which a manual cuff is read
_NARROWED = 0.8


class Territory(Stored):
    """Where the training data lies, by two measures of strangeness: the pulse's shape and its noise."""

    centre: tuple[float, ...]
    """(samples,): the mean green observation."""
    axes: tuple[tuple[float, ...], ...]
    """(components, samples): its main components, each divided by its SD."""
    limits: tuple[Positive, Positive]
    """The two measures that 95% of the records of held-out people stay under."""

    def strangeness(self, signals: NDArray[np.float32], descriptors: NDArray[np.float32]) -> NDArray[np.float64]:
        """(observations, 2): the RMS of the shape's components in SDs, and 1 less the beat-to-beat correlation."""
        components = (signals[:, GREEN] - np.array(self.centre)) @ np.array(self.axes).T
        shape = np.sqrt(np.mean(components * components, axis=-1))
        return np.stack([shape, 1 - descriptors[:, GREEN, RELIABILITY]], axis=-1)

    def familiarity(self, strangeness: NDArray[np.float64]) -> NDArray[np.float64]:
        """From a record's mean strangeness (..., 2): 1 within the limits, falling to 0 at twice either."""
        return np.asarray(np.clip(2 - strangeness / self.limits, 0, 1).prod(axis=-1))


class Knot(Stored):
    quality: Annotated[float, Field(ge=0, le=1)]
    """The observations' clarity times their familiarity."""
    gain: Pair
    """The share of the net's deviation that is kept."""
    narrowing: tuple[Positive, Positive] = (1.0, 1.0)
    """The interval's width as a share of the prior's."""


class Curve(Stored):
    """What the pulse was measured to be worth at each quality, with straight lines in between."""

    knots: Annotated[tuple[Knot, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if np.any(np.diff([knot.quality for knot in self.knots]) <= 0):
            raise ValueError("the qualities do not rise")
        return self

    def at(self, quality: NDArray[np.float64] | float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The gain and the narrowing, each (..., 2), for a `quality` of shape (...)."""
        qualities, *columns = zip(*((knot.quality, *knot.gain, *knot.narrowing) for knot in self.knots), strict=True)
        values = np.stack([np.interp(quality, qualities, column) for column in columns], axis=-1)
        return values[..., :2], values[..., 2:]


WORTHLESS = Curve(knots=(Knot(quality=0, gain=(0, 0)),))
"""For a use of the pulse that the training data could not measure."""


class Calibration(Stored):
    """From the net's deviation to a shift of the prior, in mmHg. Fitted on people whom the net never saw."""

    population: Pair
    """The prior where nothing is known of the person."""
    half_width: tuple[Positive, Positive]
    """Of that prior's interval."""
    alone: Curve
    """For a prior that does not know the age."""
    beside_age: Curve
    """For one that does. A pulse's shape tells age too, which must not count twice."""
    tracking: Curve
    """For the change in the deviation since a cuff reading."""


class _Version1(Stored):
    population: Pair
    gain: Pair
    half_width: tuple[Positive, Positive]
    fallback_half_width: tuple[Positive, Positive]


def upgrade_calibration(stored: object) -> object:
    """Version 1 had one gain, for the population and a profile alike, which fell to 0 with the familiarity."""
    if not isinstance(stored, dict) or "gain" not in stored:
        return stored
    old = _Version1.model_validate(stored)
    narrowing = np.divide(old.half_width, old.fallback_half_width).tolist()
    curve = Curve(knots=(*WORTHLESS.knots, Knot(quality=1, gain=old.gain, narrowing=narrowing)))
    return Calibration(
        population=old.population, half_width=old.fallback_half_width, alone=curve, beside_age=WORTHLESS, tracking=curve
    )


def informs(shift: NDArray[np.float64], narrowing: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether the pulse moved SBP from the population's mean, or cut a fifth off its interval. Each is (..., 2)."""
    return np.asarray((np.abs(shift[..., 0]) >= _LEAST_SHIFT_MMHG) | (narrowing[..., 0] <= _NARROWED))
