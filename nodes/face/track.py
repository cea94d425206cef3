"""One face over time: optical flow moves it, and the mesh model corrects it now and then."""

import math
from dataclasses import replace
from typing import NamedTuple, cast

import cv2
import numpy as np

from rppg_engine.engine import Skip
from rppg_engine.nodes.breathing.shoulders import Shoulders
from rppg_engine.nodes.face.atlas import AXES, LANDMARKS, atlas, lattice_of, pose_of
from rppg_engine.nodes.face.detector import Square
from rppg_engine.nodes.face.flow import ANCHORS, MARGIN, View
from rppg_engine.nodes.face.identity import PROFILE_RADIANS, STRANGER, Continuity, Identity, Sighting
from rppg_engine.nodes.face.mesh import Mesh, bounding_square
from rppg_engine.nodes.face.payloads import TEXELS, Face
from rppg_engine.nodes.face.signature import SAME_PERSON
from rppg_engine.nodes.face.smoothing import Schedule, approach
from rppg_engine.nodes.face.zones import Zones
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.payloads import Place
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import to_stored

# Distances are in face widths.
_TRAVEL_PER_MESH = 0.25
_CORRECTION_SECONDS = 1.0
_URGENT_ERROR = 0.008
# A calm face is aligned about seven times a second, a beat far above any pulse.
_CALM_SECONDS = 0.125
_CALM_SPEED = 0.08
_CALM_CHANGE = 0.02
_VISIBILITY_TRAVEL = 0.02
_SLOW_FRAME_SECONDS = 0.06
# How long a lost face keeps its number.
_LOST_SECONDS = 5.0
# How long another face has to hold its place to end a track: after a loss, and after a gradual change.
_REPLACED_SECONDS, _CHANGED_SECONDS = 0.5, 1.5
_CUT_SECONDS = 0.15
# How long flow alone is followed when the mesh finds no face, last seen from the front or from the side.
_UNCONFIRMED_SECONDS, _UNCONFIRMED_PROFILE_SECONDS = 0.7, 30.0
_RECHECK_SECONDS = 0.25
_MAX_POSTPONEMENT_SECONDS = 2.0


class Sight(NamedTuple):
    """What can be seen of a face."""

    cells: Floats
    texels: Floats
    weight: Floats
    in_frame: float

    @classmethod
    def of(cls, frame: Frame, lattice: Floats, width: float) -> "Sight":
        cells, in_frame = atlas().visibility(lattice, width, frame.size)
        texels = cast("Floats", cv2.resize(cells, (TEXELS, TEXELS)))
        return cls(cells, texels, texels * atlas().face_area, in_frame)


