"""A coarse signature of a face, which tells a few people apart. It is far too weak to pick someone out of a crowd.

The face is unwrapped, described by its edges and its colouring, and averaged with its mirror image. A linear map,
fitted by `training.signature`, then damps the ways in which one person's description varies with expression, pose and
light (within-class covariance normalisation: Hatch, Kajarekar and Stolcke 2006).
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np

from rppg_engine.nodes.face.atlas import atlas, lattice_of, pose_of
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Cutout, colour_matrix

WEIGHTS = Path(__file__).with_name("signature.npz")
VERSION = 1
"""Changes with the description or the weights. Store it with a signature: those of two versions cannot be compared."""
SAME_PERSON = 0.45
"""The likeness from which two signatures count as one person's. On people left out of the fit, it lies halfway between
what 1 pair of strangers in 100 reaches and what 9 in 10 pairs of one person's recordings do."""

SIDE = 64
_EDGE_CELLS, _COLOUR_CELLS, _DIRECTIONS = 12, 8, 8
_ANGLES = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
_COMPASS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1).astype(np.float32)
_MIRRORED = (_DIRECTIONS // 2 - np.arange(_DIRECTIONS)) % _DIRECTIONS
# From log RGB to log brightness and two colour differences, scaled to vary about as much as the edges do.
_TONES = np.array([[0.3, 0.6, 0.1], [3, -3, 0], [0, -3, 3]], np.float32)
_COLOUR_SHARE = 0.6
# Which entries of a description lie in the upper half of the face.
_UPPER = np.concatenate(
    [np.tile(np.arange(n * n // 2) < n * n // 4, maps) for n, maps in ((_EDGE_CELLS, _DIRECTIONS), (_COLOUR_CELLS, 3))]
)


class Unwrapped(NamedTuple):
    rgb: Floats
    """(SIDE, SIDE, 3), 0 to 255, laid out as a face's texture is."""
    seen: Floats
    """(SIDE, SIDE): 1 where the face's inner part is turned to the camera, falling to 0."""


def signature(face: Unwrapped, upper_only: bool = False) -> Floats:
    """A unit vector. What is not seen counts as average."""
    mean, projection = _weights()
    description = describe(face)
    counts = (description != 0) & (_UPPER if upper_only else True)
    return unit((description - mean) * counts @ projection)


def size() -> int:
    """The numbers in a signature."""
    return int(_weights()[1].shape[1])


def likeness(first: Floats, second: Floats) -> float:
    """The cosine between two signatures, or sums of them: 1 for the same picture, and about 0 for strangers."""
    return float(unit(first) @ unit(second))


def likeness_of_halves(first: Unwrapped, second: Unwrapped) -> float:
    """The likeness of the left, right or upper half, whichever is highest: a hand leaves one of them clear."""
    scores = [likeness(signature(first, upper_only=True), signature(second, upper_only=True))]
    for side in (np.arange(SIDE) < SIDE // 2, np.arange(SIDE) >= SIDE // 2):
        seen = 2 * np.minimum(first.seen, second.seen) * side  # Twice, as it stands for its mirror image too.
        scores.append(likeness(signature(first._replace(seen=seen)), signature(second._replace(seen=seen))))
    return max(scores)


def unit(vectors: Floats) -> Floats:
    return cast("Floats", vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-9)))


def unwrap(frame: Frame, landmarks: Floats) -> Unwrapped:
    """The face with these (468, 3) landmarks."""
    shape = atlas().shape(landmarks)
    lattice, width = lattice_of(shape), pose_of(shape)[2]
    cutout = Cutout(frame, lattice.reshape(-1, 2).T, width / SIDE)
    places = cv2.resize(cv2.transform(lattice, cutout.from_frame), (SIDE, SIDE))
    picture = cv2.GaussianBlur(cutout.read(frame), (3, 3), 0)
    stored = cv2.remap(picture, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    seen = cv2.resize(atlas().visibility(lattice, width, frame.size)[0], (SIDE, SIDE)) * _inner_face()
    return Unwrapped(np.maximum(cv2.transform(stored, colour_matrix(frame)), 0), cast("Floats", seen))


def describe(face: Unwrapped) -> Floats:
    """Edge strength by direction, and colour against the face's mean, in cells over half of the symmetric face."""
    tones = cv2.transform(np.log(face.rgb + np.float32(4)), _TONES)
    brightness = cv2.GaussianBlur(tones[..., 0], (5, 5), 0.6)
    slopes = np.stack([cv2.Sobel(brightness, -1, 1, 0), cv2.Sobel(brightness, -1, 0, 1)])
    steepness = cv2.magnitude(slopes[0], slopes[1])
    # Each slope counts for the two or three directions nearest its own, against the slopes around it.
    edges = np.maximum((_COMPASS @ slopes.reshape(2, -1)).reshape(-1, SIDE, SIDE) - 0.6 * steepness, 0)
    edges /= cv2.blur(steepness, (7, 7)) + np.float32(0.3 * steepness.mean() + 1e-5)
    colours = tones.transpose(2, 0, 1)
    colours = colours - (colours * face.seen).sum(axis=(1, 2), keepdims=True) / (face.seen.sum() + 1)
    edges, colours = (
        _pool(edges, face.seen, _EDGE_CELLS, _MIRRORED),
        _pool(colours, face.seen, _COLOUR_CELLS, [0, 1, 2]),
    )
    return np.concatenate([np.sqrt(edges), _COLOUR_SHARE * colours], dtype=np.float32)


def _pool(maps: Floats, seen: Floats, cells: int, mirrored: np.ndarray | list[int]) -> Floats:
    """Means of `maps` (n, SIDE, SIDE) over each cell and its mirror image, in which map i is map `mirrored[i]`."""
    spread = _spread(cells)
    sums, weights = spread @ (maps * seen) @ spread.T, spread @ seen @ spread.T
    means = (sums + sums[mirrored, :, ::-1]) / (weights + weights[:, ::-1] + 2)
    return cast("Floats", means[..., : cells // 2].ravel())


@cache
def _spread(cells: int) -> Floats:
    """(cells, SIDE): overlapping triangles, so that a small shift makes a small change."""
    distance = np.abs((np.arange(SIDE) + 0.5) * cells / SIDE - 0.5 - np.arange(cells)[:, None])
    return np.asarray(np.maximum(1 - distance, 0), np.float32)


@cache
def _inner_face() -> Floats:
    """The rim is left out, since the background shows in it."""
    return cast("Floats", cv2.erode(cv2.resize(atlas().face_area, (SIDE, SIDE)), np.ones((5, 5)), borderValue=0))


@cache
def _weights() -> tuple[Floats, Floats]:
    with np.load(WEIGHTS) as stored:
        return stored["mean"], stored["projection"].astype(np.float32)
