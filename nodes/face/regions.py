"""Where the patches lie on a face's texture. Patches run row by row from the top left, as seen in the picture."""

import math
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Region: TypeAlias = Literal["grid", "forehead", "cheeks"]
Bands: TypeAlias = tuple[tuple[float, float], ...]
MAX_GRID = 16

# Rows and columns, as shares of the texture's side. Each row and column together make one patch.
_NAMED: dict[Region, tuple[Bands, Bands]] = {
    "forehead": (((0.0, 0.17),), ((0.22, 0.78),)),
    "cheeks": (((0.42, 0.64),), ((0.10, 0.34), (0.66, 0.90))),
}


def even_bands(count: int) -> Bands:
    return tuple((index / count, (index + 1) / count) for index in range(count))


def bands(region: Region, grid: int) -> tuple[Bands, Bands]:
    """The rows and the columns of a region's patches."""
    return _NAMED.get(region) or (even_bands(grid), even_bands(grid))


def averaging_matrix(bands: Bands, length: int) -> NDArray[np.float32]:
    """(bands, length): each row averages the cells in its band, counting a cut cell by its share."""
    start, end = np.array(bands).T[..., None] * length
    cells = np.arange(length)
    overlap = np.clip(np.minimum(end, cells + 1) - np.maximum(start, cells), 0, None)
    return np.asarray(overlap / (end - start), np.float32)


def forehead_weights(patch_count: int) -> NDArray[np.float32]:
    """(patches,): the share of each patch of a square grid that is forehead. Ones if the patches are no such grid."""
    grid = math.isqrt(patch_count)
    if grid < 3 or grid * grid != patch_count:
        return np.ones(patch_count, np.float32)
    rows, columns = (averaging_matrix(band, grid)[0] * (band[0][1] - band[0][0]) * grid for band in _NAMED["forehead"])
    return np.asarray(np.outer(rows, columns).ravel(), np.float32)
