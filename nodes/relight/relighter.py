"""Relighting one unbroken stream: frames are measured as they come, and edited once enough have followed them."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from rppg_engine.nodes.face.mesh import OUTLINE
from rppg_engine.nodes.relight import optical, skin
from rppg_engine.nodes.relight.cover import Cover
from rppg_engine.nodes.relight.meter import Motion, Traces, weighted
from rppg_engine.nodes.relight.people import People, Person
from rppg_engine.nodes.relight.skin import Mask
from rppg_engine.nodes.relight.strays import Strays
from rppg_engine.nodes.relight.targets import Target
from rppg_engine.nodes.relight.thumbnail import edited, thumbnail, to_thumbnail
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Floats

if TYPE_CHECKING:
    from rppg_engine.nodes.relight.neural import Encoded, NeuralTrack


class Options(NamedTuple):
    new_target: Callable[[np.random.Generator], Target]
    strength: float
    delay: float
    masked: bool
    new_neural_track: "Callable[[], NeuralTrack] | None"


@dataclass
class Held:
    frame: Frame
    picture: Floats
    candidates: Mask
    """What has the colour of skin."""
    masks: dict[Person, Mask]
    encoded: "dict[Person, Encoded]" = field(default_factory=dict)


class Relit(NamedTuple):
    frame: Frame
    faceless: bool
    """No person's skin was known in it."""


class Relighter:
    def __init__(self, first: Frame, options: Options) -> None:
        self._options, self._dither = options, np.random.default_rng(0)
        picture = thumbnail(first)
        self._motion = Motion(picture)
        self._traces = Traces(options.delay)
        self._people = People(options.new_target)
        self._strays = Strays(picture.shape)
        self._cover = Cover()
        self._neural: dict[int, NeuralTrack] = {}
        self._held: deque[Held] = deque()

    def take(self, frame: Frame, faces: Mapping[int, Floats]) -> None:
        """Measure a frame, given the landmarks of each track in it."""
        picture = thumbnail(frame)
        colours = skin.tones(picture)
        self._motion.advance(picture)
        placement = to_thumbnail(frame)
        outlines = {track: cv2.transform(points[None, OUTLINE, :2], placement)[0] for track, points in faces.items()}
        for person in self._people.update(frame.time, outlines, colours, self._motion.flow):
            self._look_back(person)
        masks = {person: person.skin(colours) for person in self._people.present}
        held = Held(frame, picture, skin.skin_coloured(colours), masks)
        step = self._motion.step(skin.feathered(self._all_skin(held, held.candidates)))
        self._traces.add(frame.time, step)
        owned = reduce(np.bitwise_or, masks.values(), np.zeros_like(held.candidates))
        self._strays.observe(frame.time, held.candidates & ~owned, self._motion.stirred, step)
        for person in masks:
            person.observe(frame.time, step)
        if new_track := self._options.new_neural_track:
            self._neural = {track: self._neural.get(track) or new_track() for track in faces}
            for person in masks:
                if person.track is not None:
                    held.encoded[person] = self._neural[person.track].encode(frame.time, frame, faces[person.track])
        self._held.append(held)

    def release(self, now: float) -> Iterator[Relit]:
        """Edit the frames that have waited out the delay at media time `now`."""
        while self._held and self._held[0].frame.time + self._options.delay <= now + 1e-3:
            held = self._held.popleft()
            yield Relit(edited(held.frame, self._change(held), self._dither), not held.masks)

    def _look_back(self, person: Person) -> None:
        """A face is in view for a while before the tracker finds it."""
        for held in self._held:
            if person not in held.masks:
                mask = skin.person_skin(skin.tones(held.picture), person.outline, person.palette, seen=False)
                if mask.any():
                    held.masks[person] = mask

    def _all_skin(self, held: Held, others: Mask) -> Mask:
        return reduce(np.bitwise_or, held.masks.values(), others) if self._options.masked else np.full_like(others, 255)

    def _change(self, held: Held) -> Floats:
        time, picture = held.frame.time, held.picture
        everything = skin.feathered(self._all_skin(held, self._strays.skin(time, held.candidates)))
        fast = self._traces.fast_part(time)
        boosts = {person: person.boost(time) for person in held.masks}
        change = optical.cancelling(picture, everything, fast, 1 / max(boosts.values(), default=1))
        for person, share in self._shares(held, everything):
            pulse = self._options.strength * boosts[person] * person.target(time)
            if encoded := held.encoded.get(person):
                drawn, covered = encoded.track.change(time, encoded, pulse, picture.shape)
                change += weighted(drawn - weighted(change, covered), share)
                share = share * (1 - covered)
            change += optical.tinting(picture, share, optical.BLOOD * np.float32(pulse))
        # The pulse is strongest in the faces, and the rest of the mask would dilute it.
        faces = skin.polygons(picture, *(person.outline for person in held.masks)) if held.masks else everything > 0.5
        found = np.array(cv2.mean(fast, faces.view(np.uint8))[:3], np.float32)
        return change + optical.tinting(picture, everything, self._cover(time, found, picture))

    def _shares(self, held: Held, everything: Floats) -> Iterator[tuple[Person, Floats]]:
        """Each person's part of the skin. Where two masks overlap, the nearer face has it."""
        people = list(held.masks)
        shares = [skin.feathered(mask) if self._options.masked else everything for mask in held.masks.values()]
        if len(people) > 1:
            rows, columns = np.ogrid[: everything.shape[0], : everything.shape[1]]
            centres = (person.outline.mean(axis=0) for person in people)
            distances = np.array([((columns - x) ** 2 + (rows - y) ** 2) for x, y in centres], np.float32)
            nearest = np.where(np.array(shares) > 0, distances, np.inf).argmin(axis=0)
            shares = [share * (nearest == index) for index, share in enumerate(shares)]
        return zip(people, shares, strict=True)
