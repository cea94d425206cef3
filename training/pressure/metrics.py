"""Agreement with the reference. Every person counts once, and confidence intervals resample people."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_engine.training.pressure.examples import person_weights

Outcomes = NDArray[np.float64]
"""(records, 7): the person, then SBP and DBP each of the reference, the estimate and the interval's half-width."""
Figures = dict[str, Any]
"""Each value is a pair, for SBP and DBP."""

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
    """Means over `runs`, one per seed. `against` adds the difference in MAE from those runs, paired by person."""
    each = [_one_run(run) for run in runs]
    means = {name: np.mean([run[name] for run in each], axis=0) for name in each[0]}
    errors = np.array([_person_mae(run) for run in runs])
    result = {
        "mae": errors.mean(axis=(0, 1)),
        "mae_ci": _confidence_interval(errors.mean(axis=0)),
        "mae_sd_over_seeds": errors.mean(axis=1).std(axis=0, ddof=min(len(runs) - 1, 1)),
        **means,
    }
    if against is not None:
        difference = errors.mean(axis=0) - np.mean([_person_mae(run) for run in against], axis=0)
        result |= {"difference": difference.mean(axis=0), "difference_ci": _confidence_interval(difference)}
    grades = {"bhs": [*map(bhs_grade, result["within"])], "ieee_1708": [*map(ieee_grade, result["mae"])]}
    return {name: value.round(3).tolist() for name, value in result.items()} | grades


def _one_run(outcomes: Outcomes) -> dict[str, NDArray[np.float64]]:
    weights = person_weights(outcomes[:, 0].astype(np.int64))
    truth, estimate, half_width = np.split(outcomes[:, 1:], 3, axis=1)
    error = estimate - truth
    centred_truth, centred_estimate, centred_error = (values - weights @ values for values in (truth, estimate, error))
    spread = np.sqrt((weights @ centred_truth**2) * (weights @ centred_estimate**2))
    return {
        "bias": weights @ error,
        "sd": np.sqrt(weights @ centred_error**2),
        "r": weights @ (centred_truth * centred_estimate) / (spread + 1e-6),
        "coverage": weights @ (np.abs(error) <= half_width),
        "half_width": weights @ half_width,
        "within": np.stack([weights @ (np.abs(error) <= limit) for limit in (5, 10, 15)], axis=1),
    }


def _person_mae(outcomes: Outcomes) -> NDArray[np.float64]:
    _, person, counts = np.unique(outcomes[:, 0], return_inverse=True, return_counts=True)
    errors = np.abs(outcomes[:, 3:5] - outcomes[:, 1:3])
    return np.stack([np.bincount(person, column) / counts for column in errors.T], axis=1)


def _confidence_interval(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The 95% percentile bootstrap of the mean of `values` (people, 2), as (2, low and high)."""
    people = len(values)
    counts = np.random.default_rng(0).multinomial(people, np.full(people, 1 / people), _BOOTSTRAP_DRAWS)
    return np.asarray(np.quantile(counts @ values / people, [0.025, 0.975], axis=0).T)
