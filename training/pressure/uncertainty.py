"""Fitting the fallback and the intervals, from predictions for people whom the predictor never saw."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from rppg_engine.nodes.pressure.observation import GREEN
from rppg_engine.nodes.pressure.trust import LEVEL, Calibration, Territory
from rppg_engine.training.pressure.examples import Examples, person_weights

OTHER_POPULATION_SD = 0.75
"""How far the mean of the people at a camera may lie from that of a contact set, in its SDs. Age alone does this."""
UNKNOWN_POPULATION_SD = 1.0
"""The same for a window unlike the training data."""
TOLERATED_MMHG = 0.5
"""The most that following the net may add to the mean's MAE, on another sensor and in any one age group."""
_SHAPE_COMPONENTS = 8
_LEAST_SHAPE_SD = 0.02  # RMS per sample; rendered or averaged data can be cleaner than any new recording
_LEAST_LIMITS = (1.0, 0.1)


class Scored(NamedTuple):
    """One row per record."""

    person: NDArray[np.int64]
    truth: NDArray[np.float64]
    """(records, 2): the reference less the population's mean."""
    deviation: NDArray[np.float64]
    """(records, 2): the net's, times the record's familiarity."""

    def sd(self) -> NDArray[np.float64]:
        return np.asarray(np.sqrt(person_weights(self.person) @ self.truth**2))


def fit_territory(train: Examples, held_out: list[NDArray[np.int64]]) -> Territory:
    """The limits come from people who had no part in the components that they are measured by."""
    strangeness = np.empty((len(train), 2))
    for people in held_out:
        rows = np.isin(train.person, people)
        strangeness[rows] = _territory(train[~rows]).strangeness(train.signals[rows], train.descriptors[rows])
    limits = np.maximum(np.quantile(train.pool(strangeness), 0.95, axis=0), _LEAST_LIMITS)
    return _territory(train).model_copy(update={"limits": tuple(limits.tolist())})


def _territory(train: Examples) -> Territory:
    green = train.signals[:, GREEN].astype(np.float64)
    taper = np.hanning(green.shape[-1] + 2)[1:-1]
    variances, axes = np.linalg.eigh(np.cov((green * taper).T))
    main = slice(-_SHAPE_COMPONENTS, None)
    axes = axes[:, main] / np.sqrt(variances[main] + _LEAST_SHAPE_SD**2 * taper.size)
    return Territory(
        centre=green.mean(axis=0).round(5).tolist(), axes=(axes.T * taper).round(5).tolist(), limits=_LEAST_LIMITS
    )


def familiarity(territory: Territory, examples: Examples) -> NDArray[np.float64]:
    return territory.familiarity(examples.pool(territory.strangeness(examples.signals, examples.descriptors)))


def half_width(
    errors: NDArray[np.float64], person: NDArray[np.int64], shift: NDArray[np.float64] | float = 0
) -> NDArray[np.float64]:
    """The bound on `errors` (records, 2) that holds for 90% of them, even if all are off by `shift` either way.

    It is widened as Student's prediction interval is, for having been measured on few people.
    """
    weights, people, tail = person_weights(person), np.unique(person).size, (1 + LEVEL) / 2
    bounds = [
        np.quantile(np.abs(errors + sign * shift), LEVEL, axis=0, weights=weights, method="inverted_cdf")
        for sign in (-1, 1)
    ]
    widening = special.stdtrit(people - 1, tail) / special.ndtri(tail) * np.sqrt(1 + 1 / people)
    return np.asarray(np.maximum(np.max(bounds, axis=0) * widening, 1.0))


def fit_gain(scored: Scored) -> NDArray[np.float64]:
    """The least-squares slope of truth on deviation, 0 to 1, shrunk to 0 where chance could explain it."""
    weights, people = person_weights(scored.person), np.unique(scored.person).size
    shared, power = weights @ (scored.truth * scored.deviation), weights @ scored.deviation**2 + 1e-9
    explained = shared**2 / (power * (weights @ scored.truth**2) + 1e-9)
    t_squared = (people - 2) * explained / (1 - explained + 1e-9)
    return np.asarray(np.clip(shared / power, 0, 1) * np.clip(1 - 1 / (t_squared + 1e-9), 0, 1))


def transferable_gain(
    gain: NDArray[np.float64], cases: Iterable[Scored], shift: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The largest gain up to `gain` that loses at most `TOLERATED_MMHG` to the mean in each of the `cases`.

    Each has to hold as it is, and with its pressures moved by `shift` either way.
    """
    gains = np.linspace(0, 1, 101)[:, None] * gain
    safe = np.ones(gains.shape, bool)
    for case, sign in product(cases, (-1, 0, 1)):
        errors = person_weights(case.person) @ np.abs(case.truth + sign * shift - gains[:, None] * case.deviation)
        safe &= errors <= errors[0] + TOLERATED_MMHG
    return np.asarray(np.max(gains * safe, axis=0))


def calibrate(
    scored: Scored, population: NDArray[np.float64], gain: NDArray[np.float64], shift_sd: float = 0.0
) -> Calibration:
    """Intervals for people whose mean pressure may lie `shift_sd` from the training people's."""
    sd = scored.sd()
    familiar = half_width(scored.truth - gain * scored.deviation, scored.person, shift_sd * sd)
    fallback = np.maximum(half_width(scored.truth, scored.person, UNKNOWN_POPULATION_SD * sd), familiar)
    return Calibration(
        population=population.tolist(),
        gain=gain.tolist(),
        half_width=familiar.tolist(),
        fallback_half_width=fallback.tolist(),
    )
