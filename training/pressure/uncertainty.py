"""Fitting the gains and the intervals, from predictions for people or sources that the predictor never saw."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from rppg_engine.nodes.pressure.observation import GREEN
from rppg_engine.nodes.pressure.trust import LEVEL, WORTHLESS, Curve, Knot, Territory
from rppg_engine.training.pressure.examples import Examples, person_means, person_weights

QUALITIES = np.array([0, 0.5, 0.75, 0.9, 1])
"""Where the gain is measured: a shape under as much noise as itself, a third as much, a ninth, and none."""
TOLERATED_MMHG = 0.25
"""The most that following the pulse may add to the prior's MAE on any one source."""
_FEWEST_PEOPLE = 5
_SHAPE_COMPONENTS = 8
_LEAST_SHAPE_SD = 0.02  # RMS per sample; rendered or averaged data can be cleaner than any new recording
_LEAST_LIMITS = (1.0, 0.1)


class Scored(NamedTuple):
    """One row per record."""

    person: NDArray[np.int64]
    source: NDArray[np.int64]
    quality: NDArray[np.float64]
    deviation: NDArray[np.float64]
    """(records, 2): the net's."""
    truth: NDArray[np.float64]
    """(records, 2): what the prior missed, less what it missed of the whole source."""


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
    errors: NDArray[np.float64], person: NDArray[np.int64], source: NDArray[np.int64]
) -> NDArray[np.float64]:
    """The bound on `errors` (records, 2) that holds for 90% of them in every source.

    It is widened as Student's prediction interval is, for having been measured on a source's worth of people.
    """
    parts = [source == each for each in np.unique(source)]
    bounds = [
        np.quantile(np.abs(errors[rows]), LEVEL, axis=0, weights=person_weights(person[rows]), method="inverted_cdf")
        for rows in parts
    ]
    people, tail = np.unique(person).size / len(parts), (1 + LEVEL) / 2
    widening = special.stdtrit(max(people - 1, 1), tail) / special.ndtri(tail) * np.sqrt(1 + 1 / people)
    return np.asarray(np.maximum(np.max(bounds, axis=0) * widening, 1.0))


def fit_curve(scored: Scored, must_win: bool = False) -> Curve:
    """The gain at each quality, which never falls as quality rises, and how far it narrows the errors.

    With `must_win`, the gain is 0 unless it lowers the MAE with 95% confidence.
    """
    if np.unique(scored.person).size < _FEWEST_PEOPLE:
        return WORTHLESS
    nearness = np.array([np.interp(scored.quality, QUALITIES, hat) for hat in np.eye(QUALITIES.size)])
    weights = nearness * person_weights(scored.person)
    gains = np.array([_sure_slope(scored, each) for each in weights])
    gains[0], shares = 0, weights.sum(axis=1) + 1e-9
    gains[1:] = np.transpose([optimize.isotonic_regression(each, weights=shares[1:]).x for each in gains[1:].T])
    gains *= _harmless_share(scored, nearness.T @ gains * scored.deviation)
    if must_win:
        gains *= _wins(scored, nearness.T @ gains * scored.deviation)
    left = weights @ (scored.truth - nearness.T @ gains * scored.deviation) ** 2
    narrowing = np.where(gains > 0, np.sqrt((left + 1e-9) / (weights @ scored.truth**2 + 1e-9)), 1)
    narrowing = np.clip(np.minimum.accumulate(narrowing), 0.01, 1)
    rows = zip(QUALITIES.tolist(), gains.round(3).tolist(), narrowing.round(3).tolist(), strict=True)
    return Curve(knots=tuple(Knot(quality=at, gain=gain, narrowing=share) for at, gain, share in rows))


def _sure_slope(scored: Scored, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """The least-squares slope of truth on deviation, 0 to 1, shrunk to 0 where chance could explain it.

    The line has no intercept, so an offset that a new sensor gives the net counts against it.
    """
    _, person = np.unique(scored.person, return_inverse=True)
    if np.count_nonzero(np.bincount(person, weights)) < _FEWEST_PEOPLE:
        return np.zeros(2)
    power = weights @ scored.deviation**2 + 1e-12
    slope = weights @ (scored.truth * scored.deviation) / power
    pulls = weights[:, None] * scored.deviation * (scored.truth - slope * scored.deviation)
    error = np.array([np.linalg.norm(np.bincount(person, column)) for column in pulls.T]) / power
    return np.asarray(np.clip(slope, 0, 1) * np.clip(1 - error**2 / (slope**2 + 1e-12), 0, 1))


def _harmless_share(scored: Scored, shift: NDArray[np.float64]) -> NDArray[np.float64]:
    """The largest share of `shift` (records, 2) that costs no source more than `TOLERATED_MMHG`."""
    shares = np.linspace(0, 1, 51)[:, None]
    harmless = np.ones((shares.size, 2), bool)
    for source in np.unique(scored.source):
        rows = scored.source == source
        errors = person_weights(scored.person[rows]) @ np.abs(scored.truth[rows] - shares[:, None] * shift[rows])
        harmless &= errors <= errors[0] + TOLERATED_MMHG
    return np.asarray(np.max(shares * harmless, axis=0))


def _wins(scored: Scored, shift: NDArray[np.float64]) -> NDArray[np.bool_]:
    saved = person_means(scored.person, np.abs(scored.truth) - np.abs(scored.truth - shift))
    error = saved.std(axis=0, ddof=1) / np.sqrt(len(saved))
    return np.asarray(saved.mean(axis=0) > special.stdtrit(len(saved) - 1, 0.95) * error)
