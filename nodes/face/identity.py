"""Whether a track still shows the person that it began with.

`Continuity` is cheap, and notices that the picture has changed. `Identity` then says whether the person has.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from rppg_engine.nodes.face.atlas import atlas, pose_of
from rppg_engine.nodes.face.payloads import TEXELS
from rppg_engine.nodes.face.signature import (
    SAME_PERSON,
    Unwrapped,
    likeness,
    likeness_of_halves,
    signature,
    unit,
    unwrap,
)
from rppg_engine.nodes.face.smoothing import approach
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.frame import Frame

# From one frame to the next: the change that is always allowed, more for each face width moved, and the most in all.
# Of 50 cuts between tuning portraits with the faces aligned, the slightest changed by 0.17.
_JUMP, _JUMP_PER_WIDTH, _MAX_JUMP = 0.1, 3.0, 0.5
_UPPER_ROWS = int(0.6 * TEXELS)

STRANGER = 0.35
"""Below this likeness a face is in doubt. 99 of 100 pairs of strangers left out of the signature's fit are below it."""
PROFILE_RADIANS = 0.4
_WHOLLY_INSIDE = 0.95
# A hand that made a face of the training clips unlike itself also lowered the mesh model's logit by 10 or more.
_COVERED_LOGITS = 7.0
# By chance, the best of three halves of two tuning strangers is about this much more alike than the whole.
_HALF_HANDICAP = 0.15
# Likenesses of one person from moment to moment: in the noisiest training clip, and in good light.
_STEADY, _UNCHANGED = 0.55, 0.85
_POSE_STEP = 0.3
_MEMORY_SECONDS = 30.0
_CHECK_SECONDS = 1.0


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


class Sighting(NamedTuple):
    """A face as the mesh model has just found it."""

    landmarks: Floats
    presence: float
    """The mesh model's logit that this is a face."""
    picture: Unwrapped
    signature: Floats
    pose: tuple[float, float]
    """Yaw and pitch in radians."""
    clear: bool
    """It is wholly in the frame and not in profile, so its signature can speak against it."""

    @classmethod
    def of(cls, frame: Frame, landmarks: Floats, presence: float) -> "Sighting":
        picture, (yaw, pitch) = unwrap(frame, landmarks), pose_of(atlas().shape(landmarks))[3:5]
        inside = ((landmarks[:, :2] >= 0) & (landmarks[:, :2] < frame.size)).all(axis=1).mean()
        clear = inside > _WHOLLY_INSIDE and abs(yaw) < PROFILE_RADIANS
        return cls(landmarks, presence, picture, signature(picture), (yaw, pitch), clear)


class Identity:
    """How a track's face has looked in each pose, and for how long it has looked otherwise."""

    def __init__(self, first: Sighting, time: float) -> None:
        self._looks = [first]
        self._last, self._time, self._count = first.signature, time, 1
        self.signature = first.signature
        """The mean of the signatures that were accepted, over about the last half minute."""
        self._suspect: tuple[float, Floats] | None = None

    def likeness(self, found: Sighting, sudden: bool) -> float:
        """Only after a `sudden` change does the last signature count, or a dissolve would pass step by step."""
        known = [look.signature for look in self._looks] + [self._last] * (sudden and not self.doubted)
        whole = float((np.array(known) @ found.signature).max())
        if whole >= SAME_PERSON:
            return whole
        return max(whole, likeness_of_halves(found.picture, self._looks[self._nearest(found)].picture) - _HALF_HANDICAP)

    def due(self, time: float) -> bool:
        """Whether it is worth a look for a gradual change."""
        return self.doubted or time - self._time >= _CHECK_SECONDS

    def knows_pose(self, found: Sighting) -> bool:
        return math.dist(self._looks[self._nearest(found)].pose, found.pose) <= _POSE_STEP

    def seems_covered(self, found: Sighting) -> bool:
        return found.presence < self._looks[self._nearest(found)].presence - _COVERED_LOGITS

    def accept(self, found: Sighting, time: float) -> None:
        share, self._time = approach(time - self._time, _MEMORY_SECONDS), time
        self._last, self._suspect = found.signature, None
        look = self._looks[nearest := self._nearest(found)]
        if not self.knows_pose(found):
            self._looks.append(found)
        elif (alike := likeness(found.signature, look.signature)) >= SAME_PERSON:
            self._looks[nearest] = look._replace(
                signature=_towards(look.signature, found.signature, share),
                picture=found.picture if alike > _UNCHANGED else look.picture,
            )
        self._count += 1
        self.signature = _towards(self.signature, found.signature, max(share, 1 / self._count))

    def doubt(self, found: Sighting, time: float) -> float:
        """For how many seconds the face has looked like this, and not like itself. A moving hand starts it over."""
        if self._suspect is None or likeness(found.signature, self._suspect[1]) < _STEADY:
            self._suspect = (time, found.signature)
        self._suspect = (self._suspect[0], _towards(self._suspect[1], found.signature, 0.25))
        return time - self._suspect[0]

    @property
    def doubted(self) -> bool:
        return self._suspect is not None

    def _nearest(self, found: Sighting) -> int:
        return int(np.argmin([math.dist(look.pose, found.pose) for look in self._looks]))


def _towards(old: Floats, new: Floats, share: float) -> Floats:
    return unit(old + np.float32(share) * (new - old))
