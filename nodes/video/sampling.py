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

from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.frame import Frame

Placement: TypeAlias = NDArray[np.float64]

# The red and blue shares of luma, from ITU-R BT.601, BT.709 and BT.2020.
_LUMA_SHARES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}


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


class Cutout:
    """A fixed part of the frame, read at 1, 1/2, 1/4, ... of its size by averaging whole blocks of pixels.

    It covers `points` (2, n) as far as the frame does, and serves every frame of the same format.
    """

    def __init__(self, frame: Frame, points: NDArray[Any], pixel_size: float) -> None:
        """Its pixels are as large as they can be without exceeding `pixel_size` pixels of the frame."""
        smallest_side = min(frame.width, frame.height)
        self.step = 1 << int(math.log2(max(1, min(pixel_size, smallest_side))))
        block = min(max(self.step, 2), smallest_side)
        stored = to_stored(frame)
        points = stored[:, :2] @ points + stored[:, 2:]
        last = np.array([frame.width, frame.height]) // block
        low = np.clip(points.min(axis=1) // block - 1, 0, last - 1).astype(int)
        high = np.clip(points.max(axis=1) // block + 2, low + 1, last).astype(int)
        self._box = (*(low * block).tolist(), *(high * block).tolist())
        self._size = ((high - low) * block // self.step).tolist()
        stored[:, 2] -= low * block + (self.step - 1) / 2
        self.from_frame: Placement = stored / self.step
        """The (2, 3) affine map from upright positions to the cutout's own."""

    def read(self, frame: Frame, dtype: type[np.uint8 | np.float32] = np.float32) -> NDArray[Any]:
        """(rows, columns, 3) in the stored channels. Floats keep the fractions of a level that carry a pulse."""
        left, top, right, bottom = self._box
        first, *chroma = frame.pixels()
        first = self._shrink(first[top:bottom, left:right], dtype)
        if not chroma:
            return first
        rows, columns = _chroma_steps(frame)
        part = np.s_[top // rows : -(-bottom // rows), left // columns : -(-right // columns)]
        return cv2.merge([first, self._shrink(chroma[0][part], dtype), self._shrink(chroma[1][part], dtype)])

    def _shrink(self, plane: NDArray[Any], dtype: type[np.uint8 | np.float32]) -> NDArray[Any]:
        columns, rows = self._size
        # Rounding before the last halving saves most of the time, and only where a pixel has many to average.
        while plane.shape[1] >= 4 * columns:
            plane = _halve(plane)
        plane = plane.astype(dtype, copy=False)
        if plane.shape[1] == 2 * columns:
            plane = _halve(plane)
        return plane if plane.shape[:2] == (rows, columns) else cv2.resize(plane, self._size)


def crop(frame: Frame, placement: Placement, size: tuple[int, int]) -> Floats:
    """An RGB picture (height, width, 3), about 0 to 255, of `size` (width, height). Black outside the frame."""
    corners = placement @ [[0, size[0], 0, size[0]], [0, 0, size[1], size[1]], [1, 1, 1, 1]]
    cutout = Cutout(frame, corners, 1.25 * math.hypot(*placement[:, 0]))
    matrix = colour_matrix(frame)
    black = np.linalg.solve(matrix[:, :3], -matrix[:, 3]).tolist()
    stored = cv2.warpAffine(
        cutout.read(frame, np.uint8),
        cutout.from_frame @ np.vstack([placement, [0, 0, 1]]),
        size,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=black,
    )
    return cast("Floats", cv2.transform(stored.astype(np.float32), matrix))


class Scatter:
    """Single pixels on an even grid of about `columns` by `rows` of the stored frame. Few rows are quick to read."""

    def __init__(self, frame: Frame, columns: int, rows: int) -> None:
        # Even steps fall on the same places in subsampled chroma.
        across, down = 2 * max(1, frame.width // (2 * columns)), 2 * max(1, frame.height // (2 * rows))
        top = min(down // 4 * 2, frame.height - 1)
        chroma_rows, chroma_columns = _chroma_steps(frame)
        self._full = np.s_[top::down, ::across]
        self._chroma = np.s_[top // chroma_rows :: down // chroma_rows, :: across // chroma_columns]
        y, x = np.mgrid[top : frame.height : down, : frame.width : across]
        self._shape = (3, *x.shape)
        stored = to_stored(frame)
        self.places: Floats = (stored[:, :2].T @ ([x.ravel(), y.ravel()] - stored[:, 2:])).astype(np.float32)
        """(2, n) upright positions."""

    def read(self, frame: Frame) -> Floats:
        """(3, n) in the frame's stored channels."""
        samples = np.empty(self._shape, np.float32)
        first, *chroma = frame.pixels()
        if chroma:
            samples[0], samples[1], samples[2] = first[self._full], chroma[0][self._chroma], chroma[1][self._chroma]
        else:
            samples[:] = first[self._full].transpose(2, 0, 1)
        return samples.reshape(3, -1)


def _halve(plane: NDArray[Any]) -> NDArray[Any]:
    # OpenCV averages by two with vector instructions, and by any other factor without.
    return cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _chroma_steps(frame: Frame) -> tuple[int, int]:
    return (2 if frame.layout == "yuv420p" else 1, 2 if frame.layout in ("yuv420p", "yuv422p") else 1)


def to_stored(frame: Frame) -> Placement:
    """The (2, 3) map from upright positions to those in the stored picture."""
    right, bottom = frame.width - 1, frame.height - 1
    turns = (
        [[1, 0, 0], [0, 1, 0]],
        [[0, -1, right], [1, 0, 0]],
        [[-1, 0, right], [0, -1, bottom]],
        [[0, 1, 0], [-1, 0, bottom]],
    )
    return np.array(turns[frame.quarter_turns % 4], float)
