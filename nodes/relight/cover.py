"""Noise that buries what cancelling leaves. However faint, a remnant with nothing beside it could still be read."""

import math
from collections.abc import Sequence

import numpy as np

from rppg_engine.nodes.relight.thumbnail import seeded_by
from rppg_engine.nodes.signal.arrays import Floats

_LEVEL_FRAMES = 150
_BAND_HZ = (0.6, 4.0)
_WAVES = 8


class Cover:
    """Random waves across the pulse band, drawn anew each second and cross-faded. They are loud where the pulse was."""

    def __init__(self, shares: Sequence[float]) -> None:
        """For each channel, the noise's RMS as a share of what was found."""
        self._shares = np.array(shares) / math.sqrt(_WAVES / 2)
        self._waves: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._power, self._count = np.zeros((), np.float32), 0

    def __call__(self, time: float, power: Floats, picture: Floats) -> Floats:
        """The noise (rows, columns, channels), given the square of what is cancelled: by channel, or one for all.

        Call it in order of time.
        """
        self._count = min(self._count + 1, _LEVEL_FRAMES)
        self._power = self._power + (power - self._power) / self._count
        if int(time) + 1 not in self._waves:
            random = seeded_by(picture[..., : len(self._shares)])
            self._waves = {key: self._waves.get(key) or self._draw(random) for key in (int(time), int(time) + 1)}
        noise = sum(
            math.cos(math.pi / 2 * (time - key)) * np.sin(2 * np.pi * hertz * (time - key) + phases).sum(axis=1)
            for key, (hertz, phases) in self._waves.items()
        )
        return np.asarray(np.sqrt(self._power) * (self._shares * noise).astype(np.float32))

    def _draw(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Frequencies and phases, each (channels, waves)."""
        edges, shape = np.linspace(*_BAND_HZ, _WAVES + 1), (len(self._shares), _WAVES)
        return random.uniform(edges[:-1], edges[1:], shape), random.uniform(0, 2 * np.pi, shape)
