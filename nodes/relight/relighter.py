"""Relighting one unbroken stream: frames are measured as they come, and edited once enough have followed them."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from rppg_engine.nodes.face.mesh import OUTLINE
from rppg_engine.nodes.relight import optical, skin, survey
from rppg_engine.nodes.relight.baseline import Traces
from rppg_engine.nodes.relight.meter import Meter, level_of
from rppg_engine.nodes.relight.people import People, Person
from rppg_engine.nodes.relight.pyramid import enlarged, slope_along
from rppg_engine.nodes.relight.skin import Mask
from rppg_engine.nodes.relight.steadying import Steadier, reach_pixels
from rppg_engine.nodes.relight.survey import Evidence, Written
from rppg_engine.nodes.relight.targets import Target
from rppg_engine.nodes.relight.thumbnail import Canvas, shrinkage, to_thumbnail
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.frame import Frame

if TYPE_CHECKING:
    from rppg_engine.nodes.relight.neural import Drawing, Painter

# Away from tracked skin most change is the scene's own, so less room keeps its traces faint. A pulse needs far less.
_ROOM_ELSEWHERE = 0.4


class Options(NamedTuple):
    new_target: Callable[[np.random.Generator], Target]
    strength: float
    delay: float
    masked: bool
    new_painter: "Callable[[], Painter] | None"


@dataclass
class Held:
    frame: Frame
    picture: Floats
    cells: Floats
    """What `survey.cells` read in the original."""
    cut: bool
    masks: dict[Person, Mask]
    outlines: dict[Person, Floats]
    """Of the faces that the tracker saw."""
    drawings: "dict[Person, Drawing]"


class Relighter:
    def __init__(self, first: Frame, options: Options) -> None:
        self._options = options
        self._meter = Meter()
        self._colours, self._shifts = Traces(options.delay), Traces(options.delay)
        self._people = People(options.new_target, options.delay)
        self._steadier = Steadier(reach_pixels(first.width, first.height) / shrinkage(first))
        self._cover = optical.ColourCover()
        self._painter = options.new_painter() if options.new_painter else None
        self._held: deque[Held] = deque()

    def take(self, frame: Frame, faces: Mapping[int, Floats]) -> None:
        """Measure a frame, given the landmarks of each track in it."""
        picture, step = self._meter(frame)
        self._colours.add(frame.time, step.colour, step.cut)
        self._shifts.add(frame.time, step.shift, step.cut)
        colours, placement = skin.tones(picture), to_thumbnail(frame)
        outlines = {track: cv2.transform(points[None, OUTLINE, :2], placement)[0] for track, points in faces.items()}
        found = self._people.update(frame.time, outlines, colours, step)
        masks = {person: person.skin(colours) for person in self._people.in_view}
        held = Held(frame, picture, survey.cells(frame, picture, step), step.cut, masks, {}, {})
        for person in masks:
            person.observe(frame.time, step.colour)
            if person.track is not None:
                held.outlines[person] = person.outline
                person.face.add(frame.time, picture, step.colour, person.outline, step.cut or person in found)
                if self._painter:
                    held.drawings[person] = self._painter.submit(frame, faces[person.track])
        self._held.append(held)
        for person in found:
            self._look_back(person)

    def release(self, now: float) -> Iterator[tuple[Frame, Evidence]]:
        """Edit the frames that have waited out the delay at media time `now`."""
        while self._held and self._held[0].frame.time + self._options.delay <= now + 1e-3:
            yield self._edited(self._held.popleft())

    def _look_back(self, person: Person) -> None:
        """A face is in view for a while before the tracker finds it."""
        for held in reversed(self._held):
            if person not in held.masks:
                mask = skin.person_skin(skin.tones(held.picture), person.outline, person.palette, seen=False)
                if mask.any():
                    held.masks[person] = mask
            if held.cut:
                break

    def _edited(self, held: Held) -> tuple[Frame, Evidence]:
        time, picture, canvas = held.frame.time, held.picture, Canvas(held.frame)
        offsets = self._steadier.offsets(time, self._shifts.fast_part(time), picture)
        canvas.warp(offsets)
        # The meter took motion out of the colours by the thumbnail's own slope, which the frame's detail belies.
        surplus = canvas.thumbnail() - picture - slope_along(picture, enlarged(offsets, picture))
        level = level_of(picture)
        people = [(person, share, person.boost(time)) for person, share in self._shares(held)]
        room = np.full(picture.shape[:2], _ROOM_ELSEWHERE, np.float32)
        for _, share, boost in people:
            # A turning head fills any room with its own changes of colour, and that would show as a tint.
            room += share * np.float32(1 / boost - _ROOM_ELSEWHERE)
        fast = self._colours.fast_part(time) + np.divide(surplus, level, dtype=np.float32)
        cancelled = optical.cancelling(level, fast, room, self._steadier.stillness)
        change, written = cancelled + self._cover.change(time, level, fast), []
        for person, share, boost in people:
            strength = self._options.strength * boost
            pulse = strength * person.target(time)
            strengths = skin.bare(share, picture) if self._options.masked else share
            if person in held.outlines:
                rest = person.face.change(time, level, cancelled, held.outlines[person], strengths, strength)
                # On a still head the rounds have done it all, and what is left is blinks and the tracker's jitter.
                change += rest * np.float32(min(boost - 1, 1))
            if person in held.drawings:
                strengths = strengths * held.drawings[person].strengths(picture)
            change += optical.tinting(picture, strengths, optical.BLOOD * np.float32(pulse))
            written.append(Written(person.number, pulse, survey.shares(held.frame, share)))
        canvas.add(change)
        return canvas.frame(), Evidence(held.cells, tuple(written))

    def _shares(self, held: Held) -> Iterator[tuple[Person, Floats]]:
        """Each person's skin, 0 to 1. Where two masks overlap, the nearer face has it."""
        people, shape = list(held.masks), held.picture.shape[:2]
        shares = [
            skin.feathered(mask) if self._options.masked else np.ones(shape, "f4") for mask in held.masks.values()
        ]
        if len(people) > 1:
            rows, columns = np.ogrid[: shape[0], : shape[1]]
            centres = (person.outline.mean(axis=0) for person in people)
            distances = np.array([((columns - x) ** 2 + (rows - y) ** 2) for x, y in centres], np.float32)
            nearest = np.where(np.array(shares) > 0, distances, np.inf).argmin(axis=0)
            shares = [share * (nearest == index) for index, share in enumerate(shares)]
        return zip(people, shares, strict=True)
