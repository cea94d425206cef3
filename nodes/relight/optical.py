"""Cancelling the colour that the meter found, in a closed loop, and writing a pulse in the colour of blood."""

from typing import cast

import cv2
import numpy as np

from rppg_engine.nodes.pulse.blood import BLOOD_RGB
from rppg_engine.nodes.relight.cover import Cover
from rppg_engine.nodes.relight.pyramid import enlarged, halved, weighted
from rppg_engine.nodes.signal.arrays import Floats

BLOOD = -BLOOD_RGB.astype(np.float32)
"""The relative change in red, green and blue as blood volume rises, green being -1."""

AXES = np.column_stack([BLOOD, np.ones(3), np.cross(BLOOD, np.ones(3)) * 2]).astype(np.float32)
"""Columns: blood, brightness and the tint that is left."""
FROM_RGB = np.linalg.inv(AXES)

# Each round of the loop: pyramid levels above the thumbnail, and the most it may change along each of the axes.
# Anything larger is the scene (a blink, a shadow), and cancelling that would show.
ROUNDS = (
    (4, (0.04, 0.02, 0.01)),
    (2, (0.01, 0.005, 0.004)),
    (1, (0.012, 0.008, 0.003)),
    (0, (0.02, 0.015, 0.003)),
    (1, (0.008, 0.004, 0.002)),
    (3, (0.008, 0.004, 0.004)),
)
# Darker places get as many 8-bit steps of room as this level does, or noise alone would use it all up.
_BRIGHT_LEVEL = 150.0
# Detail that moves flickers in the thumbnail, and cancelling that at the finest levels would print it on the frame.
_FINE_LEVELS, _FINE_ROOM_IN_MOTION = 2, 0.3
_COVER_SHARES = (0.15, 0.06, 0.03)  # along each of the axes
_LOUDEST_PULSE = 0.004  # RMS. A larger swing is the scene's, and calls for no more cover


def cancelling(level: Floats, fast: Floats, room: Floats, stillness: Floats) -> Floats:
    """The change to a thumbnail that takes out `fast`, its relative excursion from `level` in the pulse band.

    Each round measures the edited thumbnail as the meter would, and corrects what is left. `room` scales the
    limits, and `stillness` those of the fine rounds; both are (rows, columns), up to 1.
    """
    totals, rooms = [level], [room]
    for _ in range(max(levels for levels, _ in ROUNDS)):
        totals.append(halved(totals[-1]))
        rooms.append(halved(rooms[-1]))
    for levels in range(_FINE_LEVELS):
        rooms[levels] = rooms[levels] * np.maximum(enlarged(stillness, rooms[levels]), _FINE_ROOM_IN_MOTION)
    gain = np.zeros_like(fast)
    for levels, limits in ROUNDS:
        left = halved((fast + gain) * level, levels) / totals[levels]
        along = cv2.transform(left, FROM_RGB / np.array(limits)[:, None])
        most = cv2.merge([rooms[levels] * np.maximum(_BRIGHT_LEVEL / totals[levels][..., 1], 1)] * 3)
        gain -= enlarged(cv2.transform(np.minimum(np.maximum(along, -most), most), AXES * limits), gain)  # type: ignore[arg-type]
    return level * gain


class ColourCover:
    def __init__(self) -> None:
        self._cover = Cover(_COVER_SHARES)

    def change(self, time: float, level: Floats, fast: Floats) -> Floats:
        """The noise to add to a thumbnail, loud where `fast` has the colour of blood. Call it in order of time."""
        found = cv2.transform(halved(fast * level, 2) / halved(level, 2), FROM_RGB[:1])
        cover = self._cover(time, np.minimum(np.square(found[..., None]), 2 * _LOUDEST_PULSE**2), level)
        return level * enlarged(cast("Floats", cv2.transform(cover, AXES)), level)


def tinting(picture: Floats, skin: Floats, relative: Floats) -> Floats:
    """The change to a thumbnail that scales the red, green and blue of `skin` by 1 + `relative`."""
    return cast("Floats", cv2.transform(weighted(picture, skin), np.diag(relative)))
