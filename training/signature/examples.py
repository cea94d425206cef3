"""Descriptions of faces, by person, from portraits and from videos."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from rppg_engine.nodes.face.mesh import Mesh, bounding_square
from rppg_engine.nodes.face.signature import describe, unwrap
from rppg_engine.nodes.face.stills import find_landmarks
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.files import read_frames
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import to_rgb
from rppg_engine.training.signature.variations import depth_of, vary

_FACE_PIXELS = (200, 130, 90, 65, 45)
_VIDEO_STEP_SECONDS = 0.25


class Descriptions(NamedTuple):
    """One person in one portrait or video. Each row is a description."""

    person: str
    plain: Floats
    varied: Floats


def of_portrait(person: str, path: Path, random: np.random.Generator) -> Iterator[Descriptions]:
    """The largest face, at several sizes and each time with landmarks of its own."""
    picture, mesh = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), Mesh()
    if picture is None or not (found := find_landmarks(np.asarray(picture, np.uint8))):
        return
    faces = []
    for pixels in _FACE_PIXELS:
        scale = pixels / bounding_square(found[0]).side
        small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        frame = Frame.from_rgb(np.asarray(small, np.uint8))
        guess = found[0] * scale + random.normal(0, 0.02 * pixels, 3)
        faces.append(_descriptions(frame, mesh(frame, bounding_square(guess))[0], 6, random))
    yield _recording(person, faces)


def of_video(person: str, path: Path, random: np.random.Generator) -> Iterator[Descriptions]:
    """Each face of the first frame, the largest first, for as long as the mesh model finds it."""
    frames, mesh = read_frames(path), Mesh()
    squares = [bounding_square(landmarks) for landmarks in find_landmarks(to_rgb(next(frames)))]
    faces: list[list[Floats]] = [[] for _ in squares]
    last = -math.inf
    for frame in frames:
        if frame.time - last >= _VIDEO_STEP_SECONDS:
            last = frame.time
            for index, square in enumerate(squares):
                landmarks, presence = mesh.fit(frame, square)
                if presence > 0:
                    squares[index] = bounding_square(landmarks)
                    faces[index].append(_descriptions(frame, landmarks, 1, random))
    yield from (_recording(f"{person}:{index}", seen) for index, seen in enumerate(faces) if seen)


def _descriptions(frame: Frame, landmarks: Floats, variations: int, random: np.random.Generator) -> Floats:
    face, depth = unwrap(frame, landmarks), depth_of(landmarks)
    return np.array([describe(face), *(describe(vary(face, depth, random)) for _ in range(variations))])


def _recording(person: str, faces: Sequence[Floats]) -> Descriptions:
    return Descriptions(person, np.array([face[0] for face in faces]), np.vstack([face[1:] for face in faces]))
