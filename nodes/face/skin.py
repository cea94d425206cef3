"""The `skin_mask` node: which parts of a face look like this person's bare skin."""

import math
from typing import Annotated, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rppg_engine.engine import Node, Tick
from rppg_engine.nodes.face.atlas import atlas
from rppg_engine.nodes.face.mesh import LEFT_BROW, LEFT_EYE, RIGHT_BROW, RIGHT_EYE
from rppg_engine.nodes.face.payloads import TEXELS, Face, Skin
from rppg_engine.nodes.face.smoothing import Schedule, approach, ramp
from rppg_engine.nodes.signal.arrays import Floats

# A tone is log brightness, and the logs of red and of blue over green. Shading moves only the first.
_TONE_AXES = np.array([[0.3, 0.6, 0.1], [1, -1, 0], [0, -1, 1]], np.float32)
_DARK_LEVELS = np.float32(10)
# Differences in tone at which a texel no longer counts, and up to which it counts in full.
_COLOUR = (0.19, 0.11)
_DARKER, _BRIGHTER = (-0.55, -0.3), (0.8, 0.5)
_EDGE = (0.2, 0.08)
_NOVELTY = (0.2, 0.1)
_NOVELTY_PER_RADIAN = 8

_JUDGING_SECONDS = 0.5
_MEMORY_SECONDS = 15.0
_ROWS, _COLUMNS = (np.indices((TEXELS, TEXELS), np.float32) + 0.5) / TEXELS
# Forehead, nose and cheekbones: a beard does not reach them, and a fringe or glasses cover less than half.
_BARE = (_ROWS > 0.05) & (_ROWS < 0.6)
_CHEEKBONES = [(_ROWS > 0.38) & (_ROWS < 0.56) & half for half in (_COLUMNS < 0.5, _COLUMNS > 0.5)]
_SIDE = np.clip((_COLUMNS - 0.5) * 4, -1.5, 1.5)


def tones_of(rgb: Floats) -> Floats:
    """(3, TEXELS, TEXELS) tones. The offset under the log keeps noise in the dark from counting as colour."""
    logs: Floats = np.log(rgb + _DARK_LEVELS)
    return (_TONE_AXES @ logs.reshape(3, -1)).reshape(rgb.shape)


def less_own_tone(tones: Floats, usable: NDArray[np.bool_]) -> Floats:
    """`tones` less the person's own, and less the light from one side that the cheeks show among `usable` texels."""
    left, right = (tones[0][usable & cheek] for cheek in _CHEEKBONES)
    if left.size and right.size:
        tones = tones.copy()
        tones[0] -= _SIDE * (_median(right) - _median(left)) / 2
    bare = tones[:, usable & _BARE]
    # Most of what covers skin is darker than it, so the darkest texels have no say.
    return tones - _median(bare[:, bare[0] >= np.sort(bare[0])[bare.shape[1] // 4]])[:, None, None]


def _median(values: Floats) -> Floats:
    """Along the last axis and far quicker than NumPy's on so few values."""
    return np.sort(values)[..., values.shape[-1] // 2]


def resemblance(tones: Floats) -> Floats:
    """How much each texel looks like smooth skin of the person's own tone, 0 to 1."""
    brightness, redness, blueness = tones
    edge = np.abs(brightness - cv2.blur(brightness, (3, 3)))
    colour = ramp(np.hypot(redness, blueness), *_COLOUR)
    return colour * ramp(brightness, *_DARKER) * ramp(brightness, *_BRIGHTER) * ramp(edge, *_EDGE)


def nearby_areas() -> Floats:
    """(4, TEXELS, TEXELS): the eyes, the brows, and the texture's corners above and below, which are off the face."""
    eyes, brows = atlas().draw([LEFT_EYE, RIGHT_EYE], TEXELS), atlas().draw([LEFT_BROW, RIGHT_BROW], TEXELS)
    outside = cv2.blur(1 - atlas().face_area, (3, 3)) ** 3
    return np.array([eyes**2, brows**2, outside * (_ROWS < 0.4), outside * (_ROWS > 0.6)], np.float32)


def nearby_weights(areas: Floats, tones: Floats, own: Floats) -> Floats:
    """(4, TEXELS * TEXELS), each summing to 1: in each area, the texels furthest from the person's `own` tone.

    They are divided by brightness, since a rim of bright skin would otherwise outweigh dark hair.
    """
    distance = np.minimum(np.abs(own[0]) + 2 * np.hypot(own[1], own[2]), 1)
    weights = (areas * (distance**2 + 0.01) * np.exp(-tones[0])).reshape(len(areas), -1)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def headroom(texture: Floats) -> Floats:
    """1 where no channel is clipped. Red clips first, and leaves most of the pulse readable in the other two."""
    return ramp(texture[1], 252, 244) * np.maximum(ramp(texture[0], 256, 253), 0.7)


class SkinMask(Node):
    """Face in, Skin out: the mesh's skin area, less what does not look like this person's skin.

    No colour range is built in. Hair, a beard, glasses or a cap differ from the face's own tone; a hand may not, and
    is left out for some seconds because it differs from what was there before. Clipped skin counts less.
    """

    smoothing: Annotated[float, Field(gt=0, le=10)] = 1.0
    """The time constant in seconds with which the mask follows the picture."""

    def open(self) -> None:
        self._area, self._nearby_areas = atlas().skin_area, nearby_areas()
        self.reset()

    def reset(self) -> None:
        self._schedule = Schedule(_JUDGING_SECONDS)
        self._mask: Floats | None = None
        self._memory: tuple[float, Floats, NDArray[np.float64]] | None = None
        self._nearby: Floats | None = None
        self._time = 0.0

    def process(self, face: Face, tick: Tick) -> Skin:
        if self._schedule.due(tick.time):
            self._schedule.restart(tick.time)
            self._target = self._judge(face, tick.time)
        share, self._time = approach(tick.time - self._time, self.smoothing), tick.time
        before = self._target if self._mask is None else self._mask
        self._mask = cast("Floats", cv2.addWeighted(before, 1 - share, self._target, share, 0))
        return Skin(self._mask, self._nearby)

    def _judge(self, face: Face, time: float) -> Floats:
        usable = self._area * face.visible > 0.5
        if not (usable & _BARE).any():
            return np.zeros_like(self._area)
        tones = tones_of(face.rgb)
        familiar = self._familiarity(tones, usable, np.array(face.motion[3:]), time)
        own = less_own_tone(tones, usable)
        self._nearby = nearby_weights(self._nearby_areas, tones, own)
        return self._area * resemblance(own) * headroom(face.rgb) * familiar

    def _familiarity(self, tones: Floats, usable: NDArray[np.bool_], pose: NDArray[np.float64], time: float) -> Floats:
        """1 where a texel looks as it has of late. A turned head changes its shading, and is allowed more."""
        then, usual, usual_pose = self._memory or (time, tones, pose)
        change = tones - usual
        share = approach(time - then, _MEMORY_SECONDS)
        self._memory = (time, usual + change * share, usual_pose + (pose - usual_pose) * share)
        change -= _median(change[:, usable])[:, None, None]  # What all texels share is the light.
        novelty = np.abs(change[0]) + 2 * np.hypot(change[1], change[2])
        allowance = 1 + _NOVELTY_PER_RADIAN * math.dist(pose.tolist(), usual_pose.tolist())
        return ramp(cv2.blur(novelty, (3, 3)) / allowance, *_NOVELTY)
