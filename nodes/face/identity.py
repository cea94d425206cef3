"""Whether a track still shows the person that it began with. This tells pictures apart; it recognises nobody."""

import math

import cv2
import numpy as np

from rppg_engine.nodes.face.smoothing import approach
from rppg_engine.nodes.video.sampling import Floats

# Unlikeness of the upper face: two photographs of one person, neutral and smiling, are rarely beyond the first figure,
# and those of two people are rarely within it.
_SAME = 0.11
_OTHER = 0.2
_JUMP = 0.06
_CHANGE_PER_WIDTH = 3.0
_POSE_STEP = 0.2
_MEMORY_SECONDS = 10.0
_DOUBT_SECONDS = 0.7


def pattern(texture: Floats) -> Floats:
    """Local contrast above the mouth, where speech changes little. It does not depend on the light's level."""
    green = np.abs(texture[1, : _upper_rows(texture)]) + np.float32(8)
    contrast = green / cv2.blur(green, (5, 5)) - 1
    # Limited, so that eyes and brows, which everyone has, do not decide alone.
    return np.asarray(contrast / (np.abs(contrast) + np.float32(0.08)), np.float32)


def _upper_rows(texture: Floats) -> int:
    return int(texture.shape[1] * 0.6)


def unlikeness(first: Floats, second: Floats, weight: Floats) -> float:
    """One less the weighted correlation of two patterns: 0 for the same, and 1 for unrelated or featureless ones."""
    weight = weight[: len(first)]
    weighted = first * weight
    energy = float(np.vdot(weighted, first)) * float(np.vdot(second * weight, second))
    return 1 - float(np.vdot(weighted, second)) / math.sqrt(energy + 1e-3)


class Identity:
    """Catches a sudden change against the last frame, and a gradual one against the looks seen in each pose."""

    def __init__(self, texture: Floats) -> None:
        self._last = pattern(texture)
        self._usual_change = 0.0
        self._looks: dict[tuple[int, int], tuple[float, Floats]] = {}
        self._doubted = math.inf

    def continues(self, texture: Floats, weight: Floats, motion: float) -> bool:
        """Whether this frame follows from the last, allowing for noise and for `motion` in face widths."""
        look = pattern(texture)
        change = unlikeness(self._last, look, weight)
        if change > _JUMP + 2 * self._usual_change + _CHANGE_PER_WIDTH * motion:
            return False
        self._last = look
        self._usual_change += 0.3 * (change - self._usual_change)
        return True

    def resumes(self, texture: Floats, weight: Floats, yaw: float, pitch: float) -> bool:
        """Whether a face that was found afresh after a sudden change is the one from before."""
        look = pattern(texture)
        _, remembered = self._looks.get(_pose_key(yaw, pitch), (0, self._last))
        change = min(unlikeness(known, look, weight) for known in (self._last, remembered))
        if change > _SAME + self._usual_change:
            return False
        self._last, self._usual_change = look, max(change, self._usual_change)
        return True

    def persists(self, texture: Floats, weight: Floats, yaw: float, pitch: float, time: float) -> bool:
        """Whether the face has, just now or a moment ago, looked as it did before in the same pose."""
        look, key = pattern(texture), _pose_key(yaw, pitch)
        then, remembered = self._looks.setdefault(key, (time, look))
        self.change = unlikeness(remembered, look, weight)
        if self.change > _OTHER + self._usual_change:
            self._doubted = min(self._doubted, time)
            return time - self._doubted < _DOUBT_SECONDS
        self._doubted = math.inf
        self._looks[key] = (time, remembered + (look - remembered) * approach(time - then, _MEMORY_SECONDS))
        return True


def _pose_key(yaw: float, pitch: float) -> tuple[int, int]:
    return round(yaw / _POSE_STEP), round(pitch / _POSE_STEP)
