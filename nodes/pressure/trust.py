"""How much of the net's answer to keep, and how wide the interval around it has to be."""

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pressure.observation import GREEN, RELIABILITY
from rppg_engine.nodes.pressure.stored import Pair, Positive, Stored

LEVEL = 0.9
"""The share of readings that an interval is meant to cover."""


class Territory(Stored):
    """Where the training data lies, by two measures of strangeness: the pulse's shape and its noise."""

    centre: tuple[float, ...]
    """(samples,): the mean green observation."""
    axes: tuple[tuple[float, ...], ...]
    """(components, samples): its main components, each divided by its SD."""
    limits: tuple[Positive, Positive]
    """The two measures that 95% of the records of held-out people stay under."""

    def strangeness(self, signals: NDArray[np.float32], descriptors: NDArray[np.float32]) -> NDArray[np.float64]:
        """(observations, 2): the RMS of the shape's components in SDs, and 1 less the beat-to-beat correlation."""
        components = (signals[:, GREEN] - np.array(self.centre)) @ np.array(self.axes).T
        shape = np.sqrt(np.mean(components * components, axis=-1))
        return np.stack([shape, 1 - descriptors[:, GREEN, RELIABILITY]], axis=-1)

    def familiarity(self, strangeness: NDArray[np.float64]) -> NDArray[np.float64]:
        """From a record's mean strangeness (..., 2): 1 within the limits, falling to 0 at twice either."""
        return np.asarray(np.clip(2 - strangeness / self.limits, 0, 1).prod(axis=-1))


class Calibration(Stored):
    """From the net's deviation to a pressure and its interval, all in mmHg. Fitted on held-out people."""

    population: Pair
    """The training people's mean."""
    gain: Pair
    """The share of the deviation that is kept for a familiar window."""
    half_width: tuple[Positive, Positive]
    fallback_half_width: tuple[Positive, Positive]
    """For a window unlike the training data, which gets the population's mean."""

    def apply(
        self, deviation: NDArray[np.floating], familiarity: NDArray[np.float64] | float
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The pressure and the half-width of its interval, each (..., 2), for a `familiarity` of shape (...)."""
        share = np.asarray(familiarity, np.float64)[..., None]
        pressure = self.population + share * self.gain * deviation
        return pressure, share * self.half_width + (1 - share) * self.fallback_half_width
