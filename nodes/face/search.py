"""Where and when to look for new faces. A search costs as much as following a face for half a second."""

import math

import numpy as np

from rppg_engine.nodes.face.detector import Square, whole_frame
from rppg_engine.nodes.face.models import Model
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Scatter

DETECTORS = (Model.FAR_DETECTOR, Model.NEAR_DETECTOR)
_WHOLE = np.s_[: len(DETECTORS)]
_TILE_PIXELS = 640
_MAX_TILES_ACROSS = 4
_TILE_OVERLAP = 0.12

# Seconds between searches: with nobody in view, with somebody, and once the same people have stayed for a while.
_ALONE_SECONDS, _COMPANY_SECONDS, _SETTLED_SECONDS = 0.25, 1.0, 2.0
_SETTLING_SECONDS = 10.0
# An area in which nothing has changed waits this many times as long.
_UNCHANGED_PATIENCE = 4
_CHANGE_LEVELS = 16
# Each area is also searched sideways and upside down. These wait so many times as long as the way up that faces had.
TURNS = np.array([0, 2, 1, 3]) * math.pi / 2
_TURNED_PATIENCE = 8


def search_areas(size: tuple[int, int]) -> list[tuple[Model, Square]]:
    """The whole frame for each detector, then overlapping tiles that show faces too small for that."""
    areas = [(model, whole_frame(size, model)) for model in DETECTORS]
    longest = max(size)
    if longest > 0.75 * _TILE_PIXELS:
        side = max(min(_TILE_PIXELS, 0.6 * longest), longest / _MAX_TILES_ACROSS)
        across, down = (_tile_centres(length, side) for length in size)
        areas += [(Model.FAR_DETECTOR, Square(x, y, side)) for y in down for x in across]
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
        self._covers = np.array([self._within(area, 0.5) for _, area in self._areas])
        self._seen = np.zeros(self._covers.shape, np.float32)
        self._searched = np.full((len(TURNS), len(self._areas)), -math.inf)
        self._up = 0
        self._company = (0, -math.inf)
        self._next = -math.inf

    def _within(self, square: Square, reach: float) -> np.ndarray:
        x, y = self._scatter.places
        return np.asarray(np.maximum(np.abs(x - square.x), np.abs(y - square.y)) <= reach * square.side)

    def due(self, time: float) -> bool:
        return time >= self._next

    def hurry(self, lost: Square) -> None:
        """Search at once where a face was just lost."""
        nearest = np.argmin([math.dist(area[:2], lost[:2]) for _, area in self._areas])
        self._next = self._searched[self._up, _WHOLE] = self._searched[self._up, nearest] = -math.inf

    def next_areas(self, frame: Frame, time: float, known: list[Square]) -> list[tuple[Model, Square]]:
        """What to search now: everything the first time, then the whole frame turned if that showed nobody, and
        from then on one area or none."""
        if len(known) != self._company[0]:
            self._company = (len(known), time)
        settled = time - self._company[1] > _SETTLING_SECONDS
        pause = (_SETTLED_SECONDS if settled else _COMPANY_SECONDS) if known else _ALONE_SECONDS
        self._next = time + pause
        if known:
            self._up = int(np.cos(TURNS[:, None] - [face.angle for face in known]).sum(axis=1).argmax())
        brightness = self._scatter.read(frame)[0]
        due = self._searched == -math.inf
        if due.all():
            self._searched[1:, len(DETECTORS) :], due[1:], self._next = time, False, time
        elif known and due.any() and not due[self._up].any():
            self._searched[due] = time
            return []
        elif not due.any():
            differs = np.abs(brightness - self._seen) > _CHANGE_LEVELS
            for face in known:
                # A known person's own movements, down to the waist, are no reason to look.
                drop = 1.9 * face.side
                body = Square(face.x - drop * math.sin(face.angle), face.y + drop * math.cos(face.angle), face.side)
                differs &= ~(self._within(face, 0.9) | self._within(body, 1.5))
            changed = (differs & self._covers).any(axis=1)
            if not changed.any() and time - self._searched.max() < min(pause, _COMPANY_SECONDS) * _UNCHANGED_PATIENCE:
                return []
            urgency = (time - self._searched) * np.where(changed, _UNCHANGED_PATIENCE, 1)
            # Most faces are large enough to be seen in the whole frame.
            urgency[:, 0] *= len(self._areas) / 2
            urgency[:, 1] *= 1 if known else len(self._areas) / 4
            urgency[self._up] *= _TURNED_PATIENCE
            due.flat[urgency.argmax()] = True
        self._searched[due], self._seen[due[self._up]] = time, brightness
        chosen = ((*self._areas[index], TURNS[turn]) for turn, index in np.argwhere(due))
        return [(model, area._replace(angle=float(angle))) for model, area, angle in chosen]
