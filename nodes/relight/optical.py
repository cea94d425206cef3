"""The optical method: cancel what the meter found, in a closed loop, and add the target in the colour of blood."""

from typing import cast

import cv2
import numpy as np

from rppg_engine.nodes.relight.meter import DARK_LEVEL, enlarged, filled_ratio, halved, weighted
from rppg_engine.nodes.video.sampling import Floats

BLOOD = np.array([0.33, 0.77, 0.53], np.float32) / np.float32(-0.77)
"""The relative change in red, green and blue as blood volume rises (de Haan and van Leest 2014), green being -1."""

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
# Darker skin gets as many 8-bit steps of room as skin of this level, or noise alone would use it all up.
_BRIGHT_LEVEL = 150.0


def cancelling(picture: Floats, skin: Floats, fast: Floats, calm: float) -> Floats:
    """The change to a thumbnail that takes its `fast` part out of `skin` (rows, columns; 0 to 1).

    Each round measures the edited thumbnail as the meter would, and corrects what is left. `calm`, up to 1,
    scales the limits: a turning head fills any room with its own changes of colour, and that would show as a tint.
    """
    lit = weighted(np.maximum(picture, 0) + DARK_LEVEL, skin)
    totals, areas = [weighted(lit, skin)], [skin * skin]
    for _ in range(max(levels for levels, _ in ROUNDS)):
        totals.append(halved(totals[-1]))
        areas.append(halved(areas[-1]))
    gain = np.zeros_like(fast)
    for levels, widest in ROUNDS:
        limits = np.multiply(widest, calm, dtype=np.float32)
        left = (fast + weighted(gain, skin)) * totals[0]
        for _ in range(levels):
            left = halved(left)
        along = cv2.transform(filled_ratio(left, totals[levels], 0), FROM_RGB / limits[:, None])
        room = cv2.merge([np.maximum(_BRIGHT_LEVEL * areas[levels] / (totals[levels][..., 1] + 1e-6), 1)] * 3)
        correction = cast("Floats", cv2.transform(np.minimum(np.maximum(along, -room), room), AXES * limits))
        for total in reversed(totals[:levels]):
            correction = enlarged(correction, total)
        gain -= correction
    return lit * gain


def tinting(picture: Floats, skin: Floats, relative: Floats) -> Floats:
    """The change to a thumbnail that scales the red, green and blue of `skin` by 1 + `relative`."""
    return cast("Floats", cv2.transform(weighted(picture, skin), np.diag(relative)))
