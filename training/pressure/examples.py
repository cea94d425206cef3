"""Labelled observations, the one form that every source of training data takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Examples:
    """One row per observation."""

    signals: NDArray[np.float32]
    """(rows, 3, samples)"""
    descriptors: NDArray[np.float32]
    """(rows, 3, 4)"""
    state: NDArray[np.int64]
    """An index into `STATES`."""
    pressure: NDArray[np.float32]
    """(rows, 2): SBP and DBP in mmHg."""
    person: NDArray[np.int64]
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

    def record_people(self) -> NDArray[np.int64]:
        return self.person[np.unique(self.record, return_index=True)[1]]


@dataclass(frozen=True)
class Dataset:
    """The same people under each condition. Folds divide them, so any condition may be tested on."""

    description: str
    people: list[str]
    train: Examples
    tests: dict[str, Examples]
    """By the name of their condition. Ablations are scored on the last."""
    capture_hz: float
    """The lowest frame rate in it."""
    other_sensors: dict[str, Examples] = field(default_factory=dict)
    """For contact data, which is no camera: responses outside the training range, to measure what transfers."""
    groups: dict[str, NDArray[np.int64]] = field(default_factory=dict)
    """People by age, each group standing in for another population."""


def person_weights(person: NDArray[np.int64]) -> NDArray[np.float64]:
    """A weight per row that sums to 1 and counts each person once, however long they were recorded."""
    _, index, counts = np.unique(person, return_inverse=True, return_counts=True)
    return 1 / (counts[index] * counts.size)


def split_people(people: NDArray[np.int64], folds: int, seed: int) -> list[NDArray[np.int64]]:
    """The distinct `people`, dealt at random into `folds` disjoint parts."""
    return np.array_split(np.random.default_rng(seed).permutation(np.unique(people)), folds)
