"""The one renderer: people, then the light, then the camera."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.simulation.figure import Figure
from rppg_engine.nodes.simulation.scene import Scene
from rppg_engine.nodes.simulation.sensor import Sensor

_WALL_LEVEL = 170.0


class Renderer:
    """Draws a scene at any time, in any order. Scenes that differ only in their pulses share motion and noise."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        width, height = scene.size
        self._canvas = np.full((height, width, 3), _WALL_LEVEL, np.float32)
        edges = np.linspace(0, width, len(scene.subjects) + 1).astype(int)
        self._figures = []
        for index, subject in enumerate(scene.subjects):
            column = np.s_[:, edges[index] : edges[index + 1]]
            size = (int(edges[index + 1] - edges[index]), height)
            figure = Figure(subject, scene, size, np.random.default_rng([scene.seed, 1, index]))
            self._canvas[column] = figure.still
            self._figures.append((column, figure))
        self._sensor = Sensor(scene.noise, scene.grey, scene.seed)

    def frames(self) -> Iterator[tuple[float, NDArray[np.uint8]]]:
        """The time and RGB picture of each frame that arrives."""
        for time in self.scene.times().tolist():
            yield time, self.frame(time)

    def frame(self, time: float) -> NDArray[np.uint8]:
        """(height, width, 3) RGB."""
        return self._sensor(self.picture(time), time, self._gain(time))

    def picture(self, time: float) -> Floats:
        """The same under steady light, before the camera. The next call overwrites it."""
        for column, figure in self._figures:
            self._canvas[column][figure.box] = figure.draw(time)
        return self._canvas

    def skin(self, time: float) -> Floats:
        """(height, width), 0 to 1: the skin that carries a pulse in `frame(time)`."""
        skin = np.zeros(self._canvas.shape[:2], np.float32)
        for column, figure in self._figures:
            skin[column][figure.box] = figure.skin(time)
        return skin

    def _gain(self, time: float) -> NDArray[np.float64]:
        scene = self.scene
        flicker = scene.flicker * math.sin(2 * math.pi * scene.flicker_hz * time)
        gain = scene.light * (1 + flicker * (1 + scene.flicker_warmth * np.array([1.0, 0.0, -1.0])))
        for step in scene.steps:
            if time >= step.time:
                gain *= step.gain
        return np.asarray(gain)
