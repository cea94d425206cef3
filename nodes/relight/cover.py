"""Noise that buries what cancelling leaves. However faint, a remnant with nothing beside it could still be read."""

import math

import numpy as np

from rppg_engine.nodes.relight.optical import AXES, FROM_RGB
from rppg_engine.nodes.relight.thumbnail import seeded_by
from rppg_engine.nodes.video.sampling import Floats

_SHARES = np.array([0.18, 0.07, 0.04])
"""RMS along each of the axes, as a share of the pulse that was found."""
_LOUDEST_PULSE = 0.004
_LEVEL_FRAMES = 150
_BAND_HZ = (0.6, 4.0)
_WAVES = 8


class Cover:
    """Random waves across the pulse band, drawn anew each second and cross-faded."""

    def __init__(self) -> None:
        self._waves: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._power, self._count = 0.0, 0

    def __call__(self, time: float, found: Floats, picture: Floats) -> Floats:
        """The relative change in RGB at `time`, given the mean fast part of the skin there. Call in order of time."""
        self._count = min(self._count + 1, _LEVEL_FRAMES)
        self._power += (float(FROM_RGB[0] @ found) ** 2 - self._power) / self._count
        if int(time) + 1 not in self._waves:
            random = seeded_by(picture)
            self._waves = {key: self._waves.get(key) or _draw(random) for key in (int(time), int(time) + 1)}
        noise = sum(
            math.cos(math.pi / 2 * (time - key)) * np.sin(2 * np.pi * hertz * (time - key) + phases).sum(axis=1)
            for key, (hertz, phases) in self._waves.items()
        )
        level = min(math.sqrt(self._power), _LOUDEST_PULSE) / math.sqrt(_WAVES / 2)
        return np.asarray(AXES @ (level * _SHARES * noise), np.float32)


def _draw(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies and phases, each (axes, waves)."""
    edges, shape = np.linspace(*_BAND_HZ, _WAVES + 1), (len(_SHARES), _WAVES)
    return random.uniform(edges[:-1], edges[1:], shape), random.uniform(0, 2 * np.pi, shape)
