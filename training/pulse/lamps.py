"""Light that changes at a heart's rate, for the estimator to learn from."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from rppg_engine.nodes.signal.arrays import Doubles
from rppg_engine.nodes.simulation.optics import blood_colour
from rppg_engine.training.pulse.rhythms import HZ


class Lamp(NamedTuple):
    change: Doubles
    """Relative, sampled at `HZ` from time 0."""
    colour: Doubles
    """(3,): how much of the change each channel gets."""
    on_wall: float
    """The share that reaches beyond the head. A screen lights only what is near it."""

    @classmethod
    def draw(cls, seconds: float, random: np.random.Generator) -> Self:
        times, kind = np.arange(0, seconds + 1, 1 / HZ), random.random()
        hz = random.uniform(0.65, 3.3) * (1 + random.choice([0, 0.03]) * np.sin(times * random.uniform(0.2, 1)))
        phase = 2 * np.pi * (np.cumsum(hz) / HZ + random.random())
        wave = np.sin(phase) + max(random.uniform(-0.7, 0.6), 0) * np.sin(2 * phase + random.uniform(0, 2 * np.pi))
        if kind < 0.15:
            wave = gaussian_filter1d(np.sign(wave + random.uniform(-0.5, 0.5)), 1)
        elif kind < 0.35:  # A film or a game: cuts at random, between drifting scenes.
            cuts = random.normal(0, 1, len(times)) * (random.random(len(times)) < random.uniform(0.5, 4) / HZ)
            wave = gaussian_filter1d(np.cumsum(cuts), random.uniform(0.5, 6))
            wave -= gaussian_filter1d(wave, 3 * HZ)
        colours = (
            np.ones(3),
            1 + random.uniform(-0.5, 0.5) * np.array([1, 0, -1]),
            random.uniform(0.65, 1.3, 3),
            random.uniform(0.65, 1.3, 3),
            blood_colour(random),
            random.uniform(0, 1, 3) ** 2,
        )
        on_wall = random.choice([0, random.random(), 1], p=[0.45, 0.15, 0.4])
        return cls(0.0015 * 20 ** random.random() * wave, colours[random.integers(len(colours))], on_wall)

    def __call__(self, times: NDArray[np.float64] | float) -> Doubles:
        """(3, ...): the relative change of each channel."""
        return np.multiply.outer(self.colour, np.interp(times, np.arange(len(self.change)) / HZ, self.change))
