"""Where and when to look for new faces. A search costs as much as following a face for ten frames."""

import math

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.face.detector import Square

_TILE_PIXELS = 640
_MAX_TILES_ACROSS = 4
_TILE_OVERLAP = 0.12

# Seconds between searches, with nobody in view and with somebody.
_ALONE_SECONDS, _COMPANY_SECONDS = 0.2, 0.6
# An area in which nothing has changed waits this many times as long.
_UNCHANGED_PATIENCE = 5
_CHANGE_LEVELS = 16


def search_areas(size: tuple[int, int]) -> list[Square]:
    """The whole frame, then overlapping tiles in which the detector sees faces too small for that."""
    width, height = size
    longest = max(size)
    areas = [Square((width - 1) / 2, (height - 1) / 2, longest)]
    side = max(min(_TILE_PIXELS, 0.6 * longest), longest / _MAX_TILES_ACROSS)
    if longest > 0.75 * _TILE_PIXELS:
        across, down = (_tile_centres(length, side) for length in size)
        areas += [Square(x, y, side) for y in down for x in across]
    return areas


def _tile_centres(length: int, side: float) -> list[float]:
    if length <= side:
        return [length / 2]
    count = 1 + math.ceil((length - side) / (side * (1 - _TILE_OVERLAP)))
    return [side / 2 + (length - side) * index / (count - 1) for index in range(count)]


class Search:
    """Takes the areas in turn, sooner those whose picture has changed since they were last searched."""

    def __init__(self, size: tuple[int, int], places: NDArray[np.float32]) -> None:
        """`places` (2, n) are the positions of the brightness samples that `next_areas` will be given."""
        self._areas = search_areas(size)
        x, y, side, _ = np.array(self._areas).T[..., None]
        self._covers = np.maximum(np.abs(places[0] - x), np.abs(places[1] - y)) <= side / 2
        self._seen = np.zeros(self._covers.shape, np.float32)
        self._searched = np.zeros(len(self._areas))
        self._next = -math.inf
        self._last = -math.inf

    def due(self, time: float) -> bool:
        return time >= self._next

    def hurry(self) -> None:
        """Search the whole frame next, and at once."""
        self._next = self._searched[0] = -math.inf

    def next_areas(
        self, time: float, brightness: NDArray[np.float32], vacant: NDArray[np.bool_], company: bool
    ) -> list[Square]:
        """What to search now: everything the first time. Changes count only where `vacant`, away from known faces."""
        pause = _COMPANY_SECONDS if company else _ALONE_SECONDS
        self._next = time + pause
        if self._last == -math.inf:
            chosen = list(range(len(self._areas)))
        else:
            changed = ((np.abs(brightness - self._seen) > _CHANGE_LEVELS) & self._covers & vacant).any(axis=1)
            if not changed.any() and time - self._last < pause * _UNCHANGED_PATIENCE and self._searched[0] > -math.inf:
                return []
            urgency = (time - self._searched) * np.where(changed, _UNCHANGED_PATIENCE, 1)
            urgency[0] *= max(1, len(self._areas) / 2)  # Most faces are large enough to be seen in the whole frame.
            chosen = [int(urgency.argmax())]
        self._last = self._searched[chosen] = time
        self._seen[chosen] = brightness
        return [self._areas[index] for index in chosen]
