"""The aligned face that the neural method is trained on and works on: upright, with room for ears and neck."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from rppg_engine.nodes.face.mesh import OUTLINE, bounding_square
from rppg_engine.nodes.relight import skin
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video import sampling
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Placement

_SIDE_PER_FACE = 1.8
_DOWN_PER_FACE = 0.1


class Aligned(NamedTuple):
    picture: Floats
    """(side, side, 3): RGB in 0 to 1."""
    skin: Floats
    """(side, side): 0 to 1."""
    placement: Placement


def middle(side: int) -> tuple[slice, slice]:
    """The rows and columns from brow to mouth, by which a pulse's size is taken."""
    inner = slice(3 * side // 10, 7 * side // 10)
    return inner, inner


def aligned_picture(frame: Frame, landmarks: Floats, side: int) -> tuple[Floats, Placement]:
    """(side, side, 3) RGB in 0 to 1, and where it lies in the frame."""
    x, y, size, angle = bounding_square(landmarks)
    down = size * _DOWN_PER_FACE
    placement = sampling.square(
        x - down * math.sin(angle), y + down * math.cos(angle), size * _SIDE_PER_FACE, angle, side
    )
    return sampling.crop(frame, placement, (side, side)) / np.float32(255), placement


def align(frame: Frame, landmarks: Floats, side: int) -> Aligned:
    picture, placement = aligned_picture(frame, landmarks, side)
    outline = cv2.transform(landmarks[None, OUTLINE, :2], cv2.invertAffineTransform(placement))[0]
    colours = skin.tones(255 * picture)
    own = skin.palette(colours, outline)
    mask = skin.person_skin(colours, outline, own, seen=True) if own else np.zeros((side, side), np.uint8)
    return Aligned(picture, skin.feathered(mask), placement)
