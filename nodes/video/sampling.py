"""Reading colour out of a `Frame`, touching only the pixels asked for.

Positions are upright pixels, and the centre of the top left one is (0, 0). A placement is a (2, 3) affine matrix that
takes a pixel of some small picture to its position in the frame.
"""

import math
from functools import cache
from typing import Any, TypeAlias, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.video.frame import Frame

Floats: TypeAlias = NDArray[np.float32]
Placement: TypeAlias = NDArray[np.float64]

# The red and blue shares of luma, from ITU-R BT.601, BT.709 and BT.2020.
_LUMA_SHARES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}

cv2.setNumThreads(1)


@cache
def _yuv_to_rgb(matrix: str, full_range: bool) -> Floats:
    red, blue = _LUMA_SHARES[matrix]
    green = 1 - red - blue
    from_u, from_v = 2 * (1 - blue), 2 * (1 - red)
    linear = np.array([[1, 0, from_v], [1, -from_u * blue / green, -from_v * red / green], [1, from_u, 0]])
    if not full_range:
        linear *= 255 / np.array([219, 224, 224])
    return np.column_stack([linear, -linear @ [0 if full_range else 16, 128, 128]]).astype(np.float32)


def colour_matrix(frame: Frame) -> Floats:
    """The (3, 4) affine map from the frame's stored channels to RGB in 0 to 255."""
    return np.eye(3, 4, dtype=np.float32) if frame.layout == "rgb24" else _yuv_to_rgb(frame.matrix, frame.full_range)


def to_rgb(frame: Frame) -> NDArray[np.uint8]:
    """The whole upright picture, (height, width, 3). It may be a view of the frame, so copy it before drawing."""
    picture, *chroma = frame.pixels()
    if chroma:
        rows, columns = _chroma_steps(frame)
        full = [cv2.resize(plane, None, fx=columns, fy=rows)[: frame.height, : frame.width] for plane in chroma]
        stored = cv2.merge([picture, *full]).astype(np.float32)
        picture = to_bytes(cv2.transform(stored, colour_matrix(frame)))
    return np.ascontiguousarray(np.rot90(picture, frame.quarter_turns))


def to_bytes(picture: NDArray[Any]) -> NDArray[np.uint8]:
    """Round and clip to 8 bits."""
    return cast("NDArray[np.uint8]", cv2.convertScaleAbs(np.maximum(picture, 0)))


def square(x: float, y: float, side: float, angle: float, pixels: int) -> Placement:
    """The placement of a picture `pixels` wide on a square of the frame: centre, side, and clockwise radians."""
    cos, sin, middle = side / pixels * math.cos(angle), side / pixels * math.sin(angle), (pixels - 1) / 2
    return np.array([[cos, -sin, x - (cos - sin) * middle], [sin, cos, y - (sin + cos) * middle]])


def crop(frame: Frame, placement: Placement, size: tuple[int, int]) -> Floats:
    """An RGB picture (height, width, 3), about 0 to 255, of `size` (width, height). Black outside the frame."""
    stored = _to_stored(frame) @ np.vstack([placement, [0, 0, 1]])
    corners = stored @ [[0, size[0], 0, size[0]], [0, 0, size[1], size[1]], [1, 1, 1, 1]]
    shrink = max(1, int(math.hypot(*placement[:, 0])))
    low = np.maximum((corners.min(axis=1) - 2 * shrink) // 2 * 2, 0).astype(int)
    high = np.minimum(corners.max(axis=1) + 2 * shrink, (frame.width, frame.height)).astype(int)
    count = (high - low) // (2 * shrink) * 2
    if count.min() <= 0:
        return np.zeros((size[1], size[0], 3), np.float32)
    high = low + count * shrink
    first, *chroma = frame.pixels()
    rows, columns = _chroma_steps(frame)
    parts = [first[low[1] : high[1], low[0] : high[0]]]
    parts += [plane[low[1] // rows : high[1] // rows, low[0] // columns : high[0] // columns] for plane in chroma]
    small = cv2.merge([cv2.resize(part, count.tolist(), interpolation=cv2.INTER_AREA) for part in parts])
    rgb = cv2.transform(small.astype(np.float32), colour_matrix(frame))
    stored[:, 2] -= low + (shrink - 1) / 2
    return cast("Floats", cv2.warpAffine(rgb, stored / shrink, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP))


def _chroma_steps(frame: Frame) -> tuple[int, int]:
    return (2 if frame.layout == "yuv420p" else 1, 2 if frame.layout in ("yuv420p", "yuv422p") else 1)


def _to_stored(frame: Frame) -> Placement:
    right, bottom = frame.width - 1, frame.height - 1
    turns = (
        [[1, 0, 0], [0, 1, 0]],
        [[0, -1, right], [1, 0, 0]],
        [[-1, 0, right], [0, -1, bottom]],
        [[0, 1, 0], [-1, 0, bottom]],
    )
    return np.array(turns[frame.quarter_turns % 4], float)
