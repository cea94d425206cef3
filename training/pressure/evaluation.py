"""Subject-disjoint cross-validation of the model, its baselines, its ablations and its controls."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine.files.fingerprint import fingerprint
from rppg_engine.training.pressure import controls, metrics
from rppg_engine.training.pressure.checkpoints import Arrays, Checkpoints
from rppg_engine.training.pressure.examples import Dataset, Examples, split_people
from rppg_engine.training.pressure.metrics import Figures, Outcomes
from rppg_engine.training.pressure.model import Estimates, Model, Ridge
from rppg_engine.training.pressure.regressor import Recipe

MATCHED = "matched"
FULL, IN_GRAPH, RIDGE, MEAN = "CALM-BP", "CALM-BP with the camera fallback", "ridge", "training mean"
RETRAINED, SWAPPED, SHUFFLED = "trained again", "prompts swapped at test time", "labels shuffled between people"
_ABLATIONS: dict[str, dict[str, Any]] = {
    "no prompt": {"prior": "none"},
    "numeric descriptors": {"prior": "numeric"},
    "categorical embeddings": {"prior": "categorical"},
    "no signal encoder": {"signal": "embedded"},
    "prompts alone, no signal": {"signal": "none"},
}

Tables = dict[str, dict[str, Figures]]


@dataclass(frozen=True)
class Study:
    dataset: Dataset
    embeddings: Mapping[str, NDArray[np.float32]]
    """By wording: `MATCHED`, and for the ablations those of `controls.wordings`."""
    recipe: Recipe
    seeds: Sequence[int]
    folds: int
    ablations: bool

    def run(
        self, checkpoints: Checkpoints, track: Callable[[list[tuple[str, int, int]]], Iterable[tuple[str, int, int]]]
    ) -> dict[str, Tables]:
        """The report's `accuracy`, `other_sensors` and `ablations`, each as tables of figures by row."""
        data = self.dataset
        parts = (data.train, *data.tests.values(), *data.other_sensors.values())
        arrays = [array for examples in parts for array in astuple(examples)]
        identity = fingerprint(*arrays, *self.embeddings.values(), self.recipe, self.folds)
        variants = [FULL, *([*_ABLATIONS, SHUFFLED] if self.ablations else [])]
        found: dict[str, dict[int, list[Outcomes]]] = defaultdict(lambda: defaultdict(list))
        for job in track(list(product(variants, self.seeds, range(self.folds)))):
            for name, outcomes in checkpoints.get((identity, job), partial(self._fold, *job)).items():
                found[name][job[1]].append(outcomes)
        runs = {name: [np.concatenate(folds) for folds in seeds.values()] for name, seeds in found.items()}

        report: dict[str, Tables] = {}
        for name, outcomes_by_seed in runs.items():
            section, table, row = name.split("|")
            if section != "ablations" or table == SHUFFLED:
                against = runs[f"{section}|{table}|{MEAN}"]
            else:
                against = runs[f"accuracy|{[*data.tests][-1]}|{FULL}"]
            report.setdefault(section, {}).setdefault(table, {})[row] = metrics.figures(outcomes_by_seed, against)
        return report

    def _fold(self, variant: str, seed: int, fold: int) -> Arrays:
        data = self.dataset
        people = split_people(data.train.person, self.folds, seed)[fold]
        train, test = data.train[~np.isin(data.train.person, people)], [*data.tests.values()][-1].of(people)
        recipe = replace(self.recipe, **_ABLATIONS.get(variant, {}))
        if variant == SHUFFLED:
            pressures = controls.shuffled_pressures(data.train, np.random.default_rng([seed, 1]))
            train, test = (replace(examples, pressure=pressures[examples.person]) for examples in (train, test))
        model = Model(train, self.embeddings[MATCHED], recipe, seed * self.folds + fold)
        if variant in _ABLATIONS:
            return {f"ablations|{RETRAINED}|{variant}": _outcomes(test, model.estimate(test))}

        held_out = model.regressor.held_out
        rows: dict[str, Callable[[Examples], Estimates]] = {FULL: model.estimate}
        if variant == FULL and data.other_sensors:
            rows[IN_GRAPH] = partial(model.estimate, calibration=model.camera_calibration(data))
        rows |= {RIDGE: Ridge(train, held_out).estimate, MEAN: Ridge(train, held_out, np.array([np.inf])).estimate}
        if variant == SHUFFLED:
            return {f"ablations|{SHUFFLED}|{row}": _outcomes(test, estimate(test)) for row, estimate in rows.items()}
        results = {
            f"{section}|{condition}|{row}": _outcomes(examples.of(people), estimate(examples.of(people)))
            for section, conditions in (("accuracy", data.tests), ("other_sensors", data.other_sensors))
            for condition, examples in conditions.items()
            for row, estimate in rows.items()
        }
        return results | (self._swapped(model, test, np.random.default_rng([seed, fold])) if self.ablations else {})

    def _swapped(self, model: Model, test: Examples, rng: np.random.Generator) -> Arrays:
        """The observation and its label stay, and only the prompt changes."""
        numbers, matched = model.regressor.prompts(test), self.embeddings[MATCHED]
        swaps = {f"{name} prompts": table[numbers] for name, table in self.embeddings.items() if name != MATCHED}
        swaps["contradictory prompts"] = matched[controls.contradict(numbers)]
        swaps |= {f"{name} mismatch": matched[numbers[rows]] for name, rows in controls.mismatches(test, rng).items()}
        return {
            f"ablations|{SWAPPED}|{name}": _outcomes(test, model.estimate(test, embeddings=embeddings))
            for name, embeddings in swaps.items()
        }


def _outcomes(examples: Examples, estimates: Estimates) -> Outcomes:
    return np.column_stack([examples.record_people(), examples.pool(examples.pressure), *estimates])
