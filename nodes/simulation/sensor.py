"""A camera's sensor: gain, noise, then rounding to 8 bits."""

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.signal.arrays import Floats

LUMA = np.array([0.299, 0.587, 0.114])
_NOISE_OFFSETS = 2**19
_NO_GAIN = np.ones(3)


class Sensor:
    """Noise, with a standard deviation in 8-bit steps, comes before rounding, so a smaller pulse survives that."""

    def __init__(self, noise: float, grey: bool = False, seed: int = 0) -> None:
        self._noise, self._grey, self._seed = noise, grey, seed
        self._bank = np.empty(0, np.float32)

    def __call__(self, picture: Floats, time: float, gain: NDArray[np.float64] = _NO_GAIN) -> NDArray[np.uint8]:
        """(height, width, 3) RGB. The seed and the time fix the noise."""
        if self._grey:
            lit, level = cv2.transform(picture, (gain * LUMA)[None]), 1.0
        elif gain.min() < gain.max():
            lit, level = cv2.transform(picture, np.diag(gain)), 1.0
        else:
            lit, level = picture, gain[0]
        # Fresh noise would cost more than the rest of a frame, so each frame reads a bank from a random place.
        if self._bank.size != (size := picture.size + _NOISE_OFFSETS):
            self._bank = np.random.default_rng([self._seed, 2]).standard_normal(size, np.float32)
        start = np.random.default_rng([self._seed, 3, round(time * 1e6)]).integers(_NOISE_OFFSETS)
        noise = self._bank[start : start + lit.size].reshape(lit.shape)
        rounded = cv2.addWeighted(lit, level, noise, self._noise, 0, dtype=cv2.CV_8U)
        return np.asarray(cv2.cvtColor(rounded, cv2.COLOR_GRAY2RGB) if self._grey else rounded)
