"""The map between a face's landmarks and its texture, and what else follows linearly from the landmarks."""

import math
from functools import cache

import cv2
import numpy as np

from rppg_engine.nodes.face.mesh import NOT_SKIN, OUTLINE
from rppg_engine.nodes.face.models import Model, Network
from rppg_engine.nodes.face.payloads import TEXELS
from rppg_engine.nodes.face.smoothing import ramp
from rppg_engine.nodes.signal.arrays import Floats

CELLS = 16
# A shape is a (3, n) array of points that move together: the landmarks, the lattice, then the head's centre and
# the tips of its right, down and back axes, each one face width long.
LANDMARKS, LATTICE, AXES = np.s_[:468], np.s_[468:-4], np.s_[-4:]
_REACH = 0.09
_SLOPE = np.array(np.gradient(np.eye(CELLS), axis=0), np.float32)
_FACING = (0.3, 0.7)


class Atlas:
    """Built on the mesh model's answer to a blank picture, which is its idea of an average face seen from the front."""

    def __init__(self) -> None:
        network = Network(Model.MESH)
        template = network(np.zeros((network.side, network.side, 3), np.float32))[0].reshape(-1, 3).astype(float)
        low, extent = template.min(axis=0), np.ptp(template, axis=0)
        self.places = ((template - low) / extent)[:, :2]
        """(468, 2): where each landmark lies in a texture, as shares of its side."""
        self._cell_area = float(extent[1] / extent[0]) / CELLS**2
        nodes = (np.indices((CELLS, CELLS))[::-1].reshape(2, -1).T + 0.5) / CELLS
        centred = (template - template.mean(axis=0)) / extent[0]
        axes = np.vstack([np.zeros(len(template)), np.linalg.pinv(centred)]) + 1 / len(template)
        self._weights = np.vstack([_local_linear_weights(self.places, nodes), axes]).T.astype(np.float32)

        self._cells_of_face = self.draw([OUTLINE], CELLS)
        self.face_area = self.draw([OUTLINE], TEXELS)
        """(TEXELS, TEXELS): the share of each texel that is face."""
        inner = cv2.erode(self.face_area, np.ones((3, 3)), borderValue=0)
        self.skin_area = np.asarray(inner * (1 - self.draw(list(NOT_SKIN), TEXELS)) ** 2, np.float32)
        """(TEXELS, TEXELS): the face without its rim, eyes, brows and lips."""

    def draw(self, outlines: list[list[int]], side: int) -> Floats:
        """(side, side): the share of each cell of the texture that lies inside these outlines of landmarks."""
        fine = np.zeros((side * 8, side * 8), np.float32)
        cv2.fillPoly(fine, [(self.places[outline] * side * 8).astype(np.int32) for outline in outlines], 1)
        return np.asarray(cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA), np.float32)

    def shape(self, landmarks: Floats) -> Floats:
        return np.hstack([landmarks.T, landmarks.T @ self._weights])

    def visibility(self, lattice: Floats, width: float, size: tuple[int, int]) -> tuple[Floats, float]:
        """How well each (CELLS, CELLS) cell is seen in a frame of `size`, and the share of the outline inside it."""
        x, y = lattice[..., 0], lattice[..., 1]
        # A cell's area over its area from the front falls as it turns away, and is negative on the far side.
        area = (x @ _SLOPE.T * (_SLOPE @ y) - y @ _SLOPE.T * (_SLOPE @ x)) * (1 / (self._cell_area * width**2))
        facing = ramp(area, *_FACING)
        room = np.minimum(np.minimum(x, size[0] - 1 - x), np.minimum(y, size[1] - 1 - y))
        if room.min() > width / CELLS:
            return facing, 1.0
        area = np.maximum(area, 0) * self._cells_of_face
        return facing * ramp(room, 0, width / CELLS), float(area[room > 0].sum() / (area.sum() + 1e-6))


@cache
def atlas() -> Atlas:
    return Atlas()


def _local_linear_weights(places: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """(nodes, places): moving least squares (Schaefer et al. 2006), which is smooth and keeps any affine motion."""
    offsets = places - nodes[:, None]
    closeness = np.exp(-np.square(offsets).sum(axis=-1) / (2 * _REACH**2)) + 1e-6
    design = np.concatenate([np.ones_like(offsets[..., :1]), offsets], axis=-1)
    weighted = (design * closeness[..., None]).transpose(0, 2, 1)
    return np.asarray((np.linalg.inv(weighted @ design)[:, :1] @ weighted)[:, 0])


def lattice_of(shape: Floats) -> Floats:
    """(CELLS, CELLS, 2)"""
    return np.ascontiguousarray(shape[:2, LATTICE].T).reshape(CELLS, CELLS, 2)


def pose_of(shape: Floats) -> tuple[float, float, float, float, float, float]:
    """The head's x, y and width in pixels, then its yaw, pitch and roll in radians."""
    centre, right, down, _ = shape[:, AXES].T.tolist()
    right_x, right_y, right_z = (tip - origin for tip, origin in zip(right, centre, strict=True))
    width = max(math.hypot(right_x, right_y, right_z), 1.0)
    yaw = math.atan2(right_z, math.hypot(right_x, right_y))
    pitch = math.atan2(down[2] - centre[2], math.hypot(down[0] - centre[0], down[1] - centre[1]))
    return centre[0], centre[1], width, yaw, pitch, math.atan2(right_y, right_x)