class Track:
    """Call `follow` with every frame until the track is `over`. While it is `lost`, it has no face to give."""

    _texture: Floats
    _consulted: float
    _confirmed: Square

    def __init__(self, frame: Frame, time: float, found: Sighting, mesh: Mesh, refresh: float, zones: Zones) -> None:
        self.lost = self.over = False
        self.place = Place(None)
        self._mesh, self._zones = mesh, zones
        self._shoulders = Shoulders()
        self._schedule = Schedule(refresh)
        self._settle(frame, time, found.landmarks)
        self._identity = Identity(found, time)
        self._position = (self._pose[0] / self._pose[2], self._pose[1] / self._pose[2])
        self._seen, self._roll = time, 0.0
        self._turns = round(self._pose[5] / (math.pi / 2))

    @property
    def square(self) -> Square:
        x, y, width, _, _, roll = self._pose
        return Square(x, y, 1.15 * width, roll)

    def face(self, background: tuple[float, ...], coding: int) -> Face | Skip:
        if self.lost:
            return Skip(Status.FACE_LOST, Place(None, self.place.zone))
        _, _, width, yaw, pitch, roll = self._pose
        # Upside down, the roll would otherwise jump between -pi and pi.
        self._roll += math.remainder(roll - self._roll, math.tau)
        texture = np.concatenate([self._texture, self._sight.texels[None]])
        motion = (*self._position, math.log(width), yaw, pitch, self._roll)
        landmarks = self._shape[:, LANDMARKS].T
        heights, looks = self._shoulders.heights, self._identity.signature
        in_frame = self._sight.in_frame
        return Face(landmarks, texture, in_frame, width, motion, background, heights, looks, coding, self.place)

    def wants_mesh(self, time: float) -> bool:
        in_doubt = self._refused < math.inf or self._identity.doubted
        recheck = in_doubt and time - self._consulted > _RECHECK_SECONDS
        return recheck or self._schedule.due(time) or self._travel > _TRAVEL_PER_MESH

    def can_wait(self, time: float) -> bool:
        return time - self._consulted < _MAX_POSTPONEMENT_SECONDS

    def follow(self, frame: Frame, time: float, with_mesh: bool) -> None:
        if self.lost:
            self.over = time - self._seen > _LOST_SECONDS
            return
        self._view.read(frame)
        if with_mesh or not self._rests(time):
            self._align(frame, time, with_mesh)
        if not self.lost:
            self._seen = time
            self._follow_shoulders(frame, time)

    def _follow_shoulders(self, frame: Frame, time: float) -> None:
        """They lie below the face, whichever way up that was found."""
        x, y, width = self._pose[:3]
        if self._turns:
            stored = to_stored(frame) @ [x, y, 1]
            frame = replace(frame, quarter_turns=(frame.quarter_turns + self._turns) % 4)
            x, y = cv2.invertAffineTransform(to_stored(frame)) @ [*stored, 1]
        self._shoulders.follow(frame, time, x, y, width)

    def look_again(self, frame: Frame, time: float) -> Sighting | None:
        """The face, if any, where this lost one was: on each frame at first, and then a few times a second."""
        if time - self._consulted < min(_RECHECK_SECONDS, (time - self._seen - _RECHECK_SECONDS) / 2):
            return None
        self._consulted = time
        # Whatever hid the face may have dragged the flow along.
        fits = (self._mesh.fit(frame, square) for square in (self._confirmed, self.square))
        landmarks, presence = max(fits, key=lambda fit: fit[1])
        return Sighting.of(frame, landmarks, presence) if presence > 0 else None

    def likeness(self, found: Sighting) -> float:
        return self._identity.likeness(found, sudden=True)

    def resume(self, frame: Frame, time: float, found: Sighting) -> None:
        self.lost, self._seen = False, time
        self._settle(frame, time, found.landmarks)
        self._identity.accept(found, time)

    def give_way(self, found: Sighting, time: float) -> None:
        """End this lost track once a face that is not its own has held its place."""
        if found.clear or self._identity.knows_pose(found):
            held = self._identity.doubt(found, time)
            # A cut puts the other face there at once. A hand takes a moment to come to rest.
            cut = self._jumped and time - held - self._seen < _CUT_SECONDS
            self.over = held >= _REPLACED_SECONDS and (cut or not self._identity.seems_covered(found))

    def _settle(self, frame: Frame, time: float, landmarks: Floats) -> None:
        """Start from fresh landmarks."""
        self._shape = atlas().shape(landmarks)
        self._error = np.zeros_like(self._shape)
        self._aligned = self._consulted = time
        self._refused, self._patience = math.inf, _UNCONFIRMED_SECONDS
        self._schedule.restart(time)
        self._travel, self._last_travel, self._calm = 0.0, 0.0, False
        self._aim, self._sighted = (math.inf,) * 3, math.inf
        self._look(frame)
        self._continuity, self._jumped, self._confirmed = Continuity(self._texture), False, self.square

    def _look(self, frame: Frame) -> None:
        """Take the texture from where the shape now lies."""
        self._pose, lattice = pose_of(self._shape), lattice_of(self._shape)
        width = self._pose[2]
        if math.dist(self._pose[:3], self._aim) > MARGIN * width:
            self._aim, self._view = self._pose[:3], View(frame, lattice, width)
        if self._sighted > _VISIBILITY_TRAVEL:
            self._sighted, self._sight = 0.0, Sight.of(frame, lattice, width)
            self.place = self._zones.place(self._shape[:, LANDMARKS].T, self.square, self.place.zone)
        self._places = self._view.places(lattice)
        self._texture = self._view.texture(self._places)

    def _texture_at(self, shape: Floats) -> Floats:
        return self._view.texture(self._view.places(lattice_of(shape)))

    def _rests(self, time: float) -> bool:
        """Take the texture from the same place as before, if the face is calm and has not changed."""
        if not self._calm or time - self._aligned > _CALM_SECONDS:
            return False
        texture = self._view.texture(self._places)
        if cv2.norm(texture[1], self._texture[1], cv2.NORM_L1 | cv2.NORM_RELATIVE) > _CALM_CHANGE:
            return False
        self._texture = texture
        return True

    def _align(self, frame: Frame, time: float, with_mesh: bool) -> None:
        elapsed, self._aligned = time - self._aligned, time
        x, y, width = self._pose[:3]
        far = elapsed > _SLOW_FRAME_SECONDS and not self._calm
        moved = self._view.displacement(self._shape, width, self._sight.cells.take(ANCHORS), far)
        self._shape = self._shape + moved
        travel = float(np.abs(moved[:2, AXES]).max()) / width
        self._travel += travel
        self._calm = math.hypot(*moved[:2, AXES.start].tolist()) < _CALM_SPEED * width * elapsed
        # The mesh jitters, so a small correction comes in slowly. A large one is real and cannot wait.
        error = math.sqrt(np.vdot(self._error, self._error) / self._error.shape[1]) / width
        share = approach(elapsed * (1 + (error / _URGENT_ERROR) ** 2), _CORRECTION_SECONDS)
        # A large correction changes the texture as a cut would, so the test for cuts looks at the face without it.
        uncorrected = self._texture_at(self._shape) if error * share > _URGENT_ERROR else None
        step = self._error * share
        self._shape += step
        self._error -= step
        self._sighted += travel + error * share
        self._look(frame)
        self._position = (
            self._position[0] + (self._pose[0] - x) / width,
            self._position[1] + (self._pose[1] - y) / width,
        )
        # Only motion from before this frame excuses a change: a cut looks like motion too.
        upheaval, self._last_travel = self._last_travel + min(error * share, _URGENT_ERROR), travel
        changed, self._jumped = self._continuity.check(self._texture, self._sight.weight, upheaval, uncorrected)
        if with_mesh or changed or self._jumped:
            self._consult_mesh(frame, time, changed or self._jumped)

    def _consult_mesh(self, frame: Frame, time: float, changed: bool) -> None:
        self._schedule.restart(time)
        self._travel, self._consulted = 0.0, time
        landmarks, presence = self._mesh(frame, bounding_square((self._shape + self._error)[:, LANDMARKS].T))
        if presence <= 0:
            self._refused = min(self._refused, time)
            self.lost = self._jumped or time - self._refused > self._patience
            return
        shape = atlas().shape(landmarks)
        self._error, self._refused = shape - self._shape, math.inf
        # The mesh loses a face that turns far enough, which flow can still follow.
        turned = math.hypot(*pose_of(shape)[3:5]) > PROFILE_RADIANS
        self._patience = _UNCONFIRMED_PROFILE_SECONDS if turned else _UNCONFIRMED_SECONDS
        if changed or self._identity.due(time):
            self._check_identity(Sighting.of(frame, landmarks, presence), time, changed)

    def _check_identity(self, found: Sighting, time: float, changed: bool) -> None:
        alike = self._identity.likeness(found, changed)
        new_pose = not (self._identity.knows_pose(found) or self._identity.doubted or changed)
        if new_pose or alike >= (SAME_PERSON if self._jumped else STRANGER):
            self._identity.accept(found, time)
            if not self._identity.seems_covered(found):
                self._confirmed = bounding_square(found.landmarks)
        elif changed:
            self.lost = True
        elif found.clear:
            self.lost = self._identity.doubt(found, time) >= _CHANGED_SECONDS
