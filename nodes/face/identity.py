"""Whether a track still shows the person that it began with.

`Continuity` is cheap, and notices that the picture has changed. `Identity` then says whether the person has.
"""

import math
from typing import TypeAlias

import cv2
import numpy as np

from rppg_engine.nodes.face.payloads import TEXELS
from rppg_engine.nodes.face.signature import SAME_PERSON, likeness, unit
from rppg_engine.nodes.face.smoothing import approach
from rppg_engine.nodes.video.sampling import Floats

Pose: TypeAlias = tuple[float, float]
"""Yaw and pitch in radians."""

# From one frame to the next: the change that is always allowed, more for each face width moved, and the most in all.
# A cut between two tuning portraits with the faces aligned changes more than _JUMP in over 99 cases of 100.
_JUMP, _JUMP_PER_WIDTH, _MAX_JUMP = 0.06, 3.0, 0.5
_UPPER_ROWS = int(0.6 * TEXELS)

STRANGER = 0.35
"""Below this likeness a face is in doubt. 99 of 100 pairs of strangers left out of the signature's fit are below it."""
_STEADY = 0.7
_POSE_STEP = 0.3
_MEMORY_SECONDS = 30.0


class Continuity:
    """Compares the local contrast above the mouth, which the light's level and speech leave alone, between frames."""

    def __init__(self, texture: Floats) -> None:
        self._last = _pattern(texture)
        self._usual_change = 0.0
        self._frames = 0

    def check(self, texture: Floats, weight: Floats, motion: float, uncorrected: Floats | None) -> tuple[bool, bool]:
        """Whether this frame changed more than noise explains, and more than `motion` in face widths does too.

        Where the alignment has just been corrected, the `uncorrected` texture is the one to compare.
        """
        before, self._last = self._last, _pattern(texture)
        change = _unlikeness(before, self._last if uncorrected is None else _pattern(uncorrected), weight)
        usual = _JUMP + 2 * self._usual_change
        self._frames += 1
        self._usual_change += max(0.3, 1 / self._frames) * (change - self._usual_change)
        return change > usual, change > min(usual + _JUMP_PER_WIDTH * motion, _MAX_JUMP)


def _pattern(texture: Floats) -> Floats:
    green = texture[1, :_UPPER_ROWS] + np.float32(8)
    contrast = green / cv2.blur(green, (5, 5)) - 1
    # Limited, so that eyes and brows, which everyone has, do not decide alone.
    return np.asarray(contrast / (np.abs(contrast) + np.float32(0.08)), np.float32)


def _unlikeness(first: Floats, second: Floats, weight: Floats) -> float:
    """One less the weighted correlation of two patterns: 0 for the same, and 1 for unrelated or featureless ones."""
    weight = weight[:_UPPER_ROWS]
    weighted = first * weight
    energy = float(np.vdot(weighted, first)) * float(np.vdot(second * weight, second))
    return 1 - float(np.vdot(weighted, second)) / math.sqrt(energy + 1e-3)


class Identity:
    """The signatures that a track's face has had in each pose, and for how long it has been unlike them."""

    def __init__(self, signature: Floats, pose: Pose, time: float) -> None:
        self._by_pose = {pose: signature}
        self._last, self._time, self._count = signature, time, 1
        self.signature = signature
        """The mean of the signatures that were accepted, over about the last half minute."""
        self._suspect: tuple[float, Floats] | None = None

    def likeness(self, signature: Floats, pose: Pose, sudden: bool) -> float:
        """Only after a `sudden` change does the last signature count, or a dissolve would pass step by step."""
        known = [self._by_pose[self._nearest(pose)], *([self._last] if sudden else [])]
        return max(likeness(signature, one) for one in known)

    def knows(self, pose: Pose) -> bool:
        return math.dist(self._nearest(pose), pose) <= _POSE_STEP

    def accept(self, signature: Floats, pose: Pose, time: float) -> None:
        share, self._time = approach(time - self._time, _MEMORY_SECONDS), time
        self._last, self._suspect = signature, None
        nearest = self._nearest(pose)
        if not self.knows(pose):
            self._by_pose[pose] = signature
        elif likeness(signature, self._by_pose[nearest]) >= SAME_PERSON:
            self._by_pose[nearest] = unit(self._by_pose[nearest] + share * (signature - self._by_pose[nearest]))
        self._count += 1
        self.signature = unit(self.signature + max(share, 1 / self._count) * (signature - self.signature))

    def doubt(self, signature: Floats, time: float) -> float:
        """For how many seconds the face has looked like this, and not like itself. A moving hand starts it over."""
        if self._suspect is None or likeness(signature, self._suspect[1]) < _STEADY:
            self._suspect = (time, signature)
        return time - self._suspect[0]

    @property
    def doubted(self) -> bool:
        return self._suspect is not None

    def _nearest(self, pose: Pose) -> Pose:
        return min(self._by_pose, key=lambda known: math.dist(known, pose))
