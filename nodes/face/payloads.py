"""A face as the tracker hands it on. Its texture is the face unwrapped: each texel stays on the same spot of skin."""

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Payload
from rppg_engine.nodes.signal.payloads import Place

TEXELS = 32
"""The side of a texture. It spans the face from ear to ear, and from the mesh's top edge to the chin."""


class Face(Payload):
    """One face in one frame, with all that later nodes need of the frame."""

    landmarks: NDArray[np.float32]
    """(468, 3): Face Mesh's points as x and y in upright pixels, and depth away from the camera on the same scale."""
    texture: NDArray[np.float32]
    """(4, TEXELS, TEXELS): red, green and blue, 0 to 255, then visibility, which is 1 where the surface faces the
    camera inside the frame and falls to 0 where it does not."""
    in_frame: float
    """The share of the face's outline that lies inside the frame."""
    width: float
    """In pixels, as if seen from the front."""
    motion: tuple[float, ...]
    """As in `Sample`."""
    background: tuple[float, ...]
    """As in `Sample`."""
    shoulders: tuple[float, ...] = (0.0, 0.0, 0.0)
    """As in `Sample`."""
    signature: NDArray[np.float32] | None = None
    """A unit vector that stands for the person's looks over about the last half minute. Two are one person's if their
    `signature.likeness` reaches `SAME_PERSON`."""
    coding: int = 0
    """That of the frame."""
    place: Place | None = None

    @property
    def rgb(self) -> NDArray[np.float32]:
        return self.texture[:3]

    @property
    def visible(self) -> NDArray[np.float32]:
        return self.texture[3, ...]


class Skin(Payload):
    mask: NDArray[np.float32]
    """(TEXELS, TEXELS): how much each texel of the face's texture is bare skin, 0 to 1."""
    nearby: NDArray[np.float32] | None = None
    """(4, TEXELS * TEXELS): weights that average each part of `Sample.nearby`."""
