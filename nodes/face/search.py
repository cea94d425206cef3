"""Where and when to look for new faces. A search costs as much as following a face for half a second."""

import math

import numpy as np

from rppg_engine.nodes.face.detector import Square
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Scatter

_TILE_PIXELS = 640
_MAX_TILES_ACROSS = 4
_TILE_OVERLAP = 0.12

# Seconds between searches, with nobody in view and with somebody.
_ALONE_SECONDS, _COMPANY_SECONDS = 0.2, 1.0
# An area in which nothing has changed waits this many times as long.
_UNCHANGED_PATIENCE = 4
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

    def __init__(self, frame: Frame) -> None:
        self._areas = search_areas(frame.size)
        self._scatter = Scatter(frame, columns=64, rows=36)
        self._covers = np.array([self._within(area, 0.5) for area in self._areas])
        self._seen = np.zeros(self._covers.shape, np.float32)
        self._searched = np.full(len(self._areas), -math.inf)
        self._next = -math.inf

    def _within(self, square: Square, reach: float) -> np.ndarray:
        x, y = self._scatter.places
        return np.asarray(np.maximum(np.abs(x - square.x), np.abs(y - square.y)) <= reach * square.side)

    def due(self, time: float) -> bool:
        return time >= self._next

    def hurry(self, near: Square) -> None:
        """Search at once where a face was just lost."""
        self._next = self._searched[0] = -math.inf
        self._searched[min(range(len(self._areas)), key=lambda i: math.dist(self._areas[i][:2], near[:2]))] = -math.inf

    def next_areas(self, frame: Frame, time: float, known: list[Square]) -> list[Square]:
        """What to search now: everything the first time, and then one area or none."""
        pause = _COMPANY_SECONDS if known else _ALONE_SECONDS
        self._next = time + pause
        brightness = self._scatter.read(frame)[0]
        chosen = np.flatnonzero(self._searched == -math.inf).tolist()
        if not chosen:
            differs = np.abs(brightness - self._seen) > _CHANGE_LEVELS
            for face in known:
                differs &= ~self._within(face, 0.9)
            changed = (differs & self._covers).any(axis=1)
            if not changed.any() and time - self._searched.max() < pause * _UNCHANGED_PATIENCE:
                return []
            urgency = (time - self._searched) * np.where(changed, _UNCHANGED_PATIENCE, 1)
            urgency[0] *= max(1, len(self._areas) / 2)  # Most faces are large enough to be seen in the whole frame.
            chosen = [int(urgency.argmax())]
        self._searched[chosen], self._seen[chosen] = time, brightness
        return [self._areas[index] for index in chosen]
