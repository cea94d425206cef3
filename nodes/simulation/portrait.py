"""A portrait with what the renderer needs to know of it: where the face is, all its skin, and the skin's tone."""

import importlib.util
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import UsageError
from rppg_engine.nodes.face.stills import find_landmarks
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.simulation.skin import all_skin, bare_colour, tone_of, width_of

CHEEKS, FOREHEAD, NOSE_TIP = [50, 280], 151, 4
_LONGEST_SIDE = 1280


@dataclass(frozen=True)
class Portrait:
    rgb: NDArray[np.uint8]
    landmarks: Floats
    """(468, 2), in pixels."""
    face_width: float
    skin: Floats
    """(height, width), 0 to 1: the face, ears, neck and whatever else of the same colour joins them."""
    colour: Floats
    """(3,): the median RGB of bare skin."""

    @property
    def tone(self) -> float:
        """Lower is darker."""
        return tone_of(self.colour)


def sample_portrait() -> Path:
    """Grace Hopper, by James S. Davis for the US Navy; public domain. Found without importing matplotlib."""
    spec = importlib.util.find_spec("matplotlib")
    assert spec is not None
    assert spec.origin is not None
    return Path(spec.origin).parent / "mpl-data" / "sample_data" / "grace_hopper.jpg"


@lru_cache(maxsize=8)
def load_portrait(path: Path | None = None) -> Portrait:
    path = path or sample_portrait()
    try:
        rgb = cv2.imdecode(np.frombuffer(path.read_bytes() or b"\0", np.uint8), cv2.IMREAD_COLOR_RGB)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if rgb is None:
        raise UsageError(f"{path}: not a picture")
    if (scale := _LONGEST_SIDE / max(rgb.shape)) < 1:
        rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    picture = np.asarray(rgb, np.uint8)
    if not (faces := find_landmarks(picture)):
        raise UsageError(f"{path}: found no face")
    landmarks = faces[0][:, :2]
    face_width = width_of(landmarks)
    colour = bare_colour(picture, landmarks, face_width)
    return Portrait(picture, landmarks, face_width, all_skin(picture, landmarks, face_width, colour), colour)
