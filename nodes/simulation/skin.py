"""All the skin around a face in a picture.

It is found here and not by the engine's own mask, so that a clip with a painted pulse does not flatter that mask.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.face.mesh import NOT_SKIN, OUTLINE
from rppg_engine.nodes.signal.arrays import Floats

_SIDES, _CHIN = [234, 454], 152
# Cheeks, nose and the middle of the forehead: rarely under a beard or a fringe.
_BARE_POINTS = [50, 280, 101, 330, 118, 347, 205, 425, 195, 5, 9]


def width_of(landmarks: Floats) -> float:
    """From ear to ear, in pixels."""
    return float(np.linalg.norm(np.subtract(*landmarks[_SIDES])))


def bare_colour(rgb: NDArray[np.uint8], landmarks: Floats, face_width: float) -> Floats:
    """(3,): the median RGB of bare skin. `landmarks` is (468, 2), in pixels."""
    bare = np.zeros(rgb.shape[:2], np.uint8)
    for x, y in landmarks[_BARE_POINTS]:
        cv2.circle(bare, (round(x), round(y)), round(face_width / 16), 1, cv2.FILLED)
    return np.asarray(np.median(rgb[bare > 0], axis=0), np.float32)


def tone_of(colour: Floats) -> float:
    """The individual typology angle in degrees (Chardon et al. 1991): lower is darker."""
    lightness, _, yellow = cv2.cvtColor(colour.reshape(1, 1, 3) / 255, cv2.COLOR_RGB2Lab)[0, 0]
    return math.degrees(math.atan2(lightness - 50, yellow))


def all_skin(rgb: NDArray[np.uint8], landmarks: Floats, face_width: float, colour: Floats) -> Floats:
    """Smooth areas that have the skin's hue and touch the face. Hair of that hue is told apart by its texture."""
    logs = np.log(rgb + np.float32(8))
    offset = cv2.GaussianBlur(logs, (0, 0), face_width / 150) - np.log(colour + 8)
    red, green, blue = cv2.split(offset)
    saturation = math.log((colour[0] + 8) / (colour[2] + 8))
    hue = np.hypot((red - blue) / (0.12 + 0.4 * abs(saturation)), (red - 2 * green + blue) / 0.25)
    detail = np.abs(logs[..., 1] - cv2.GaussianBlur(logs[..., 1], (0, 0), face_width / 120))
    texture = cv2.GaussianBlur(detail, (0, 0), face_width / 60)

    points = np.rint(landmarks).astype(np.int32)
    face = np.zeros(rgb.shape[:2], np.uint8)
    cv2.fillPoly(face, [points[OUTLINE]], 1)
    expected = face.copy()
    for side in landmarks[_SIDES]:
        ear = side + 0.1 * (side - landmarks[_SIDES].mean(axis=0))
        cv2.ellipse(expected, (ear.tolist(), (0.2 * face_width, 0.42 * face_width), 0), 1, cv2.FILLED)
    # Where skin is expected, wrinkles and folds pass. Elsewhere above the ears, hair is likelier than skin.
    above_ears = np.arange(len(face))[:, None] < landmarks[_SIDES, 1].min()
    roughest = np.where(face, 0.16, np.where(expected, 0.11, np.where(above_ears, 0.036, 0.065)))
    alike = (hue < np.where(expected, 1.7, 1.15)) & (np.abs(green) < 1) & (texture < roughest)
    # Pale skin is close in hue to a grey wall or a white shirt, but more saturated.
    alike &= (face > 0) | (red - blue > -0.5 * abs(saturation))

    speck = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (1 + 2 * round(face_width / 80),) * 2)
    solid = cv2.morphologyEx(cv2.morphologyEx(alike.astype(np.uint8), cv2.MORPH_OPEN, speck), cv2.MORPH_CLOSE, speck)
    # A beard or a shadow can cut the neck off from the face.
    cv2.line(face, points[_CHIN].tolist(), (points[_CHIN] + [0, round(face_width / 2)]).tolist(), 1)
    _, areas = cv2.connectedComponents(cv2.max(solid, cv2.dilate(face, speck, iterations=2)))
    skin = (solid * (areas == areas[face > 0][0])).astype(np.float32)
    cv2.fillPoly(skin, [points[part] for part in NOT_SKIN], 0)
    return np.asarray(np.clip(cv2.GaussianBlur(skin, (0, 0), face_width / 100), 0, 1))
