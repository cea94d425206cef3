"""Face Mesh (Kartynnik et al. 2019, arXiv:1907.06724): 468 points on one face, and which point is what."""

import math

import numpy as np

from rppg_engine.nodes.face.detector import Square
from rppg_engine.nodes.face.models import Model, Network
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video import sampling
from rppg_engine.nodes.video.frame import Frame

# Closed outlines. Left and right are as seen in the picture.
# fmt: off
OUTLINE = [
    10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377,
    152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109,
]
LEFT_EYE = [226, 247, 30, 29, 27, 28, 56, 190, 243, 112, 26, 22, 23, 24, 110, 25]
RIGHT_EYE = [446, 467, 260, 259, 257, 258, 286, 414, 463, 341, 256, 252, 253, 254, 339, 255]
LEFT_BROW = [70, 63, 105, 66, 107, 55, 65, 52, 53, 46]
RIGHT_BROW = [300, 293, 334, 296, 336, 285, 295, 282, 283, 276]
LIPS = [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146]
# fmt: on
NOT_SKIN = (LEFT_EYE, RIGHT_EYE, LEFT_BROW, RIGHT_BROW, LIPS)
EYE_CORNERS = (33, 263)
_CROP_PER_FACE = 1.5
_MAX_PASSES = 8
_SETTLED = 0.03
# Logits of presence. Faces seen the right way up, from the front, have 20 to 30.
_HOPELESS, _CERTAIN = -2, 20


class Mesh:
    def __init__(self) -> None:
        self._network = Network(Model.MESH)

    def __call__(self, frame: Frame, face: Square) -> tuple[Floats, float]:
        """Landmarks (468, 3) near `face`, and the logit that a face is there at all.

        The columns are x and y in upright pixels, and depth away from the camera on the same scale.
        """
        side = self._network.side
        placement = sampling.square(face.x, face.y, face.side * _CROP_PER_FACE, face.angle, side)
        points, presence = self._network(sampling.crop(frame, placement, (side, side)) * np.float32(1 / 255))
        landmarks = points.reshape(-1, 3)
        landmarks[:, :2] = (landmarks[:, :2] - 0.5) @ placement[:, :2].T + placement[:, 2]
        landmarks[:, 2] *= face.side * _CROP_PER_FACE / side
        return landmarks, presence.item()

    def fit(self, frame: Frame, guess: Square) -> tuple[Floats, float]:
        """The same from a rough guess: each pass centres the crop for the next, until it stays put."""
        for count in range(_MAX_PASSES):
            landmarks, presence = self(frame, guess)
            previous, guess = guess, bounding_square(landmarks)
            if count and (presence < _HOPELESS or math.dist(previous[:3], guess[:3]) < _SETTLED * guess.side):
                break
        return landmarks, presence

    def fit_any_way_up(self, frame: Frame, guess: Square) -> tuple[Floats, float]:
        """The same for a face just detected. Both models can see an upright face in one that is upside down."""
        best = self.fit(frame, guess)
        if 0 < best[1] < _CERTAIN:
            turned = [self.fit(frame, guess._replace(angle=guess.angle + turns * math.pi / 2)) for turns in (1, 2, 3)]
            best = max(best, *turned, key=lambda fit: fit[1])
        return best


def bounding_square(landmarks: Floats) -> Square:
    """The square around a face, turned so that its eyes are level."""
    across, down, _ = landmarks[EYE_CORNERS[1]] - landmarks[EYE_CORNERS[0]]
    angle = math.atan2(down, across)
    level = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    points = level @ landmarks[:, :2].T
    low, high = points.min(axis=1), points.max(axis=1)
    x, y = (low + high) / 2 @ level
    return Square(float(x), float(y), float((high - low).max()), angle)
