"""Following a face from one frame to the next at a small part of the mesh model's cost."""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.face.atlas import AXES, CELLS, LATTICE
from rppg_engine.nodes.face.payloads import TEXELS
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Cutout, colour_matrix

# The cells of the lattice that are followed, by row: brows, bridge, eyes, cheeks, nose, mouth and chin.
_FOLLOWED = {2: (2, 5, 10, 13), 4: (7,), 5: (2, 5, 10, 13), 8: (2, 5, 10, 13), 9: (8,), 11: (3, 6, 9, 12), 13: (5, 10)}
ANCHORS = np.array([row * CELLS + column for row, columns in _FOLLOWED.items() for column in columns])
_ANCHOR_POINTS = ANCHORS + LATTICE.start
MARGIN = 0.08
"""How far a face may move, in face widths, before it needs a new view."""
_TOLERANCE_PIXELS = 0.1
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.03)
_WINDOW = (8, 8)
_STIFFNESS = np.diag([0.003, 0.003, 0.003, 1e-6]).astype(np.float32)


class View:
    """The surroundings of one face, reduced until a texel of the face is one to two pixels."""

    def __init__(self, frame: Frame, lattice: Floats, width: float) -> None:
        points = lattice.reshape(-1, 2)
        corners = np.column_stack([points.min(axis=0) - MARGIN * width, points.max(axis=0) + MARGIN * width])
        self._cutout = Cutout(frame, corners, width / TEXELS)
        self._from_frame = self._cutout.from_frame.astype(np.float32)
        self._to_frame = self._from_frame[:, :2].T * self._cutout.step**2
        colours = colour_matrix(frame)
        self._colours, self._black = colours[:, :3].copy(), colours[:, 3:].repeat(TEXELS**2, axis=1)
        self._brightness_channel = 1 if frame.layout == "rgb24" else 0
        self.read(frame)
        self._detail = self._find_detail()

    def read(self, frame: Frame) -> None:
        self._picture = self._cutout.read(frame)

    def _find_detail(self) -> NDArray[np.uint8]:
        """Brightness over that of its surroundings, which does not change with flicker, exposure or shading."""
        brightness = self._picture[..., self._brightness_channel] + np.float32(4)
        ratio = cv2.addWeighted(brightness / cv2.blur(brightness, (7, 7)), 200, brightness, 0, -72, dtype=cv2.CV_8U)
        return cast("NDArray[np.uint8]", ratio)

    def displacement(self, shape: Floats, width: float, trust: Floats, far: bool) -> Floats:
        """How far each point of `shape` has moved since the last call, as (3, n).

        Lucas-Kanade flow at the anchors, each weighted by `trust`, is fitted with a motion that is affine in x, y and
        depth, so a turning head's nose moves further than its ears. `far` doubles the reach, at some cost in precision.
        """
        before, self._detail = self._detail, self._find_detail()
        relative = np.ones((4, shape.shape[1]), np.float32)
        np.subtract(shape, shape[:, AXES.start, None], out=relative[:3])
        relative[:3] *= 1 / width
        start = shape[:2].take(_ANCHOR_POINTS, axis=1).T @ self._from_frame[:, :2].T + self._from_frame[:, 2]
        end, found, _ = cv2.calcOpticalFlowPyrLK(
            before, self._detail, start, start.copy(), winSize=_WINDOW, maxLevel=1 + far, criteria=_CRITERIA
        )
        flow, design = end - start, relative.take(_ANCHOR_POINTS, axis=1)
        # Blinks, lips and passing things disagree with the median.
        miss = flow - np.sort(flow, axis=0)[len(flow) // 2]
        miss = np.hypot(miss[:, 0], miss[:, 1])
        weighted = design * (
            trust * found[:, 0] / (1 + np.square(miss / (_TOLERANCE_PIXELS + 2 * np.sort(miss)[len(miss) // 2]))) ** 2
        )
        fit = cv2.solve(weighted @ design.T + _STIFFNESS, weighted @ flow)[1]
        motion = np.zeros((3, 4), np.float32)
        motion[:2] = self._to_frame @ fit.T
        motion[2, :2] = -motion[:2, 2]  # A turn that moves near points sideways moves side points in depth.
        return motion @ relative

    def places(self, lattice: Floats) -> Floats:
        """Where each texel lies in the view."""
        return cast("Floats", cv2.resize(cv2.transform(lattice, self._from_frame), (TEXELS, TEXELS)))

    def texture(self, places: Floats) -> Floats:
        """(3, TEXELS, TEXELS) RGB, never negative. The blur lets every pixel count when texels lie two apart."""
        picture = cv2.GaussianBlur(self._picture, (3, 3), 0)
        # OpenCV deals rows out to its threads, which costs more than this work does, so it gets one row.
        stored = cv2.remap(picture, places.reshape(1, -1, 2), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        rgb: Floats = self._colours @ stored.reshape(-1, 3).T
        rgb += self._black
        return np.maximum(rgb, 0, out=rgb).reshape(3, TEXELS, TEXELS)
