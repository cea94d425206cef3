"""Small steps on an image pyramid of float pictures, (rows, columns) or (rows, columns, channels)."""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.signal.arrays import Floats


def weighted(values: Floats, weight: Floats) -> Floats:
    """(rows, columns, channels) times (rows, columns)."""
    return cast("Floats", cv2.multiply(values, cv2.merge([weight] * values.shape[2])))


def summed(values: Floats) -> Floats:
    """(rows, columns, channels) added up over the channels."""
    return cast("Floats", cv2.transform(values, np.ones((1, values.shape[2]))))


def halved(picture: Floats, times: int = 1) -> Floats:
    for _ in range(times):
        picture = cast("Floats", cv2.pyrDown(picture))
    return picture


def enlarged(cells: Floats, like: NDArray[np.generic]) -> Floats:
    """Interpolated to the size of `like`."""
    return cast("Floats", cv2.resize(cells, like.shape[1::-1]))


def filled_ratio(amount: Floats, total: Floats, doubt: float, levels: int = 5) -> Floats:
    """`amount / total`, taken from ever wider surroundings where `total` is below `doubt` (Gortler et al. 1996)."""
    if not levels:
        return cast("Floats", amount / (total + np.float32(doubt / 100)))
    around = enlarged(filled_ratio(halved(amount), halved(total), doubt, levels - 1), total)
    return cast("Floats", (amount + np.float32(doubt) * around) / (total + np.float32(doubt)))


def sampled_at(picture: Floats, offsets: Floats) -> Floats:
    """Each pixel takes the value found `offsets` (rows, columns, 2; x then y) away from it."""
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return cast("Floats", cv2.remap(picture, offsets, None, flags, borderMode=cv2.BORDER_REPLICATE))


def slope_along(picture: Floats, offsets: Floats) -> Floats:
    """What `sampled_at` would add to a colour picture, to first order: for offsets far below a pixel, without blur."""
    x, y = (
        weighted(cv2.Sobel(picture, -1, 1 - axis, axis, ksize=1, scale=0.5), cv2.extractChannel(offsets, axis))  # type: ignore[arg-type]
        for axis in (0, 1)
    )
    return x + y
