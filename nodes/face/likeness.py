"""Whether two textures show the same thing, whatever the light."""

import math

import cv2
import numpy as np

from rppg_engine.nodes.video.sampling import Floats


def pattern(texture: Floats) -> Floats:
    """(TEXELS, TEXELS): local contrast, limited so that eyes and brows, which everyone has, do not dominate."""
    green = np.maximum(texture[1], 0) + np.float32(8)
    contrast = green / cv2.blur(green, (7, 7)) - 1
    return np.asarray(contrast / (np.abs(contrast) + np.float32(0.08)), np.float32)


def likeness(first: Floats, second: Floats, weight: Floats) -> float:
    """The weighted correlation of two patterns: 1 for the same, and 0 for unrelated or featureless ones."""
    weighted = first * weight
    energy = float(np.vdot(weighted, first)) * float(np.vdot(second * weight, second))
    return float(np.vdot(weighted, second)) / math.sqrt(energy + 1e-3)
