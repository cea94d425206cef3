"""Whether a track still shows the person that it began with. This tells pictures apart; it recognises nobody."""

import math
from typing import TypeAlias

import cv2
import numpy as np

from rppg_engine.nodes.face.payloads import TEXELS
from rppg_engine.nodes.face.smoothing import approach
from rppg_engine.nodes.video.sampling import Floats

Pose: TypeAlias = tuple[float, float]
"""Yaw and pitch in radians."""

# Limits on unlikeness. Of the 50 tuning people, nine in ten are within _SAME of their own smiling portrait, and
# over nine in ten pairs of people are beyond _OTHER.
_SAME, _OTHER = 0.11, 0.17
# From one frame to the next: the change that is always allowed, more for each face width moved, and the most in all.
_JUMP, _JUMP_PER_WIDTH, _MAX_JUMP = 0.06, 3.0, 0.5
_POSE_STEP = 0.25
_CHANGE_PER_TURN_SQUARED = 2.5
_MEMORY_SECONDS = 10.0
_DOUBT_SECONDS = 0.7
_UPPER_ROWS = int(0.6 * TEXELS)


def pattern(texture: Floats) -> Floats:
    """Local contrast above the mouth, where speech changes little. It does not depend on the light's level."""
    green = texture[1, :_UPPER_ROWS] + np.float32(8)
    contrast = green / cv2.blur(green, (5, 5)) - 1
    # Limited, so that eyes and brows, which everyone has, do not decide alone.
    return np.asarray(contrast / (np.abs(contrast) + np.float32(0.08)), np.float32)


def unlikeness(first: Floats, second: Floats, weight: Floats) -> float:
    """One less the weighted correlation of two patterns: 0 for the same, and 1 for unrelated or featureless ones."""
    weight = weight[:_UPPER_ROWS]
    weighted = first * weight
    energy = float(np.vdot(weighted, first)) * float(np.vdot(second * weight, second))
    return 1 - float(np.vdot(weighted, second)) / math.sqrt(energy + 1e-3)


class Identity:
    """Catches a sudden change against the last frame, and a gradual one against the looks seen in each pose."""

    def __init__(self, texture: Floats, pose: Pose, time: float) -> None:
        self._last = pattern(texture)
        self._usual_change = 0.0
        self._frames = 0
        self.unsettled = False
        """The last frame changed so much that only its motion excused it."""
        self._looks = {pose: (time, self._last)}
        self._doubted = math.inf

    def continues(self, texture: Floats, weight: Floats, motion: float, uncorrected: Floats | None) -> bool:
        """Whether this frame follows from the last, allowing for noise and for `motion` in face widths.

        Where the alignment has just been corrected, the `uncorrected` texture is the one to compare.
        """
        look = pattern(texture)
        change = unlikeness(self._last, look if uncorrected is None else pattern(uncorrected), weight)
        # The first change is the only measure of the noise so far.
        usual = _JUMP + 2 * self._usual_change if self._frames else _MAX_JUMP
        if change > min(usual + _JUMP_PER_WIDTH * motion, _MAX_JUMP):
            return False
        self._last, self.unsettled = look, change > usual
        self._frames += 1
        self._usual_change += max(0.3, 1 / self._frames) * (change - self._usual_change)
        return True

    def resumes(self, texture: Floats, weight: Floats, pose: Pose) -> bool:
        """Whether a face that was found afresh after a sudden change is the one from before."""
        look = pattern(texture)
        change = min(unlikeness(known, look, weight) for known in (self._last, self._looks[self._nearest(pose)][1]))
        if change > _SAME + self._usual_change:
            return False
        self._last, self._usual_change = look, max(change, self._usual_change)
        return True

    def persists(self, texture: Floats, weight: Floats, pose: Pose, time: float) -> bool:
        """Whether the face has, just now or a moment ago, looked as it did before in a like pose."""
        look, nearest = pattern(texture), self._nearest(pose)
        turn = math.dist(nearest, pose)
        if turn > _POSE_STEP and not self.doubted:
            self._looks[pose] = (time, look)
            return True
        then, remembered = self._looks[nearest]
        change = unlikeness(remembered, look, weight) - self._usual_change
        self._doubted = min(self._doubted, time) if change > _OTHER + _CHANGE_PER_TURN_SQUARED * turn**2 else math.inf
        if change < _SAME / 2:
            remembered = remembered + (look - remembered) * approach(time - then, _MEMORY_SECONDS)
        self._looks[nearest] = (time, remembered)
        return time - self._doubted < _DOUBT_SECONDS

    @property
    def doubted(self) -> bool:
        """Whether the face was unlike itself when last compared."""
        return self._doubted < math.inf

    def _nearest(self, pose: Pose) -> Pose:
        return min(self._looks, key=lambda known: math.dist(known, pose))
