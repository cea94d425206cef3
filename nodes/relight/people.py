"""Whose skin is whose. A person outlasts the tracker's track, so that a slip changes neither mask nor target."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

from rppg_engine.nodes.relight import skin
from rppg_engine.nodes.relight.meter import Step
from rppg_engine.nodes.relight.pyramid import enlarged
from rppg_engine.nodes.relight.skin import Mask, Palette
from rppg_engine.nodes.relight.targets import Multiple, Target
from rppg_engine.nodes.relight.thumbnail import seeded_by
from rppg_engine.nodes.relight.whole_face import WholeFace
from rppg_engine.nodes.signal.arrays import Floats

_REMEMBERED_SECONDS = 5.0
_PALETTE_SHARE = 0.1  # of each new frame
_PATCHES = (5, 5)
_SPEED_SECONDS = 3.0
# In face sizes a second: up to the first a head counts as still, and from the second as turning hard.
_BOOST_SPEEDS, _BOOSTS = (0.045, 0.2), (1.0, 3.0)


@dataclass(eq=False)
class Person:
    number: int
    target: Target
    outline: Floats
    """(points, 2): the face's, in thumbnail pixels."""
    palette: Palette
    face: WholeFace
    seen_at: float
    track: int | None = None
    """None while the tracker has lost this face."""
    cut_away: bool = False
    """The picture has cut since the tracker last saw this face."""
    speeds: deque[tuple[float, float]] = field(default_factory=deque)
    """Times, and how fast the face moved then in face sizes a second."""
    _boost: tuple[float, float] | None = None

    def boost(self, time: float) -> float:
        """How much stronger to write while the head moves, which drowns a pulse and hides a stronger one from the eye.

        Call it in order of time.
        """
        while self.speeds and self.speeds[0][0] < time - _SPEED_SECONDS:
            self.speeds.popleft()
        speed = math.sqrt(sum(speed**2 for _, speed in self.speeds) / max(len(self.speeds), 1))
        wanted = float(np.interp(speed, _BOOST_SPEEDS, _BOOSTS))
        then, boost = self._boost or (time, wanted)
        boost += (wanted - boost) * min(time - then, 1)
        self._boost = time, boost
        return boost

    def skin(self, colours: Floats) -> Mask:
        return skin.person_skin(colours, self.outline, self.palette, seen=self.track is not None)

    def observe(self, time: float, step: Floats) -> None:
        """Pass the face's part of the meter's step to a target that needs it."""
        if isinstance(self.target, Multiple) and (cells := self._part_of(step)).size:
            patches = cv2.resize(cells, _PATCHES, interpolation=cv2.INTER_AREA)
            self.target.observe(time, np.asarray(patches, np.float32).reshape(-1, 3))

    def drift(self, step: Step) -> None:
        self.cut_away |= step.cut
        if (inside := self._part_of(enlarged(step.shift, step.colour))).size:
            self.outline = self.outline + np.median(inside, axis=(0, 1)).astype(np.float32)

    def _part_of(self, picture: Floats) -> Floats:
        corners = np.array([self.outline.min(axis=0), self.outline.max(axis=0)])
        (left, top), (right, bottom) = np.maximum(corners, 0).astype(int)
        return picture[top : bottom + 1, left : right + 1]


class People:
    def __init__(self, new_target: Callable[[np.random.Generator], Target], delay: float) -> None:
        self._new_target, self._delay = new_target, delay
        self._numbers = itertools.count()
        self.present: list[Person] = []

    @property
    def in_view(self) -> list[Person]:
        return [person for person in self.present if not person.cut_away]

    def update(self, time: float, outlines: Mapping[int, Floats], colours: Floats, step: Step) -> list[Person]:
        """Take in the tracker's outlines by track. Returns the people whose faces were found just now."""
        for lost in self.present:
            if lost.track not in outlines:
                lost.track = None
                lost.drift(step)
        found = []
        for track, outline in outlines.items():
            if (palette := skin.palette(colours, outline)) is None:
                continue
            known = next((person for person in self.present if person.track == track), None)
            if (person := known or self._lost_near(outline)) is None:
                # The outline goes into the seed so that two people in one frame get different targets.
                target = self._new_target(seeded_by(np.append(colours, outline)))
                person = Person(next(self._numbers), target, outline, palette, WholeFace(self._delay), time)
                self.present.append(person)
            if not known:
                found.append(person)
            elif time > person.seen_at and not step.cut:
                moved = np.linalg.norm(outline - person.outline, axis=1).mean() / np.ptp(outline, axis=0).max()
                person.speeds.append((time, float(moved) / (time - person.seen_at)))
            share = _PALETTE_SHARE if known and not step.cut else 1
            person.palette = Palette(
                *(old + share * (new - old) for old, new in zip(person.palette, palette, strict=True))
            )
            person.outline, person.seen_at, person.track, person.cut_away = outline, time, track, False
        self.present = [person for person in self.present if time - person.seen_at < _REMEMBERED_SECONDS]
        return found

    def _lost_near(self, outline: Floats) -> Person | None:
        def distance(person: Person) -> float:
            return float(np.linalg.norm(person.outline.mean(axis=0) - outline.mean(axis=0)))

        nearest = min((person for person in self.present if person.track is None), key=distance, default=None)
        return nearest if nearest and distance(nearest) < np.ptp(outline, axis=0).max() else None
