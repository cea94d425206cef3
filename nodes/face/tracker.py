"""The `face_tracker` node."""

import itertools
import math
from typing import Annotated

from pydantic import Field

from rppg_engine.engine import Keyed, Node, Shed, Tick
from rppg_engine.nodes.face.background import Background
from rppg_engine.nodes.face.detector import Detector, Square
from rppg_engine.nodes.face.mesh import Mesh, bounding_square
from rppg_engine.nodes.face.models import Model
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.face.search import Search
from rppg_engine.nodes.face.smoothing import Schedule
from rppg_engine.nodes.face.track import Track
from rppg_engine.nodes.video.frame import Frame


class FaceTracker(Node):
    """Frame in, one Face per track out."""

    max_faces: Annotated[int, Field(ge=1, le=16)] = 4
    """How many faces to follow at once, at most 16."""
    refresh: Annotated[float, Field(ge=0, le=2)] = 0.5
    """Mean seconds between runs of the mesh model on a calm face. 0 runs it on every frame."""

    def open(self) -> None:
        self._mesh = Mesh()
        self._detector = Detector(Model.FAR_DETECTOR)
        self._numbers = itertools.count()
        self.reset()

    def reset(self) -> None:
        self._tracks: dict[int, Track] = {}
        self._format: tuple[object, ...] = ()

    def process(self, frame: Frame, tick: Tick) -> Keyed[Face]:
        form = (frame.layout, frame.width, frame.height, frame.quarter_turns, frame.matrix, frame.full_range)
        if form != self._format:
            self._format, self._tracks = form, {}
            self._background = Background(frame)
            self._search = Search(frame.size, self._background.places)
            self._survey = Schedule(0.3)
        self._background.read(frame)
        before = list(self._tracks)
        for number in before:
            if not self._tracks[number].follow(frame, tick.time):
                del self._tracks[number]
                self._search.hurry()
        if len(self._tracks) < self.max_faces and self._search.due(tick.time):
            self._find(frame, tick)
        if self._survey.due(tick.time) or list(self._tracks) != before:
            self._survey.restart(tick.time)
            self._background.avoid([bounding_square(track.landmarks) for track in self._tracks.values()])
        background = self._background.colour()
        return Keyed({number: track.face(background) for number, track in self._tracks.items()})

    def _find(self, frame: Frame, tick: Tick) -> None:
        background = self._background
        for area in self._search.next_areas(tick.time, background.brightness(), background.vacant, bool(self._tracks)):
            for found in self._detector(frame, area):
                if len(self._tracks) == self.max_faces or self._known(found):
                    continue
                landmarks, presence = self._mesh(frame, bounding_square(self._mesh(frame, found)[0]))
                if presence > 0 and not self._known(bounding_square(landmarks)):
                    self._tracks[next(self._numbers)] = Track(frame, tick.time, landmarks, self._mesh, self.refresh)

    def _known(self, face: Square) -> bool:
        others = (bounding_square(track.landmarks) for track in self._tracks.values())
        return any(math.dist(face[:2], other[:2]) < 0.5 * max(face.side, other.side) for other in others)
