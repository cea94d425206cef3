"""A whole fitted model: a predictor, and how far it is trusted. Each part sees its training people only."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from rppg_engine.nodes.pressure.observation import GREEN
from rppg_engine.nodes.pressure.trust import Calibration
from rppg_engine.training.pressure import uncertainty
from rppg_engine.training.pressure.examples import Dataset, Examples, centred, person_weights
from rppg_engine.training.pressure.features import Shape
from rppg_engine.training.pressure.uncertainty import Scored

_RIDGE_PENALTIES = np.logspace(-3, 2, 11)


class Predictor(Protocol):
    held_out: list[NDArray[np.int64]]

    def predict(self, examples: Examples) -> NDArray[np.floating]: ...
    def predict_held_out(self, examples: Examples) -> NDArray[np.floating]: ...


class Assessed(NamedTuple):
    """One row per record, as the graph's estimator would find it."""

    records: Examples
    deviation: NDArray[np.float64]
    quality: NDArray[np.float64]

    def where(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Assessed":
        return Assessed(self.records[rows], self.deviation[rows], self.quality[rows])

    def with_age(self) -> "Assessed":
        return self.where(np.isfinite(self.records.expected[:, 0]))

    def since_calibration(self) -> tuple["Assessed", NDArray[np.float32]]:
        """The later records of each sitting that have a reading of their own, as changes; and the first's pressure."""
        _, first, sitting = np.unique(self.records.sitting, return_index=True, return_inverse=True)
        start = self.where(first[sitting])
        later = np.any(self.records.pressure != start.records.pressure, axis=1)
        change = Assessed(self.records, self.deviation - start.deviation, np.minimum(self.quality, start.quality))
        return change.where(later), start.records.pressure[later]

    def scored(self, truth: NDArray[np.floating]) -> Scored:
        return Scored(self.records.person, self.records.source, self.quality, self.deviation, truth.astype(np.float64))


class Model:
    """The territory of the training data, and a calibration from those whom the predictor's members left out."""

    def __init__(self, predictor: Predictor, train: Examples, dataset: Dataset) -> None:
        self.predictor = predictor
        self.territory = uncertainty.fit_territory(train, predictor.held_out)
        tuning = [*dataset.tests.values()][-1].of(np.unique(train.person))
        everyone = self.assess(tuning, predictor.predict_held_out(tuning))
        records, aged, (later, cuff) = everyone.records, everyone.with_age(), everyone.since_calibration()
        population = person_weights(train.person) @ train.pressure if dataset.population is None else dataset.population
        missed = aged.records.pressure - aged.records.expected[:, :2]
        self.calibration = Calibration(
            population=population.tolist(),
            half_width=uncertainty.half_width(records.pressure - population, records.person, records.source).tolist(),
            alone=uncertainty.fit_curve(everyone.scored(centred(records.pressure, records))),
            beside_age=uncertainty.fit_curve(aged.scored(centred(missed, aged.records))),
            tracking=uncertainty.fit_curve(later.scored(later.records.pressure - cuff), must_win=True),
        )

    def assess(self, examples: Examples, deviations: NDArray[np.floating] | None = None) -> Assessed:
        deviations = self.predictor.predict(examples) if deviations is None else deviations
        quality = examples.pool(examples.clarity) * uncertainty.familiarity(self.territory, examples)
        return Assessed(examples.per_record(), examples.pool(deviations), quality)


class Ridge:
    """The baseline: a ridge on the net's own green input. Its penalty is the best on the `held_out` parts."""

    def __init__(self, train: Examples, held_out: list[NDArray[np.int64]], with_phase: bool) -> None:
        # A line cannot set noisy rows apart as the net can.
        weights, self.held_out = person_weights(train.person) * (train.clarity**4 + 1e-6), held_out
        self._shape = Shape(train.signals, train.clarity, with_phase)
        features, truth = self._features(train), centred(train.pressure, train)
        power = np.average(np.mean(features**2, axis=1), weights=weights)

        def solve(rows: NDArray[np.bool_]) -> NDArray[np.float64]:
            """(penalties, features, 2)"""
            weighted = features[rows].T * weights[rows] / weights[rows].sum()
            variances, axes = np.linalg.eigh(weighted @ features[rows])
            shrunk = axes / (variances + power * _RIDGE_PENALTIES[:, None, None])
            return np.asarray(shrunk @ (axes.T @ weighted @ truth[rows]))

        parts = [np.isin(train.person, people) for people in held_out]
        members = [solve(~rows) for rows in parts]
        errors = (
            weights[rows] @ (features[rows] @ fit - truth[rows]) ** 2 for rows, fit in zip(parts, members, strict=True)
        )
        best = np.sum([*errors], axis=0).argmin(axis=0)
        self._members = [fit[best, :, np.arange(2)].T for fit in members]

    def predict(self, examples: Examples) -> NDArray[np.floating]:
        return np.asarray(self._features(examples) @ np.mean(self._members, axis=0))

    def predict_held_out(self, examples: Examples) -> NDArray[np.floating]:
        features, deviations = self._features(examples), np.zeros((len(examples), 2))
        for people, coefficients in zip(self.held_out, self._members, strict=True):
            rows = np.isin(examples.person, people)
            deviations[rows] = features[rows] @ coefficients
        return deviations

    def _features(self, examples: Examples) -> NDArray[np.float64]:
        return np.asarray(self._shape(torch.tensor(examples.signals[:, GREEN])).numpy(), np.float64)
