"""The small picture on which an edit is worked out, and the way from there back to the frame's own planes.

A thumbnail is float RGB, 0 to 255, (rows, columns, 3), turned as the frame is stored.
"""

import hashlib
from dataclasses import replace
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Floats, Placement, colour_matrix, to_stored

MAX_PIXELS = 40_000
_DITHER_SIDE = 16


def shrinkage(frame: Frame) -> int:
    """Frame pixels to a thumbnail pixel, each way: a power of two, so that chroma planes divide as well."""
    step = 2
    while frame.width * frame.height > MAX_PIXELS * step**2:
        step *= 2
    return step


def thumbnail(frame: Frame) -> Floats:
    """Block means of the frame. They are not rounded, because a pulse is smaller than one 8-bit step."""
    step = shrinkage(frame)
    columns, rows = -(-frame.width // step), -(-frame.height // step)
    means = []
    for plane, (down, across) in zip(frame.pixels(), _block_sizes(frame), strict=True):
        below, beside = rows * down - plane.shape[0], columns * across - plane.shape[1]
        whole = cv2.copyMakeBorder(plane, 0, below, 0, beside, cv2.BORDER_REPLICATE) if below or beside else plane
        means.append(cv2.resize(whole.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA))
    return cast("Floats", cv2.transform(cv2.merge(means), colour_matrix(frame)))


def to_thumbnail(frame: Frame) -> Placement:
    """The (2, 3) affine map from upright frame positions to thumbnail positions."""
    step = shrinkage(frame)
    placement = to_stored(frame) / step
    placement[:, 2] += 0.5 / step - 0.5
    return placement


def seeded_by(picture: Floats) -> np.random.Generator:
    """Randomness that is the same in every run on a file, yet that nobody without the original can work out."""
    return np.random.default_rng(list(hashlib.sha256(picture.tobytes()).digest()))


def edited(frame: Frame, change: Floats, random: np.random.Generator) -> Frame:
    """A copy of the frame with `change`, a thumbnail of RGB differences, added. Where that is 0, so is the edit."""
    left, top, width, height = cv2.boundingRect(cv2.transform(np.abs(change), np.ones((1, 3))).astype(bool).view("u1"))
    if not width:
        return frame
    left, top, right, bottom = max(left - 1, 0), max(top - 1, 0), left + width + 1, top + height + 1
    stored = cv2.transform(change[top:bottom, left:right], np.linalg.inv(colour_matrix(frame)[:, :3]))
    result = replace(frame, planes=tuple(plane.copy() for plane in frame.planes))
    parts = [stored] if frame.layout == "rgb24" else cv2.split(stored)
    for plane, part, (down, across) in zip(result.pixels(), parts, _block_sizes(frame), strict=True):
        area = plane[top * down : bottom * down, left * across : right * across]
        enlarged = cv2.resize(part, None, fx=across, fy=down)[: area.shape[0], : area.shape[1]]
        area[:] = cv2.add(area, dithered(cast("Floats", enlarged), random), dtype=cv2.CV_8U)
    return result


def dithered(change: Floats, random: np.random.Generator) -> NDArray[np.int16]:
    """Whole numbers that average to `change` (rows, columns, ...) in every small block. Zeros stay zeros."""
    rows, columns = change.shape[:2]
    thresholds = np.roll(_THRESHOLDS, random.integers(_DITHER_SIDE, size=2), axis=(0, 1))
    tiled = np.tile(thresholds, (rows // _DITHER_SIDE + 1, columns // _DITHER_SIDE + 1))[:rows, :columns]
    return cast("NDArray[np.int16]", np.floor(change + (tiled[..., None] if change.ndim == 3 else tiled)).astype("i2"))


def _block_sizes(frame: Frame) -> list[tuple[int, int]]:
    """Rows and columns of each plane that fall on one thumbnail pixel."""
    step = shrinkage(frame)
    chroma = (step // 2 if frame.layout == "yuv420p" else step, step if frame.layout == "yuv444p" else step // 2)
    return [(step, step), chroma, chroma][: len(frame.planes)]


def _bayer(side: int) -> Floats:
    """The ordered-dither thresholds of Bayer (1973), in 0 to 1."""
    ranks = np.zeros((1, 1))
    while len(ranks) < side:
        ranks = np.block([[4 * ranks, 4 * ranks + 2], [4 * ranks + 3, 4 * ranks + 1]])
    return ((ranks + 0.5) / side**2).astype(np.float32)


_THRESHOLDS = _bayer(_DITHER_SIDE)
