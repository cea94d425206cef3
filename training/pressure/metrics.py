"""Agreement with the reference. Every person counts once, and confidence intervals resample people."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_engine.training.pressure.examples import person_means, person_weights

Outcomes = NDArray[np.float64]
"""(records, 9): the person, then SBP and DBP each of the reference, the estimate, its half-width and its prior."""
Figures = dict[str, Any]
"""Each value but `people` is a pair, for SBP and DBP."""

_BOOTSTRAP_DRAWS = 2000
_BHS_GRADES = {"A": (0.60, 0.85, 0.95), "B": (0.50, 0.75, 0.90), "C": (0.40, 0.65, 0.85)}
_IEEE_GRADES = {"A": 5, "B": 6, "C": 7}


def bhs_grade(shares: Sequence[float]) -> str:
    """The British Hypertension Society's grade for the shares of errors within 5, 10 and 15 mmHg."""
    return next((grade for grade, least in _BHS_GRADES.items() if np.all(np.add(shares, 1e-9) >= least)), "D")


def ieee_grade(mae: float) -> str:
    """IEEE 1708's grade for a mean absolute error in mmHg."""
    return next((grade for grade, most in _IEEE_GRADES.items() if mae <= most), "D")


def figures(runs: Sequence[Outcomes], against: Sequence[Outcomes] | None = None) -> Figures:
    """Over `runs`, one per seed. The difference in MAE is paired by person: from the prior's, or else `against`'s."""
    outcomes = np.concatenate(runs)
    person, weights = outcomes[:, 0], person_weights(outcomes[:, 0].astype(np.int64))
    truth, estimate, half_width, prior = np.split(outcomes[:, 1:], 4, axis=1)
    error = estimate - truth
    errors, prior_errors = _mae(outcomes), person_means(person, np.abs(prior - truth))
    difference = errors - (prior_errors if against is None else _mae(np.concatenate(against)))
    result = {
        "mae": errors.mean(axis=0),
        "mae_ci": _confidence_interval(errors),
        "mae_sd_over_seeds": np.std([_mae(run).mean(axis=0) for run in runs], axis=0, ddof=min(len(runs) - 1, 1)),
        "prior_mae": prior_errors.mean(axis=0),
        "difference": difference.mean(axis=0),
        "difference_ci": _confidence_interval(difference),
        "shift": np.sqrt(weights @ (estimate - prior) ** 2),
        "bias": weights @ error,
        "sd": np.sqrt(weights @ (error - weights @ error) ** 2),
        "r": _correlation(truth, estimate, weights),
        "coverage": weights @ (np.abs(error) <= half_width),
        "half_width": weights @ half_width,
        "within": np.stack([weights @ (np.abs(error) <= limit) for limit in (5, 10, 15)], axis=1),
    }
    grades = {"bhs": [*map(bhs_grade, result["within"])], "ieee_1708": [*map(ieee_grade, result["mae"])]}
    return {name: value.round(3).tolist() for name, value in result.items()} | grades | {"people": len(errors)}


def _correlation(
    first: NDArray[np.float64], second: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    first, second = first - weights @ first, second - weights @ second
    return np.asarray(weights @ (first * second) / (np.sqrt((weights @ first**2) * (weights @ second**2)) + 1e-6))


def _mae(outcomes: Outcomes) -> NDArray[np.float64]:
    return person_means(outcomes[:, 0], np.abs(outcomes[:, 3:5] - outcomes[:, 1:3]))


def _confidence_interval(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The 95% percentile bootstrap of the mean of `values` (people, 2), as (2, low and high)."""
    people = len(values)
    counts = np.random.default_rng(0).multinomial(people, np.full(people, 1 / people), _BOOTSTRAP_DRAWS)
    return np.asarray(np.quantile(counts @ values / people, [0.025, 0.975], axis=0).T)
