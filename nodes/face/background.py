"""The colour of the scene away from the people in it, which tells how the light changes."""

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.face.detector import Square
from rppg_engine.nodes.video import sampling
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Floats

_COLUMNS, _ROWS = 64, 48
_MIN_SAMPLES = 32


class Background:
    """Samples the frame at a fixed scatter of pixels, and averages those that no face or neck is near."""

    def __init__(self, frame: Frame) -> None:
        rows, columns = np.indices((_ROWS, _COLUMNS), np.float32).reshape(2, -1) + 0.5
        self.places: Floats = np.array([columns * frame.size[0] / _COLUMNS, rows * frame.size[1] / _ROWS])
        self.vacant: NDArray[np.bool_] = np.ones(_ROWS * _COLUMNS, bool)
        self._colours = sampling.colour_matrix(frame)
        self._weights: Floats | None = None
        self._offset = np.zeros(3, np.float32)
        self.read(frame)

    def read(self, frame: Frame) -> None:
        self._samples = sampling.scatter(frame, _COLUMNS, _ROWS).reshape(3, -1).astype(np.float32)

    def brightness(self) -> Floats:
        return np.asarray(self._colours[1, :3] @ self._samples + self._colours[1, 3])

    def colour(self) -> Floats:
        """(3,) RGB, or zeros while faces have filled the frame from the start."""
        if self._weights is None:
            return self._offset
        return np.asarray(self._colours[:, :3] @ (self._samples @ self._weights) + self._colours[:, 3] + self._offset)

    def avoid(self, faces: list[Square]) -> None:
        """Leave out these faces, with their ears and all below them. The colour carries on without a step."""
        x, y = self.places
        self.vacant = np.ones_like(self.vacant)
        for face in faces:
            self.vacant &= (np.abs(x - face.x) > 0.8 * face.side) | (y < face.y - 0.9 * face.side)
        count = np.count_nonzero(self.vacant)
        before, had_samples = self.colour(), self._weights is not None or self._offset.any()
        self._weights = self.vacant / np.float32(count) if count >= _MIN_SAMPLES else None
        if had_samples:
            self._offset = np.zeros(3, np.float32)
            self._offset = before - self.colour()
