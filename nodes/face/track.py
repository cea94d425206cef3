"""One face over time: optical flow moves it every frame, and the mesh model corrects it now and then."""

import math
from typing import cast

import cv2
import numpy as np

from rppg_engine.nodes.face.atlas import CELLS, LANDMARKS, LATTICE, atlas, inside_frame, lattice_of, pose_of
from rppg_engine.nodes.face.flow import ANCHORS, View
from rppg_engine.nodes.face.likeness import likeness, pattern
from rppg_engine.nodes.face.mesh import Mesh, bounding_square
from rppg_engine.nodes.face.payloads import TEXELS, Face
from rppg_engine.nodes.face.smoothing import Schedule, approach, ramp
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Floats

_TRAVEL = 0.1
_BLEND = 1.0
_SLACK = 0.03
_J = (0.3, 0.7)


class Track:
    def __init__(self, frame: Frame, time: float, landmarks: Floats, mesh: Mesh, refresh: float) -> None:
        self._mesh, self._atlas = mesh, atlas()
        self._shape = self._atlas.shape(landmarks)
        self._error = np.zeros_like(self._shape)
        self._time = self._confirmed = time
        self._schedule = Schedule(refresh)
        self._schedule.restart(time)
        self._travel = 0.0
        self._pose = pose_of(self._shape)
        self._place = np.array(self._pose[:2]) / self._pose[2]
        self._aim(frame)
        self._look(frame)
        self.runs = 0

    @property
    def landmarks(self) -> Floats:
        return self._shape[:, LANDMARKS].T

    def _aim(self, frame):
        self._aimed = self._pose[:3]
        self._view = View(frame, self._shape, self._pose[2])

    def _look(self, frame):
        width = self._pose[2]
        self._lattice = lattice_of(self._shape)
        self._texture = self._view.texture(self._lattice)
        area = self._atlas.foreshortening(self._lattice, width)
        inside = inside_frame(self._lattice, frame.size, width)
        self._visible_cells = ramp(area, *_J) * inside
        self._visible = cv2.resize(self._visible_cells, (TEXELS, TEXELS))
        area = np.maximum(area, 0) * self._atlas.outline
        self._in_frame = float(np.vdot(area, inside) / (area.sum() + 1e-6))
        self._pattern = pattern(self._texture)

    def follow(self, frame: Frame, time: float) -> bool:
        elapsed, self._time = time - self._time, time
        x, y, width = self._pose[:3]
        self._view.advance(frame)
        moved = self._view.displacement(self._shape, width, self._visible_cells.take(ANCHORS))
        self._shape = self._shape + moved
        self._travel += float(np.abs(moved[:2, -4:]).max()) / width
        if self._schedule.due(time) or self._travel > _TRAVEL:
            self.runs += 1
            self._schedule.restart(time)
            self._travel = 0
            landmarks, presence = self._mesh(frame, bounding_square((self._shape + self._error)[:, LANDMARKS].T))
            if presence > 0:
                self._confirmed = time
                self._error = self._atlas.shape(landmarks) - self._shape
            elif time - self._confirmed > 2:
                return False
        size = math.sqrt(np.vdot(self._error, self._error) / self._error.shape[1]) / width
        step = self._error * approach(elapsed * (1 + (size / _SLACK) ** 2), _BLEND)
        self._shape += step
        self._error -= step
        self._pose = pose_of(self._shape)
        self._place = self._place + ((self._pose[0] - x) / width, (self._pose[1] - y) / width)
        if math.dist(self._pose[:3], self._aimed) > 0.1 * width:
            self._aim(frame)
        before = self._pattern
        self._look(frame)
        self.like = likeness(before, self._pattern, self._visible * self._atlas.skin_area)
        return self.like > 0.3

    def face(self, background: Floats) -> Face:
        _, _, width, *angles = self._pose
        motion = np.array([*self._place, math.log(width), *angles], np.float32)
        return Face(
            self.landmarks, self._lattice, self._texture, self._visible, self._in_frame, width, motion, background
        )
