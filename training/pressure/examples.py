"""Labelled observations, the one form that every source of training data takes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pressure import prior
from rppg_engine.nodes.pressure.person import Person


@dataclass(frozen=True)
class Examples:
    """One row per observation."""

    signals: NDArray[np.float32]
    """(rows, 3, samples)"""
    descriptors: NDArray[np.float32]
    """(rows, 3, 4)"""
    clarity: NDArray[np.float64]
    state: NDArray[np.int64]
    """An index into `STATES`."""
    pressure: NDArray[np.float32]
    """(rows, 2): SBP and DBP in mmHg."""
    expected: NDArray[np.float64]
    """(rows, 4): the demographic prior's SBP and DBP and their half-widths. NaN where the age is unknown."""
    source: NDArray[np.int64]
    person: NDArray[np.int64]
    sitting: NDArray[np.int64]
    """One person before one camera in one state. Its first record stands for a calibration."""
    record: NDArray[np.int64]
    """Rows with one number are pooled into one estimate, as the observations of a window are."""

    def __len__(self) -> int:
        return len(self.person)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    def of(self, people: NDArray[np.int64]) -> Self:
        return self[np.isin(self.person, people)]

    def pool(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """The mean of `values` (rows, ...) in each record, in the order of the records' numbers."""
        _, record, counts = np.unique(self.record, return_inverse=True, return_counts=True)
        sums = np.zeros((counts.size, *values.shape[1:]))
        np.add.at(sums, record, values)
        return np.asarray((sums.T / counts).T)

    def per_record(self) -> Self:
        """The first row of each record, in the order of their numbers."""
        return self[np.unique(self.record, return_index=True)[1]]


@dataclass(frozen=True)
class Dataset:
    """The same people under each condition. Folds divide them, so any condition may be tested on."""

    sources: dict[str, str]
    """What each is, by name, in the order of their numbers. One that `train` lacks is only for checking."""
    train: Examples
    tests: dict[str, Examples]
    """By the name of their condition. Gains, intervals and ablations come from the last."""
    capture_hz: float
    """The lowest frame rate in it."""
    population: NDArray[np.float64] | None = None
    """The mean pressure of those who will be measured, where the people in the data are no sample of them."""

    @property
    def by_source(self) -> bool:
        """Whether a source can be left out, and then another in turn to measure the gain."""
        return np.unique(self.train.source).size >= 3

    def split(self, examples: Examples, folds: int, seed: int) -> list[NDArray[np.int64]]:
        """The people of `examples` in disjoint parts: one for each source, or else `folds` at random."""
        if self.by_source:
            return [np.unique(examples.person[examples.source == each]) for each in np.unique(examples.source)]
        return split_people(examples.person, folds, seed)


def expected_of(person: Person) -> NDArray[np.float64]:
    """A row of `Examples.expected`."""
    return np.full(4, np.nan) if person.age is None or person.minor else np.concatenate(prior.shipped().expect(person))


def centred(values: NDArray[np.floating], examples: Examples) -> NDArray[np.float64]:
    """`values` (rows, 2) less the mean of each row's source: how sources differ could be their sensors' doing."""
    result = values.astype(np.float64)
    for source in np.unique(examples.source):
        rows = examples.source == source
        result[rows] -= person_weights(examples.person[rows]) @ result[rows]
    return result


def person_weights(person: NDArray[np.int64]) -> NDArray[np.float64]:
    """A weight per row that sums to 1 and counts each person once, however long they were recorded."""
    _, index, counts = np.unique(person, return_inverse=True, return_counts=True)
    return 1 / (counts[index] * counts.size)


def person_means(person: NDArray[Any], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean of `values` (rows, 2) for each person, (people, 2)."""
    _, index, counts = np.unique(person, return_inverse=True, return_counts=True)
    return np.stack([np.bincount(index, column) / counts for column in values.T], axis=1)


def split_people(people: NDArray[np.int64], folds: int, seed: int) -> list[NDArray[np.int64]]:
    """The distinct `people`, dealt at random into `folds` disjoint parts."""
    return np.array_split(np.random.default_rng(seed).permutation(np.unique(people)), folds)
