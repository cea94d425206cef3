"""The map between a face's landmarks and its texture, and what else follows linearly from the landmarks."""

import math
from functools import cache

import cv2
import numpy as np

from rppg_engine.nodes.face.mesh import NOT_SKIN, OUTLINE
from rppg_engine.nodes.face.models import Model, Network
from rppg_engine.nodes.face.payloads import TEXELS
from rppg_engine.nodes.face.smoothing import ramp
from rppg_engine.nodes.video.sampling import Floats

CELLS = 16
# A shape is a (3, n) array of points that move together: the landmarks, the lattice, then the head's centre and
# the tips of its right, down and back axes, each one face width long.
LANDMARKS, LATTICE, AXES = np.s_[:468], np.s_[468:-4], np.s_[-4:]
_REACH = 0.09


class Atlas:
    """Built on the mesh model's answer to a blank picture, which is its idea of an average face seen from the front."""

    def __init__(self) -> None:
        network = Network(Model.MESH)
        template = network(np.zeros((network.side, network.side, 3), np.float32))[0].reshape(-1, 3).astype(float)
        low, extent = template.min(axis=0), np.ptp(template, axis=0)
        self._places = ((template - low) / extent)[:, :2]
        self._cell_area = extent[1] / extent[0] / CELLS**2
        nodes = (np.indices((CELLS, CELLS))[::-1].reshape(2, -1).T + 0.5) / CELLS
        centred = (template - template.mean(axis=0)) / extent[0]
        axes = np.vstack([np.zeros(len(template)), np.linalg.pinv(centred)]) + 1 / len(template)
        self._weights = np.vstack([_local_linear_weights(self._places, nodes), axes]).T.astype(np.float32)

        self.outline = self._draw([OUTLINE], CELLS)
        """(CELLS, CELLS): the share of each cell of the lattice that is face."""
        inner = cv2.erode(self._draw([OUTLINE], TEXELS), np.ones((3, 3)), borderValue=0)
        self.skin_area = np.asarray(inner * (1 - self._draw(list(NOT_SKIN), TEXELS)) ** 2, np.float32)
        """(TEXELS, TEXELS): the face without its rim, eyes, brows and lips."""

    def _draw(self, outlines: list[list[int]], side: int) -> Floats:
        fine = np.zeros((side * 8, side * 8), np.float32)
        cv2.fillPoly(fine, [(self._places[outline] * side * 8).astype(np.int32) for outline in outlines], 1)
        return np.asarray(cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA), np.float32)

    def shape(self, landmarks: Floats) -> Floats:
        return np.hstack([landmarks.T, landmarks.T @ self._weights])

    def foreshortening(self, lattice: Floats, width: float) -> Floats:
        """(CELLS, CELLS): each cell's area in the picture over its area from the front; negative on the far side."""
        across = cv2.Sobel(lattice, -1, 1, 0, ksize=1, borderType=cv2.BORDER_REPLICATE)
        down = cv2.Sobel(lattice, -1, 0, 1, ksize=1, borderType=cv2.BORDER_REPLICATE)
        area = across[..., 0] * down[..., 1] - across[..., 1] * down[..., 0]
        return np.asarray(area * _BORDER_GAIN * float(1 / (4 * self._cell_area * width**2)), np.float32)


_EDGE_GAIN = np.array([2, *[1] * (CELLS - 2), 2], np.float32)
_BORDER_GAIN = np.outer(_EDGE_GAIN, _EDGE_GAIN)  # A difference at the border spans one cell instead of two.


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


def inside_frame(lattice: Floats, size: tuple[int, int], width: float) -> Floats:
    """(CELLS, CELLS): 1 where a whole cell lies inside a frame of `size`, and 0 from its edge on."""
    x, y = lattice[..., 0], lattice[..., 1]
    return ramp(np.minimum(np.minimum(x, size[0] - 1 - x), np.minimum(y, size[1] - 1 - y)), 0, width / CELLS)
