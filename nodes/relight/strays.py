"""Skin that belongs to no tracked face: a hand, a face too small or turned away, one face too many.

Colour alone would also take in wood and walls. So a skin-coloured place counts only while it moves or pulses.
"""

from collections import deque

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.relight.meter import halved
from rppg_engine.nodes.relight.optical import FROM_RGB
from rppg_engine.nodes.relight.skin import Mask
from rppg_engine.nodes.video.sampling import Floats

_REMEMBERED_SECONDS = 10.0
_WINDOW_SECONDS = 5.0
_CHECK_SECONDS = 0.5
_RATES_HZ = np.arange(0.7, 3.4, 0.1)
_LEAST_AMPLITUDE = 0.0008
_LEAST_POWER_RATIO = 6.0
_SPECK, _REACH = (cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)) for side in (5, 13))


class Strays:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self._alive_at = np.full(shape[:2], -np.inf)
        self._steps: deque[tuple[float, Floats]] = deque()
        self._checked_at = -np.inf

    def observe(self, time: float, candidates: Mask, stirred: NDArray[np.bool_], step: Floats) -> None:
        """Look for life among the `candidates`, given what the meter found in this frame."""
        self._steps.append((time, halved(halved(step))))
        while self._steps[0][0] < time - _WINDOW_SECONDS:
            self._steps.popleft()
        alive = cv2.erode(candidates, _SPECK) * stirred
        if time >= self._checked_at + _CHECK_SECONDS and time - self._steps[0][0] >= 1.4:
            self._checked_at = time
            cells = pulsing(np.array([time for time, _ in self._steps]), np.array([step for _, step in self._steps]))
            pixels = cv2.resize(cells.view(np.uint8), alive.shape[::-1], interpolation=cv2.INTER_NEAREST)
            alive = np.maximum(alive, candidates * pixels)
        if alive.any():
            self._alive_at[cv2.dilate(alive, _REACH) > 0] = time

    def skin(self, time: float, candidates: Mask) -> Mask:
        """The living `candidates` of an earlier frame, judged by all that has been observed since."""
        return candidates * (self._alive_at > time - _REMEMBERED_SECONDS)


def pulsing(times: NDArray[np.float64], steps: Floats) -> NDArray[np.bool_]:
    """Which cells of `steps` (frames, rows, columns, 3) hold a rhythm in the colour of blood.

    At some pulse rate, both the blood axis and plain green have to stand out from the noise on the tint axis.
    """
    taper = np.hanning(len(times) + 2)[1:-1] ** 0.5
    waves = np.exp(2j * np.pi * np.outer(_RATES_HZ, times - times[0])) * taper
    # Steps are differences, which scale a wave by its angular rate.
    waves *= 2 / (taper.sum() * 2 * np.pi * _RATES_HZ[:, None] * np.ptp(times) / len(times))
    axes = np.vstack([FROM_RGB[0], [0, -1, 0], FROM_RGB[2] * np.linalg.norm(FROM_RGB[0]) / np.linalg.norm(FROM_RGB[2])])
    parts = np.tensordot(np.array([waves.real, waves.imag], np.float32), steps, 1) @ axes.T.astype(np.float32)
    blood, green, tint = np.moveaxis(parts, -1, 0)
    shared = np.minimum((blood * green).sum(axis=0), (green * green).sum(axis=0))
    # A second or two say little about one cell's noise, so its neighbours have a say.
    noise = (tint * tint).sum(axis=0).mean(axis=0)
    floor = _LEAST_POWER_RATIO * np.maximum(noise, cv2.blur(noise, (5, 5)))
    return np.asarray(shared.max(axis=0) > np.maximum(floor, _LEAST_AMPLITUDE**2))
