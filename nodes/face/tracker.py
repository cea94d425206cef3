"""The `face_tracker` node."""

import itertools
import math
from typing import Annotated

from pydantic import Field

from rppg_engine.engine import Keyed, Node, Shed, Skip, Tick
from rppg_engine.nodes.face.atlas import atlas
from rppg_engine.nodes.face.background import Background
from rppg_engine.nodes.face.detector import Detector, Square
from rppg_engine.nodes.face.mesh import Mesh, bounding_square
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.face.search import DETECTORS, Search
from rppg_engine.nodes.face.smoothing import Schedule
from rppg_engine.nodes.face.track import Track
from rppg_engine.nodes.video.frame import Frame

_SURVEY_SECONDS = 0.5
_MAX_SEARCH_PAUSE_SECONDS = 3.0


class FaceTracker(Node):
    """Frame in, and out a Face for each person in view, keyed by a track number that is never used again.

    A track ends whenever someone else could have taken its place, since a needless new track costs one window and a
    missed change blends two people. For up to half a second after a sudden change it gives the skip `face_lost`.
    The models run rarely, so someone who walks in may take a second or two to be found.
    """

    max_faces: Annotated[int, Field(ge=1, le=16)] = 4
    """How many faces to follow at once, at most 16. Of faces found together, the largest come first."""
    refresh: Annotated[float, Field(ge=0, le=2)] = 1.2
    """Mean seconds between runs of the mesh model on a calm face, at most 2. With 0 it runs on every frame."""

    def open(self) -> None:
        self._mesh = Mesh()
        self._detectors = {model: Detector(model) for model in DETECTORS}
        atlas()
        self._numbers = itertools.count()
        self.reset()

    def reset(self) -> None:
        self._format: tuple[object, ...] = ()

    def _start(self, frame: Frame) -> None:
        self._tracks: dict[int, Track] = {}
        self._background = Background(frame)
        self._survey = Schedule(_SURVEY_SECONDS)
        self._search = Search(frame)
        self._searched = -math.inf

    def process(self, frame: Frame, tick: Tick) -> Keyed[Face | Skip]:
        form = (frame.layout, frame.width, frame.height, frame.quarter_turns, frame.matrix, frame.full_range)
        if form != self._format:
            self._format = form
            self._start(frame)
        before = list(self._tracks)
        self._follow(frame, tick)
        if len(self._tracks) < self.max_faces and self._search.due(tick.time):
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
        faces = {
            number: Skip("face_lost") if track.lost else track.face(light) for number, track in self._tracks.items()
        }
        return Keyed(faces)

    def _squares(self) -> list[Square]:
        return [track.square for track in self._tracks.values()]

    def _follow(self, frame: Frame, tick: Tick) -> None:
        time = tick.time
        for track in self._tracks.values():
            with_mesh = track.wants_mesh(time) and not (track.can_wait(time) and self.sheds(Shed.MODEL_REFRESH, tick))
            track.follow(frame, time, with_mesh)
        for first, second in itertools.combinations(self._tracks.values(), 2):
            if _coincide(first.square, second.square):
                first.over = second.over = True
        for number in [number for number, track in self._tracks.items() if track.over]:
            self._search.hurry(self._tracks.pop(number).square)

    def _find(self, frame: Frame, time: float) -> None:
        self._searched = time
        areas = self._search.next_areas(frame, time, self._squares())
        found = [face for model, area in areas for face in self._detectors[model](frame, area)]
        for face in sorted(found, key=lambda face: -face.side):
            if len(self._tracks) < self.max_faces and self._is_new(face):
                landmarks, presence = self._mesh.fit(frame, face)
                if presence > 0 and self._is_new(bounding_square(landmarks)):
                    self._tracks[next(self._numbers)] = Track(frame, time, landmarks, self._mesh, self.refresh)

    def _is_new(self, face: Square) -> bool:
        return not any(_coincide(face, known, reach=0.55) for known in self._squares())


def _coincide(first: Square, second: Square, reach: float = 0.4) -> bool:
    return math.dist(first[:2], second[:2]) < reach * max(first.side, second.side)
