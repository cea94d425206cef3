"""Cross-validation of the model, its baselines, its ablations and its controls, by source or else by person."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine.files.fingerprint import fingerprint
from rppg_engine.nodes.pressure.trust import WORTHLESS
from rppg_engine.training.pressure import controls, metrics, outcomes
from rppg_engine.training.pressure.checkpoints import Arrays, Checkpoints
from rppg_engine.training.pressure.examples import Dataset, Examples
from rppg_engine.training.pressure.metrics import Figures, Outcomes
from rppg_engine.training.pressure.model import Model, Ridge
from rppg_engine.training.pressure.regressor import Recipe, Regressor

MATCHED = "matched"
FULL, UNSHRUNK, RIDGE, PRIOR = "CALM-BP", "CALM-BP with a gain of 1", "ridge", "prior alone"
RETRAINED, SWAPPED, SHUFFLED = "trained again", "prompts swapped at test time", "labels shuffled between people"
_MEMBERS = 5  # where they leave out people, and not a source each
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

    def fit(self, train: Examples, seed: int, **changes: Any) -> Regressor:
        held_out = self.dataset.split(train, _MEMBERS, seed)
        regressor = Regressor(train, self.embeddings[MATCHED], held_out, replace(self.recipe, **changes), seed)
        regressor.fit(train)
        return regressor

    def run(
        self, checkpoints: Checkpoints, track: Callable[[list[tuple[str, int, int]]], Iterable[tuple[str, int, int]]]
    ) -> dict[str, Tables]:
        """The report's sections, each as tables of figures by row."""
        data = self.dataset
        arrays = [array for examples in (data.train, *data.tests.values()) for array in astuple(examples)]
        identity = fingerprint(*arrays, *self.embeddings.values(), self.recipe, self.folds)
        variants = [FULL, *([*_ABLATIONS, SHUFFLED] if self.ablations else [])]
        found: dict[str, dict[int, list[Outcomes]]] = defaultdict(lambda: defaultdict(list))
        for job in track(list(product(variants, self.seeds, range(len(data.split(data.train, self.folds, 0)))))):
            for name, part in checkpoints.get((identity, job), partial(self._fold, *job)).items():
                found[name][job[1]].append(part)
        runs = {name: [np.concatenate(folds) for folds in seeds.values()] for name, seeds in found.items()}

        report: dict[str, Tables] = {}
        for name, by_seed in runs.items():
            section, table, row = name.split("|")
            against = runs[f"accuracy|{[*data.tests][-1]}|{FULL}"] if table in (RETRAINED, SWAPPED) else None
            if by_seed := [run for run in by_seed if len(run)]:
                report.setdefault(section, {}).setdefault(table, {})[row] = metrics.figures(by_seed, against)
        return report

    def check(self, model: Model, report: dict[str, Tables]) -> None:
        """Add the finished model's rows for the sources that are never trained on."""
        for condition, examples in self.dataset.tests.items():
            if len(unseen := examples[~np.isin(examples.source, self.dataset.train.source)]):
                for name, part in outcomes.breakdown(model.assess(unseen), model.calibration, self.dataset, condition):
                    section, table, row = name.split("|")
                    if row in self.dataset.sources and len(part):
                        report.setdefault(section, {}).setdefault(table, {})[row] = metrics.figures([part])

    def _fold(self, variant: str, seed: int, fold: int) -> Arrays:
        if variant == SHUFFLED:
            shuffled = controls.shuffled(self.dataset, np.random.default_rng([seed, 1]))
            results = replace(self, dataset=shuffled, ablations=False)._fold(FULL, seed, fold)
            rows = {row: results[f"accuracy|{[*shuffled.tests][-1]}|{row}"] for row in (FULL, RIDGE, PRIOR)}
            return {f"ablations|{SHUFFLED}|{row}": part for row, part in rows.items()}
        data = self.dataset
        people = data.split(data.train, self.folds, seed)[fold]
        train, test = data.train[~np.isin(data.train.person, people)], [*data.tests.values()][-1].of(people)
        regressor = self.fit(train, seed * self.folds + fold, **_ABLATIONS.get(variant, {}))
        model = Model(regressor, train, data)
        if variant in _ABLATIONS:
            return {f"ablations|{RETRAINED}|{variant}": outcomes.alone(model.assess(test), model.calibration)}

        ridge, results = Model(Ridge(train, regressor.held_out, self.recipe.with_phase), train, data), {}
        for condition, examples in data.tests.items():
            assessed = model.assess(examples.of(people))
            rows = {
                FULL: outcomes.alone(assessed, model.calibration),
                UNSHRUNK: outcomes.alone(assessed, model.calibration, outcomes.WHOLE),
                RIDGE: outcomes.alone(ridge.assess(examples.of(people)), ridge.calibration),
                PRIOR: outcomes.alone(assessed, model.calibration, WORTHLESS),
            }
            results |= {f"accuracy|{condition}|{row}": part for row, part in rows.items()}
            results |= dict(outcomes.breakdown(assessed, model.calibration, data, condition))
        rng = np.random.default_rng([seed, fold])
        return results | (self._swapped(model, regressor, test, rng) if self.ablations else {})

    def _swapped(self, model: Model, regressor: Regressor, test: Examples, rng: np.random.Generator) -> Arrays:
        """The observation and its label stay, and only the prompt changes."""
        numbers, matched = regressor.prompts(test), self.embeddings[MATCHED]
        swaps = {f"{name} prompts": (table, numbers) for name, table in self.embeddings.items() if name != MATCHED}
        swaps["contradictory prompts"] = matched, controls.contradict(numbers)
        swaps |= {f"{name} mismatch": (matched, numbers[rows]) for name, rows in controls.mismatches(test, rng).items()}
        assessed = {name: model.assess(test, regressor.predict(test, swap)) for name, swap in swaps.items()}
        return {
            f"ablations|{SWAPPED}|{name}": outcomes.alone(each, model.calibration) for name, each in assessed.items()
        }
