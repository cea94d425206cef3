"""The paper's controls: other wordings of the prompts, and prompts that belong to another observation."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pressure import wording
from rppg_engine.training.pressure.examples import Dataset, Examples

_SYNONYMS = (
    ("its amplitude is weak", "its amplitude is medium", "its amplitude is strong"),
    ("the baseline drops", "the baseline stays flat", "the baseline climbs"),
    ("successive beats differ", "successive beats are fairly alike", "successive beats match closely"),
    ("the shape is clean", "the shape is noisy"),
    ("", " of someone sitting quietly", " of someone breathing deeply", " of someone who has just exercised"),
)
_UNRELATED = "harbour violet pencil orbit gravel lantern meadow copper ladder walnut canvas engine ribbon glacier"


def wordings() -> dict[str, list[str]]:
    """Other texts for the same prompt numbers."""
    rng = np.random.default_rng(0)
    numbers = range(wording.PROMPT_COUNT)
    return {
        "generic": ["This is a pulse signal." for _ in numbers],
        "random": [" ".join(rng.choice(_UNRELATED.split(), 8)) + "." for _ in numbers],
        "paraphrased": [_paraphrased(number) for number in numbers],
        "reordered": [_reordered(number) for number in numbers],
    }


def _paraphrased(number: int) -> str:
    variation, trend, reliability, regularity, state = wording.phrases(number, _SYNONYMS)
    return f"In the blood volume trace{state}, {variation}, {trend}, {reliability}, and {regularity}."


def _reordered(number: int) -> str:
    variation, trend, reliability, regularity, state = wording.phrases(number)
    recorded = f", recorded {state}" if state else ""
    return f"This pulse signal shows {regularity}, {reliability}, {trend} and {variation}{recorded}."


def contradict(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """The prompts in which each measured field says the opposite. A middle level becomes the lowest."""
    *measured, state = np.unravel_index(numbers, wording.LEVELS)
    opposite = [np.where(level == 0, count - 1, 0) for level, count in zip(measured, wording.LEVELS, strict=False)]
    return np.asarray(np.ravel_multi_index((*opposite, state), wording.LEVELS), np.int64)


def mismatches(examples: Examples, rng: np.random.Generator) -> dict[str, NDArray[np.int64]]:
    """For each row, the row whose prompts it gets."""
    groups = {
        "random": np.zeros_like(examples.person),
        "within-subject": examples.person,
        "state-preserved": examples.state,
    }
    return {name: _derangement(group, rng) for name, group in groups.items()}


def _derangement(group: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
    """Each row points to another of its group, unless it is alone there."""
    donors = np.arange(group.size)
    for value in np.unique(group):
        rows = rng.permutation(np.flatnonzero(group == value))
        donors[rows] = np.roll(rows, 1)
    return donors


def shuffled(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    """Each training person has the mean pressure of somebody else in their source."""
    train = dataset.train
    people, first = np.unique(train.person, return_index=True)
    means = np.array([train.pressure[train.person == person].mean(axis=0) for person in people])
    pressures = means[_derangement(train.source[first], rng)]

    def relabelled(examples: Examples) -> Examples:
        examples = examples.of(people)
        return replace(examples, pressure=pressures[np.searchsorted(people, examples.person)])

    tests = {name: relabelled(examples) for name, examples in dataset.tests.items()}
    return replace(dataset, train=relabelled(train), tests=tests)
