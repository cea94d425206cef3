"""Ways to change slowly, so that the front end puts no step and no beat of its own into the pulse band."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def approach(elapsed: float, seconds: float) -> float:
    """The share of the way to its target that a lag with time constant `seconds` covers in `elapsed` seconds."""
    return -math.expm1(-elapsed / seconds)


def ramp(values: NDArray[Any], zero: float, one: float) -> NDArray[np.float32]:
    """0 at `zero` and 1 at `one`, linear between and flat beyond."""
    scaled: NDArray[np.float32] = (values - zero) * (1 / (one - zero))
    return np.minimum(np.maximum(scaled, 0, out=scaled), 1, out=scaled)


class Schedule:
    """Falls due every `period` seconds on average, at uneven but repeatable intervals, unlike a pulse."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._count = 0
        self._next = -math.inf

    def due(self, time: float) -> bool:
        return time >= self._next

    def restart(self, time: float) -> None:
        self._count += 1
        self._next = time + self._period * (0.5 + self._count**2 * _GOLDEN_RATIO % 1)
