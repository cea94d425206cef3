"""The small picture on which an edit is worked out, and the way from there back to the frame's own planes.

A thumbnail is float RGB, 0 to 255, (rows, columns, 3), turned as the frame is stored.
"""

import hashlib
from dataclasses import replace
from functools import lru_cache
from typing import cast

import cv2
import numpy as np

from rppg_engine.nodes.relight.pyramid import enlarged, halved, sampled_at
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Placement, colour_matrix, to_stored

MAX_PIXELS = 40_000
_DITHER_SIDE = 16
# Enlarging spreads an eighth of each pixel into either neighbour. This takes that back, so small patches get their due.
_UNSPREAD = np.array([-1 / 7, 9 / 7, -1 / 7], np.float32)


def shrinkage(frame: Frame) -> int:
    """Frame pixels to a thumbnail pixel, each way: a power of two, so that chroma planes divide as well."""
    step = 2
    while frame.width * frame.height > MAX_PIXELS * step**2:
        step *= 2
    return step


def to_thumbnail(frame: Frame) -> Placement:
    """The (2, 3) affine map from upright frame positions to thumbnail positions."""
    step = shrinkage(frame)
    placement = to_stored(frame) / step
    placement[:, 2] += 0.5 / step - 0.5
    return placement


def seeded_by(picture: Floats) -> np.random.Generator:
    """Randomness that is the same in every run on a file, yet that nobody without the original can work out."""
    return np.random.default_rng(list(hashlib.sha256(picture.tobytes()).digest()))


class Canvas:
    """A frame's planes as floats, padded to whole thumbnail pixels. A pulse is smaller than one 8-bit step."""

    def __init__(self, frame: Frame) -> None:
        self._frame, step = frame, shrinkage(frame)
        self._size = columns, rows = -(-frame.width // step), -(-frame.height // step)
        chroma = (step // 2 if frame.layout == "yuv420p" else step, step if frame.layout == "yuv444p" else step // 2)
        self._planes: list[Floats] = []
        for plane, (down, across) in zip(frame.pixels(), [(step, step), chroma, chroma], strict=False):
            below, beside = rows * down - plane.shape[0], columns * across - plane.shape[1]
            whole = cv2.copyMakeBorder(plane, 0, below, 0, beside, cv2.BORDER_REPLICATE) if below or beside else plane
            self._planes.append(whole.astype(np.float32))

    def thumbnail(self) -> Floats:
        """The mean of each block."""
        means = [_shrunk(plane, self._size) for plane in self._planes]
        return cast("Floats", cv2.transform(cv2.merge(means), colour_matrix(self._frame)))

    def grey(self) -> Floats:
        """Luma at twice the thumbnail's size. It is smoothed as it shrinks, since aliasing would falsify motion."""
        luma, (columns, rows) = self._planes[0], self._size
        if luma.ndim == 3:
            luma = cast("Floats", cv2.cvtColor(luma, cv2.COLOR_RGB2GRAY))
        return luma if len(luma) == 2 * rows else halved(_shrunk(luma, (4 * columns, 4 * rows)))

    def warp(self, offsets: Floats) -> None:
        """Let each place show what lay `offsets` away: a coarse field (..., ..., 2) in thumbnail pixels, x then y."""
        fields: dict[tuple[int, ...], Floats] = {}
        for index, plane in enumerate(self._planes):
            if plane.shape not in fields:
                fields[plane.shape] = enlarged(offsets * np.divide(plane.shape[1::-1], self._size, dtype="f4"), plane)
            self._planes[index] = sampled_at(plane, fields[plane.shape])

    def add(self, change: Floats) -> None:
        """Add a thumbnail of RGB differences."""
        stored = cv2.transform(change, np.linalg.inv(colour_matrix(self._frame)[:, :3]))
        stored = cv2.sepFilter2D(stored, -1, _UNSPREAD, _UNSPREAD, borderType=cv2.BORDER_REPLICATE)
        for plane, part in zip(self._planes, [stored] if len(self._planes) == 1 else cv2.split(stored), strict=True):
            plane += enlarged(cast("Floats", part), plane)

    def frame(self) -> Frame:
        """Back to 8 bits, dithered so that every small block keeps its mean. What was not changed is as it was."""
        planes = []
        for plane, pixels in zip(self._planes, self._frame.pixels(), strict=True):
            rows, columns = pixels.shape[:2]
            rounded = cv2.add(plane[:rows, :columns], _dither(pixels.shape), dtype=cv2.CV_8U)
            planes.append(np.asarray(rounded, np.uint8).reshape(rows, -1))
        return replace(self._frame, planes=tuple(planes))


def _shrunk(plane: Floats, size: tuple[int, int]) -> Floats:
    # OpenCV averages by two with vector instructions, and by any other factor without.
    while plane.shape[1] > size[0] and len(plane) > size[1]:
        plane = cast("Floats", cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return plane if plane.shape[1::-1] == size else cast("Floats", cv2.resize(plane, size))


@lru_cache(maxsize=4)
def _dither(shape: tuple[int, ...]) -> Floats:
    """The ordered dither of Bayer (1973), within half a step of 0. It stands still, which costs an encoder least."""
    ranks = np.zeros((1, 1))
    while len(ranks) < _DITHER_SIDE:
        ranks = np.block([[4 * ranks, 4 * ranks + 2], [4 * ranks + 3, 4 * ranks + 1]])
    rows, columns = np.indices(shape, sparse=True)[:2]
    offsets = (ranks[rows % _DITHER_SIDE, columns % _DITHER_SIDE] + 0.5) / _DITHER_SIDE**2 - 0.5
    return np.ascontiguousarray(np.broadcast_to(offsets, shape), np.float32)
