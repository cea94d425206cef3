"""Taking the heartbeat's recoil out of the picture's motion, and leaving real movement as it is."""

import math

import cv2
import numpy as np

from rppg_engine.nodes.relight.cover import Cover
from rppg_engine.nodes.relight.pyramid import summed, weighted
from rppg_engine.nodes.signal.arrays import Floats

# A beat moves a head by some tenths of a millimetre (Balakrishnan et al. 2013): about 0.2% of its width.
_REACH_PER_SIDE = 1 / 900
_LEAST_REACH_PIXELS = 0.5
# From this many times the reach, a movement is the person's own, and is left alone entirely.
_REAL_MOVEMENT = 2.5
_SETTLING_SECONDS = 0.7
_COVER_SHARE = 0.2


def reach_pixels(width: int, height: int) -> float:
    """The furthest that a heartbeat is taken to move anything in a frame of this size."""
    return max(math.sqrt(width * height) * _REACH_PER_SIDE, _LEAST_REACH_PIXELS)


class Steadier:
    def __init__(self, reach: float) -> None:
        """`reach` is in the unit of the movements."""
        self._reach = np.float32(reach)
        self._cover = Cover([_COVER_SHARE] * 2)
        self._swing, self._time = np.zeros((), np.float32), -math.inf

    @property
    def stillness(self) -> Floats:
        """(rows, columns) as of the latest `offsets`: 1 where nothing moves by more than a beat would, falling to 0."""
        return np.clip((_REAL_MOVEMENT - self._swing) / (_REAL_MOVEMENT - 1), 0, 1)

    def offsets(self, time: float, fast: Floats, picture: Floats) -> Floats:
        """The warp that undoes `fast` (rows, columns, 2), each place's excursion in the pulse band, where it is small.

        Call it in order of time.
        """
        size = np.sqrt(summed(np.square(fast))) / self._reach
        # Judged by its recent peak, a large swing is not cancelled each time that it passes through zero.
        fading = np.float32(math.exp((self._time - time) / _SETTLING_SECONDS))
        around = np.minimum(cv2.blur(size, (3, 3)), 2 * _REAL_MOVEMENT)
        self._swing, self._time = np.maximum(around, self._swing * fading), time
        undone = weighted(fast, np.divide(self.stillness, np.maximum(size, 1), dtype=np.float32))
        return undone + self._cover(time, np.square(cv2.blur(undone, (5, 5))), picture)
