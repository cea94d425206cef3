"""Faces in a single picture."""

import itertools

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.face.detector import Detector, whole_frame
from rppg_engine.nodes.face.mesh import Mesh, bounding_square
from rppg_engine.nodes.face.search import DETECTORS, TURNS
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.frame import Frame


def find_landmarks(rgb: NDArray[np.uint8]) -> list[Floats]:
    """Landmarks (468, 3) in pixels of each face in an RGB picture, the largest face first."""
    frame, mesh = Frame.from_rgb(rgb), Mesh()
    detectors = {model: Detector(model) for model in DETECTORS}
    for angle, model in itertools.product(TURNS, DETECTORS):
        area = whole_frame(frame.size, model)._replace(angle=float(angle))
        fits = [mesh.fit_any_way_up(frame, face) for face in detectors[model](frame, area)]
        if faces := [landmarks for landmarks, presence in fits if presence > 0]:
            return sorted(faces, key=lambda landmarks: -bounding_square(landmarks).side)
    return []
