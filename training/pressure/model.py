"""A whole fitted model, and the two baselines that it has to beat. Each sees its training people only."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pressure.observation import GREEN
from rppg_engine.nodes.pressure.trust import Calibration
from rppg_engine.training.pressure import uncertainty
from rppg_engine.training.pressure.examples import Dataset, Examples, person_weights
from rppg_engine.training.pressure.regressor import Recipe, Regressor, slope_matrix
from rppg_engine.training.pressure.uncertainty import Scored

_RIDGE_PENALTIES = np.logspace(-3, 2, 11)


class Estimates(NamedTuple):
    """Each (records, 2), in mmHg."""

    pressure: NDArray[np.float64]
    half_width: NDArray[np.float64]


class Model:
    """The net, the territory of its training data, and a calibration from the people that its members left out."""

    def __init__(self, train: Examples, table: NDArray[np.float32], recipe: Recipe, seed: int) -> None:
        self.regressor = Regressor(train, table, recipe, seed)
        self.regressor.fit(train)
        self.territory = uncertainty.fit_territory(train, self.regressor.held_out)
        self._scored = self._score(train)
        self.calibration = uncertainty.calibrate(
            self._scored, self.regressor.population, uncertainty.fit_gain(self._scored)
        )

    def camera_calibration(self, dataset: Dataset) -> Calibration:
        """What the graph uses. A net that has only seen contact PPG keeps the gain that survives other sensors."""
        if not dataset.other_sensors:
            return self.calibration
        people = np.concatenate(self.regressor.held_out)
        cases = [
            Scored(scored.person[rows], scored.truth[rows], scored.deviation[rows])
            for scored in (self._score(examples.of(people)) for examples in dataset.other_sensors.values())
            for rows in (np.isin(scored.person, group) for group in (people, *dataset.groups.values()))
            if rows.any()
        ]
        shift = uncertainty.OTHER_POPULATION_SD * self._scored.sd()
        gain = uncertainty.transferable_gain(np.array(self.calibration.gain), cases, shift)
        return uncertainty.calibrate(self._scored, self.regressor.population, gain, uncertainty.OTHER_POPULATION_SD)

    def estimate(
        self, examples: Examples, calibration: Calibration | None = None, embeddings: NDArray[np.float32] | None = None
    ) -> Estimates:
        deviation = examples.pool(self.regressor.predict(examples, embeddings))
        familiarity = uncertainty.familiarity(self.territory, examples)
        return Estimates(*(calibration or self.calibration).apply(deviation, familiarity))

    def _score(self, examples: Examples) -> Scored:
        deviation = examples.pool(self.regressor.predict_held_out(examples))
        familiarity = uncertainty.familiarity(self.territory, examples)
        truth = examples.pool(examples.pressure) - self.regressor.population
        return Scored(examples.record_people(), truth, familiarity[:, None] * deviation)


class Ridge:
    """A ridge on the net's own green input. Its penalty and interval come from `held_out` folds of `train`.

    With an infinite penalty it is the training mean.
    """

    def __init__(
        self, train: Examples, held_out: list[NDArray[np.int64]], penalties: NDArray[np.float64] = _RIDGE_PENALTIES
    ) -> None:
        weights = person_weights(train.person)
        self._slope = slope_matrix(train.signals.shape[-1])
        self._centre, self._population = weights @ train.signals[:, GREEN], weights @ train.pressure
        features, truth = self._features(train), train.pressure - self._population
        power = weights @ np.mean(features**2, axis=1)

        def solve(rows: NDArray[np.bool_]) -> NDArray[np.float64]:
            """(penalties, features, 2)"""
            weighted = features[rows].T * weights[rows] / weights[rows].sum()
            variances, axes = np.linalg.eigh(weighted @ features[rows])
            shrunk = axes / (variances + power * penalties[:, None, None])
            return np.asarray(shrunk @ (axes.T @ weighted @ truth[rows]))

        errors = np.empty((len(train), penalties.size, 2))
        for people in held_out:
            rows = np.isin(train.person, people)
            errors[rows] = (features[rows] @ solve(~rows) - truth[rows]).swapaxes(0, 1)
        pooled, person = train.pool(errors), train.record_people()
        best, both = np.tensordot(person_weights(person), pooled**2, 1).argmin(axis=0), np.arange(2)
        self._coefficients = solve(np.ones(len(train), bool))[best, :, both].T
        self._half_width = uncertainty.half_width(pooled[:, best, both], person)

    def estimate(self, examples: Examples) -> Estimates:
        pressure = self._population + examples.pool(self._features(examples) @ self._coefficients)
        return Estimates(pressure, np.broadcast_to(self._half_width, pressure.shape))

    def _features(self, examples: Examples) -> NDArray[np.float64]:
        return np.asarray((examples.signals[:, GREEN] - self._centre) @ self._slope)
