"""Following a face from one frame to the next at a small part of the mesh model's cost."""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.face.atlas import AXES, CELLS, LATTICE
from rppg_engine.nodes.face.payloads import TEXELS
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Cutout, Floats, colour_matrix

# The cells of the lattice that are followed: brows, eyes, cheeks, nose, mouth and chin.
_ROWS, _COLUMNS = np.array(
    [(row, column) for row in (2, 5, 8) for column in (2, 5, 10, 13)]
    + [(row, column) for row in (11,) for column in (3, 6, 9, 12)]
    + [(4, 7), (9, 8), (13, 5), (13, 10)]
).T
ANCHORS = _ROWS * CELLS + _COLUMNS
_ANCHOR_POINTS = ANCHORS + LATTICE.start
_MARGIN = 0.2
_WINDOW = (8, 8)
_STIFFNESS = np.diag([0.003, 0.003, 0.003, 1e-6]).astype(np.float32)


class View:
    """The surroundings of one face, reduced until the face is one to two pixels a texel."""

    def __init__(self, frame: Frame, shape: Floats, width: float) -> None:
        points = shape[:2, LATTICE]
        corners = np.column_stack([points.min(axis=1) - _MARGIN * width, points.max(axis=1) + _MARGIN * width])
        self._cutout = Cutout(frame, corners, width / TEXELS)
        self._from_frame = self._cutout.from_frame.astype(np.float32)
        self._to_frame = np.linalg.inv(self._from_frame[:, :2])
        self._colours = colour_matrix(frame)
        self._brightness_channel = 1 if frame.layout == "rgb24" else 0
        self._picture, self._detail = self._read(frame)
        self._previous_detail = self._detail

    def _read(self, frame: Frame) -> tuple[Floats, NDArray[np.uint8]]:
        picture = cv2.GaussianBlur(self._cutout.read(frame), (3, 3), 0)
        # Brightness over that of its surroundings does not change with flicker, exposure or shading.
        brightness = cv2.extractChannel(picture, self._brightness_channel) + np.float32(4)
        ratio = cv2.divide(brightness, cv2.blur(brightness, (9, 9)))
        return cast("Floats", picture), cast("NDArray[np.uint8]", cv2.convertScaleAbs(ratio, alpha=200, beta=-72))

    def advance(self, frame: Frame) -> None:
        self._previous_detail = self._detail
        self._picture, self._detail = self._read(frame)

    def displacement(self, shape: Floats, width: float, trust: Floats) -> Floats:
        """How far each point of `shape` has moved since the previous frame, as (3, n).

        Lucas-Kanade flow at the anchors, each weighted by `trust`, is fitted with a motion that is affine in x, y and
        depth, so a turning head's nose moves further than its ears.
        """
        relative = np.empty((4, shape.shape[1]), np.float32)
        np.multiply(shape - shape[:, AXES][:, :1], 1 / width, out=relative[:3])
        relative[3] = 1
        start = shape[:2].take(_ANCHOR_POINTS, axis=1).T @ self._from_frame[:, :2].T + self._from_frame[:, 2]
        end, found, _ = cv2.calcOpticalFlowPyrLK(
            self._previous_detail, self._detail, start, start.copy(), winSize=_WINDOW, maxLevel=2, criteria=(3, 6, 0.03)
        )
        flow, design = end - start, relative.take(_ANCHOR_POINTS, axis=1)
        weight = prior = trust * found[:, 0]
        # Blinks, lips and passing things disagree with the median, and then with the first fit.
        expected = np.sort(flow, axis=0)[len(flow) // 2]
        for tolerance in (1.0, 0.1):
            miss = np.square(flow - expected)
            weight = prior / (1 + (miss[:, 0] + miss[:, 1]) * (1 / tolerance)) ** 2
            weighted = design * weight
            fit = cv2.solve(weighted @ design.T + _STIFFNESS, weighted @ flow)[1]
            expected = design.T @ fit
        motion = np.zeros((3, 4), np.float32)
        motion[:2] = self._to_frame @ fit.T
        motion[2, :2] = -motion[:2, 2]  # A turn that moves near points sideways moves side points in depth.
        return motion @ relative

    def texture(self, lattice: Floats) -> Floats:
        """(3, TEXELS, TEXELS) RGB."""
        places = cv2.resize(cv2.transform(lattice, self._from_frame), (TEXELS, TEXELS))
        stored = cv2.remap(self._picture, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        rgb: Floats = self._colours[:, :3] @ stored.reshape(-1, 3).T
        rgb += self._colours[:, 3:]
        return rgb.reshape(3, TEXELS, TEXELS)
