"""Interpolating many rows in one call, and holding rows of unequal length in one array."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.signal.arrays import Doubles


def padded(rows: Sequence[Sequence[Any]]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """`rows` (rows, longest, ...), each filled up with its last item, and which items are real (rows, longest)."""
    longest = max(map(len, rows))
    whole = np.array([[*row, *[row[-1]] * (longest - len(row))] for row in rows])
    return whole, np.arange(longest) < np.array([[len(row)] for row in rows])


def parts_of(joined: NDArray[Any], lengths: Sequence[int]) -> list[NDArray[Any]]:
    """Undoes a concatenation of rows of these lengths."""
    return [joined[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


def at_places(rows: NDArray[Any], places: Doubles) -> Doubles:
    """Each of `rows` (..., samples) at its own fractional indices (..., places), by straight lines, level beyond its
    ends. The leading axes broadcast.
    """
    size = rows.shape[-1]
    places = np.minimum(np.maximum(places, 0), size - 1)
    left = np.minimum(places, size - 2).astype(np.intp)
    flat, index = rows.ravel(), left + np.arange(0, rows.size, size).reshape(*rows.shape[:-1], 1)
    values: Doubles = flat[index] * (1 + left - places) + flat[index + 1] * (places - left)
    return values


def places_of(rising: Doubles, values: Doubles) -> Doubles:
    """The inverse of `at_places`: where each row of `rising` (..., samples) reaches its `values` (..., places)."""
    low, high = rising[..., :1], rising[..., -1:]
    # End to end, the rows are one rising row.
    shift = np.cumsum(high - low + 1).reshape(high.shape) - high
    places = np.arange(rising.size) % rising.shape[-1]
    return np.asarray(np.interp(np.clip(values, low, high) + shift, (rising + shift).ravel(), places))


def median(values: Doubles, real: NDArray[np.bool_]) -> Doubles:
    """(..., 1): of the `real` ones among `values` (..., items)."""
    ordered, count = np.sort(np.where(real, values, np.inf)), real.sum(axis=-1, keepdims=True)
    middle: Doubles = np.take_along_axis(ordered, (count - (1, 0)) // 2, axis=-1)
    return (middle[..., :1] + middle[..., 1:]) / 2
