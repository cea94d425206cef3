"""The `face_tracker` node."""

import itertools
import math
from typing import Annotated

from pydantic import Field

from rppg_engine.engine import Keyed, Node, Shed, Skip, Tick
from rppg_engine.nodes.face.atlas import atlas
from rppg_engine.nodes.face.background import Background
from rppg_engine.nodes.face.detector import Detector, Square
from rppg_engine.nodes.face.identity import STRANGER, Sighting
from rppg_engine.nodes.face.mesh import Mesh, bounding_square
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.face.search import DETECTORS, Search
from rppg_engine.nodes.face.signature import SAME_PERSON
from rppg_engine.nodes.face.smoothing import Schedule
from rppg_engine.nodes.face.track import Track
from rppg_engine.nodes.face.zones import MAX_ZONES, Zone, Zones
from rppg_engine.nodes.video.frame import Frame

_SURVEY_SECONDS = 0.5
_MAX_SEARCH_PAUSE_SECONDS = 3.0
# Distances between centres, in face sizes: at which two tracks are on one face, and at which a find is not a new face.
_MEETING, _OVERLAPPING = 0.4, 0.55


class FaceTracker(Node):
    """Frame in, and out a Face for each person in view, keyed by a track number that is never used again.

    A track lasts through expressions, turns, a hand and a change of light, and ends when someone else takes its place.
    While the face is hidden or away it gives the skip `face_lost`, for up to 5 s, and keeps its number if it returns.
    The models run rarely, so someone who walks in may take a second or two to be found.
    """

    max_faces: Annotated[int, Field(ge=1, le=16)] = 4
    """How many faces to follow at once, at most 16. Of faces found together, the largest come first."""
    refresh: Annotated[float, Field(ge=0, le=2)] = 1.2
    """Mean seconds between runs of the mesh model on a calm face, at most 2. With 0 it runs on every frame."""
    zones: Annotated[tuple[Zone, ...], Field(max_length=MAX_ZONES)] = ()
    """Areas of the picture, each with a `name`, and `x`, `y`, `width` and `height` as shares of the upright frame.
    Only faces in a zone are read, and their records carry its name. No face is read in one with `ignore: true`; with
    only such zones, all others are. `source` ties a zone to one source."""

    def open(self) -> None:
        self._mesh = Mesh()
        self._detectors = {model: Detector(model) for model in DETECTORS}
        atlas()
        self._numbers = itertools.count()
        self.reset()

    def reset(self) -> None:
        self._format: tuple[object, ...] = ()

    def _start(self, frame: Frame, source: str) -> None:
        self._zones = Zones(self.zones, source, frame.size)
        self._tracks: dict[int, Track] = {}
        self._background = Background(frame)
        self._survey = Schedule(_SURVEY_SECONDS)
        self._search = Search(frame)
        self._searched = -math.inf

    def process(self, frame: Frame, tick: Tick) -> Keyed[Face | Skip]:
        form = (frame.layout, frame.width, frame.height, frame.quarter_turns, frame.matrix, frame.full_range)
        if form != self._format:
            self._format = form
            self._start(frame, tick.source)
        before = list(self._tracks)
        self._follow(frame, tick)
        if len(self._in_view()) < self.max_faces and self._search.due(tick.time):
            overdue = tick.time - self._searched > _MAX_SEARCH_PAUSE_SECONDS
            if overdue or not self.sheds(Shed.MODEL_REFRESH, tick):
                self._find(frame, tick.time)
        if not self._tracks:
            self._background.forget()
            return Keyed()
        survey = self._survey.due(tick.time) or list(self._tracks) != before
        if survey:
            self._survey.restart(tick.time)
        light = tuple(self._background.colour(frame, self._squares() if survey else None).tolist())
        return Keyed({number: track.face(light, frame.coding) for number, track in self._tracks.items()})

    def _squares(self) -> list[Square]:
        return [track.square for track in self._tracks.values()]

    def _in_view(self) -> list[Track]:
        return [track for track in self._tracks.values() if not track.lost]

    def _follow(self, frame: Frame, tick: Tick) -> None:
        time, in_view = tick.time, self._in_view()
        for track in self._tracks.values():
            wanted = not track.lost and track.wants_mesh(time)
            track.follow(frame, time, wanted and not (track.can_wait(time) and self.sheds(Shed.MODEL_REFRESH, tick)))
            track.lost |= not self._zones.allow(track.square, track.place.zone)
        for first, second in itertools.combinations(self._in_view(), 2):
            if _coincide(first.square, second.square):
                first.lost = second.lost = True
        for track in self._tracks.values():
            if track.lost and not track.over:
                self._look_for(track, frame, time)
        for number, track in list(self._tracks.items()):
            if track.over or (track.lost and track in in_view):
                self._search.hurry(track.square)
            if track.over:
                del self._tracks[number]

    def _look_for(self, track: Track, frame: Frame, time: float) -> None:
        found = track.look_again(frame, time) if self._is_wanted(track.square, _MEETING) else None
        if (
            found
            and self._is_wanted(bounding_square(found.landmarks), _MEETING)
            and not self._resume(frame, time, found)
        ):
            track.give_way(found, time)

    def _resume(self, frame: Frame, time: float, found: Sighting) -> bool:
        """Give a face back to the lost track that it is most like, if it is like one."""
        alike = {track: track.likeness(found) for track in self._tracks.values() if track.lost and not track.over}
        owner = max(alike, key=alike.__getitem__, default=None)
        if owner is None or alike[owner] < SAME_PERSON:
            return False
        owner.resume(frame, time, found)
        return True

    def _find(self, frame: Frame, time: float) -> None:
        self._searched = time
        areas = self._search.next_areas(frame, time, [track.square for track in self._in_view()])
        faces = [face for model, area in areas for face in self._detectors[model](frame, area)]
        for face in sorted(faces, key=lambda face: -face.side):
            if len(self._in_view()) < self.max_faces and self._is_wanted(face):
                landmarks, presence = self._mesh.fit_any_way_up(frame, face)
                if presence > 0 and self._is_wanted(bounding_square(landmarks)):
                    self._admit(frame, time, Sighting.of(frame, landmarks, presence))

    def _admit(self, frame: Frame, time: float, found: Sighting) -> None:
        """Start a track, unless the face is, or may yet turn out to be, one that was lost."""
        if self._resume(frame, time, found):
            return
        lost = {number: track for number, track in self._tracks.items() if track.lost}
        square = bounding_square(found.landmarks)
        if any(
            _coincide(square, track.square) or not found.clear or track.likeness(found) >= STRANGER
            for track in lost.values()
        ):
            return
        if len(self._tracks) >= self.max_faces:
            del self._tracks[min(lost)]
        self._tracks[next(self._numbers)] = Track(frame, time, found, self._mesh, self.refresh, self._zones)

    def _is_wanted(self, face: Square, reach: float = _OVERLAPPING) -> bool:
        """Whether `face` is to be read, and is not being read already."""
        return self._zones.allow(face) and not any(_coincide(face, track.square, reach) for track in self._in_view())


def _coincide(first: Square, second: Square, reach: float = _MEETING) -> bool:
    return math.dist(first[:2], second[:2]) < reach * max(first.side, second.side)
