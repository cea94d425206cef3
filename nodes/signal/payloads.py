"""Colour samples and the windows made of them. Patches stay a batch axis until the pulse is fused."""

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Payload
from rppg_engine.nodes.signal.arrays import Array as Array


class Place(Payload):
    """Where a face is. The skips that stand in for its values hold it too, as `about`."""

    box: tuple[float, float, float, float] | None
    """Left, top, width and height, as shares of the upright frame. None while the face is lost."""
    zone: str | None = None


class Sample(Payload):
    """One frame of one region, reduced to a few numbers."""

    rgb: NDArray[np.float32]
    """(patches, 3): mean colour, 0 to 255. Finite, also where `weight` is 0."""
    weight: NDArray[np.float32]
    """(patches,): the share of each patch that is visible skin, 0 to 1."""
    motion: NDArray[np.float32]
    """(6,): head x and y in face widths, log of the face width, then yaw, pitch and roll in radians."""
    background: NDArray[np.float32]
    """(3,): mean colour away from the skin, a reference for the light. Zeros where there is none."""
    shoulders: tuple[float, ...] = (0.0, 0.0, 0.0)
    """The rise of the left shoulder, the chest and the right shoulder, in face widths. Constant where out of view."""
    nearby: NDArray[np.float32] | None = None
    """(4, 3): the colour of what is least like skin in the eyes, the brows, beside the forehead and beside the chin.
    A lamp that lights only the head shows there, and a pulse hardly does."""
    coding: int = 0
    """That of the frame: see `Frame.coding`."""
    place: Place | None = None
    picture: NDArray[np.uint8] | None = None
    """(height, width, 3) RGB, from `face_crop`."""


class Window(Payload):
    """The last seconds of samples on an even time grid, time on the last axis."""

    rgb: Array
    """(patches, 3, samples)"""
    weight: Array
    """(patches, samples)"""
    motion: Array
    """(6, samples)"""
    background: Array
    """(3, samples)"""
    rate_hz: float
    """Samples per second on the grid."""
    capture_hz: float
    """Frames per second that really arrived, which limits the rates that the window can carry."""
    shoulders: Array | None = None
    """(3, samples)"""
    nearby: Array | None = None
    """(4, 3, samples). Zeros where it is not known."""
    coding: Array | None = None
    """(2, samples): 1 at a keyframe, and 1 at a bidirectional frame."""
    place: Place | None = None
    """That of the last sample."""
    signature: NDArray[np.float32] | None = None
    """The face's, where the graph asks for it."""
    pictures: NDArray[np.float32] | None = None
    """(samples, height, width, 3), where the samples have pictures. Unlike the traces, time comes first."""
