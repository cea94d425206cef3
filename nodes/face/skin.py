"""The `skin_mask` node: which parts of a face look like this person's bare skin."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from rppg_engine.engine import Node, Tick
from rppg_engine.nodes.face.atlas import atlas
from rppg_engine.nodes.face.payloads import TEXELS, Face, Skin
from rppg_engine.nodes.face.smoothing import Schedule, approach, ramp
from rppg_engine.nodes.video.sampling import Floats

# Log brightness, and the logs of red and of blue over green: shading moves only the first.
_TONE_AXES = np.array([[0.3, 0.6, 0.1], [1, -1, 0], [0, -1, 1]], np.float32)
_DARK_LEVELS = 10
_EDGE = (0.3, 0.1)


def tones(rgb: Floats) -> Floats:
    """(3, ...) RGB to brightness, redness and blueness. The offset keeps noise in the dark from counting as colour."""
    logs = np.log(np.maximum(rgb, 0) + np.float32(_DARK_LEVELS))
    return (_TONE_AXES @ logs.reshape(3, -1)).reshape(rgb.shape)


def own_tone(samples: Floats) -> Floats:
    """The (3,) median of (3, n) tones."""
    middle = samples.shape[1] // 2
    return np.partition(samples, middle, axis=1)[:, middle]


def resemblance(tone: Floats, own: Floats) -> Floats:
    """How much each of (3, rows, columns) tones is like the person's `own`, 0 to 1."""
    brightness, redness, blueness = tone - own[:, None, None]
    return ramp(np.hypot(redness, blueness), 0.24, 0.14) * ramp(np.abs(brightness + 0.05), 0.85, 0.55)


class SkinMask(Node):
    """Face in, Skin out."""

    smoothing: Annotated[float, Field(gt=0, le=10)] = 0.5
    """The time constant in seconds with which the mask follows the picture."""

    def open(self) -> None:
        self._area = atlas().skin_area
        self.reset()

    def reset(self) -> None:
        self._schedule = Schedule(0.2)
        self._mask: Floats | None = None
        self._time = 0.0

    def process(self, face: Face, tick: Tick) -> Skin:
        if self._schedule.due(tick.time):
            self._schedule.restart(tick.time)
            self._target = self._judge(face)
        share, self._time = approach(tick.time - self._time, self.smoothing), tick.time
        self._mask = self._target if self._mask is None else self._mask + (self._target - self._mask) * share
        return Skin(self._mask)

    def _judge(self, face: Face) -> Floats:
        tone = tones(face.texture)
        sure = self._area * face.visible > 0.5
        sure[TEXELS * 2 // 3 :] = False
        if not sure.any():
            return np.zeros_like(self._area)
        edge = np.abs(tone[0] - cv2.blur(tone[0], (5, 5)))
        return self._area * resemblance(tone, own_tone(tone[:, sure])) * ramp(edge, *_EDGE)
