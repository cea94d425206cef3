"""Faces and their skin in a single picture."""

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.face.detector import Detector, Square
from rppg_engine.nodes.face.mesh import NOT_SKIN, OUTLINE, Mesh, bounding_square
from rppg_engine.nodes.face.models import Model
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Floats


def find_landmarks(rgb: NDArray[np.uint8]) -> list[Floats]:
    """Landmarks (468, 3) in pixels of each face in an RGB picture, the largest face first."""
    frame, mesh = Frame.from_rgb(rgb), Mesh()
    area = Square.around(frame)
    faces = []
    for face in Detector(Model.FAR_DETECTOR)(frame, area) or Detector(Model.NEAR_DETECTOR)(frame, area):
        landmarks, presence = mesh(frame, bounding_square(mesh(frame, face)[0]))
        if presence > 0:
            faces.append(landmarks)
    return sorted(faces, key=lambda landmarks: -bounding_square(landmarks).side)


def skin_mask(rgb: NDArray[np.uint8], landmarks: Floats) -> Floats:
    """How much each pixel is this face's bare skin: (height, width), 0 to 1, with soft edges."""
    mask = np.zeros(rgb.shape[:2], np.float32)
    points = np.rint(landmarks[:, :2]).astype(np.int32)
    cv2.fillPoly(mask, [points[OUTLINE]], 1)
    cv2.fillPoly(mask, [points[part] for part in NOT_SKIN], 0)
    return np.clip(cv2.GaussianBlur(mask, (0, 0), bounding_square(landmarks).side / 100), 0, 1)
