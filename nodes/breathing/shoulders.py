"""How far the shoulders and the chest below a face have risen, to a small fraction of a pixel."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Cutout

RATE_HZ = 5.0
"""Samples per second: 7.5 to the fastest breath that is read."""

# In face widths from the face's centre. The top clears a talking jaw.
_REGION = np.array([[-1.6, 1.6], [0.9, 1.9]])
_PIXELS_PER_FACE = 12  # at least; a deep breath then moves the picture by under half a pixel
_LINEAR_PIXELS = 0.3  # beyond this shift, gradients no longer predict the picture
_RENEWAL_SECONDS = (0.7, 7.0)  # the least and the greatest age of a reference picture
_FLAT_LEVELS = 0.3  # per pixel; a part with less gradient than this reads as still


class Shoulders:
    """Follows the left, middle and right thirds of the picture below one face. Call `follow` with every frame."""

    def __init__(self) -> None:
        self.heights: tuple[float, ...] = (0.0, 0.0, 0.0)
        """Of each third, in face widths above where it was first. They stand still where nothing is in view."""
        self._number = -1
        self._renewed = -math.inf
        self._solver: NDArray[np.float32] | None = None
        self._reference: NDArray[Any] = np.zeros(0)
        self._start, self._scale = np.zeros(3), 0.0

    def follow(self, frame: Frame, time: float, x: float, y: float, width: float) -> None:
        """`x`, `y` and `width` place the face, in upright pixels."""
        number = math.floor(time * RATE_HZ + 0.01)
        if number == self._number:
            return
        self._number, age, far = number, time - self._renewed, False
        frame = replace(frame, planes=frame.planes[:1])
        if self._solver is not None:
            shifts = self._solver @ (self._read(frame) - self._reference).ravel()
            self.heights = tuple((self._start - self._scale * shifts[:3]).tolist())
            far = np.abs(shifts).max() > _LINEAR_PIXELS
        if age > _RENEWAL_SECONDS[0 if far else 1]:
            self._cutout = Cutout(frame, np.array([[x], [y]]) + width * _REGION, width / _PIXELS_PER_FACE)
            self._reference = self._read(frame)
            self._solver = shift_solver(self._reference)
            self._renewed, self._start, self._scale = time, np.array(self.heights), self._cutout.step / width

    def _read(self, frame: Frame) -> NDArray[Any]:
        picture = self._cutout.read(frame)
        return np.rot90(picture[..., 1] if picture.ndim == 3 else picture, frame.quarter_turns)


def shift_solver(reference: NDArray[np.float32]) -> NDArray[np.float32] | None:
    """(6, pixels): takes a picture's difference from `reference` to each third's shift down, then right, in pixels.

    Least squares on the gradients (Lucas and Kanade 1981), with a gain and an offset so that light moves nothing.
    None for a picture too small to have gradients.
    """
    rows, columns = reference.shape
    if rows < 3 or columns < 6:
        return None
    down, right = np.gradient(reference)
    terms = np.stack([-down, -right, reference - reference.mean(), np.ones_like(reference)]).reshape(4, -1)
    thirds = np.tile(np.arange(columns) * 3 // columns, rows) == np.arange(3)[:, None]
    parts = (terms * thirds[:, None]).astype(np.float64)
    ridge = np.diag([1, 1, 1e-3, 1e-3]) * _FLAT_LEVELS**2 * reference.size / 3
    solved = np.linalg.inv(parts @ parts.transpose(0, 2, 1) + ridge)[:, :2] @ parts
    return np.asarray(solved.transpose(1, 0, 2).reshape(6, -1), np.float32)
