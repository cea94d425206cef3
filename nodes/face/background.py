"""The colour of the scene away from the people in it, which tells how the light changes."""

import numpy as np

from rppg_engine.nodes.face.detector import Square
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Scatter, colour_matrix

_MIN_SAMPLES = 32


class Background:
    """Averages a fixed scatter of pixels, less those that a face, its ears or the body below it may cover."""

    def __init__(self, frame: Frame) -> None:
        self._scatter = Scatter(frame, columns=160, rows=12)
        self._colours = colour_matrix(frame)[:, :3]
        self.forget()

    def forget(self) -> None:
        self._weights = np.zeros(self._scatter.places.shape[1], np.float32)
        self._offset = np.zeros(3, np.float32)
        self._started = False

    def colour(self, frame: Frame, faces: list[Square] | None) -> Floats:
        """(3,) RGB. `faces` renews the choice of pixels, without a step in the colour.

        While faces leave too little in view the colour stands still, at zero if they always have.
        """
        samples = self._scatter.read(frame)
        colour: Floats = self._colours @ (samples @ self._weights) + self._offset
        if faces is not None:
            x, y = self._scatter.places
            vacant = np.ones(len(x), bool)
            for face in faces:
                # The body lies below the face, whichever way up that is.
                offset = (x - face.x + 1j * (y - face.y)) / 1j ** round(face.angle / (np.pi / 2))
                vacant &= (np.abs(offset.real) > 0.8 * face.side) | (offset.imag < -0.9 * face.side)
            count = np.count_nonzero(vacant)
            self._weights = vacant * np.float32(1 / count if count >= _MIN_SAMPLES else 0)
            mean = self._colours @ (samples @ self._weights)
            if count >= _MIN_SAMPLES and not self._started:
                self._started, colour = True, mean + colour_matrix(frame)[:, 3]
            self._offset = colour - mean
        return colour
