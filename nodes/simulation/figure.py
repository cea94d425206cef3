"""One person, ready to draw. All that varies is a weighted sum of fixed pictures, so a frame costs a sum and a warp."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.simulation import optics
from rppg_engine.nodes.simulation.portrait import CHEEKS, FOREHEAD, NOSE_TIP, load_portrait
from rppg_engine.nodes.simulation.scene import Scene, Subject

# RMS at a motion of 1: yaw, pitch and roll in radians, x and y in face widths, and relative size.
_POSE_RMS = np.array([math.radians(10), math.radians(5), math.radians(3), 0.05, 0.025, 0.015])
_MOTION_HZ, _MOTION_KNEE_HZ, _MOTION_TONES = (0.03, 3.0), 0.25, 60
_NOD_RADIANS = math.radians(3)
_SLOPE_SECONDS = 0.06
_HEAD_BREATH = 0.3  # of the shoulders' rise; the neck takes up the rest


class Figure:
    """A subject in a column of the frame, `size` pixels large."""

    def __init__(self, subject: Subject, scene: Scene, size: tuple[int, int], random: np.random.Generator) -> None:
        self._subject, self._nod_hz, self._trajectory = subject, scene.nod_hz, scene.trajectory
        portrait = load_portrait(subject.portrait)
        face_width = scene.face_width or min(0.45 * size[1], 0.6 * size[0])
        middle = (portrait.landmarks.min(axis=0) + portrait.landmarks.max(axis=0)) / 2
        centre = np.array(size) * (0.5, 0.47) + np.array(subject.shift) * face_width
        scale = face_width / portrait.face_width
        self.still = _place(portrait.rgb.astype(np.float32), scale, centre - scale * middle, size)
        self.still_skin = _place(portrait.skin, scale, centre - scale * middle, size, cv2.BORDER_CONSTANT)

        rows, columns = np.indices(size[::-1], np.float32)
        x, y = (columns - centre[0]) / face_width, (rows - centre[1]) / face_width
        share = optics.head_share(x, y)
        lift = np.maximum(np.clip((y - 0.5) / 0.4, 0, 1), _HEAD_BREATH * share) * (subject.breath is not None)
        changing = (share > 0) | (lift > 0) | (self.still_skin > 0.01)
        left, top, width, height = cv2.boundingRect(changing.astype(np.uint8))
        self.box = np.s_[top : top + max(height, 2), left : left + max(width, 2)]
        """The part of the column that ever changes."""
        x, y, share, picture, skin = (whole[self.box] for whole in (x, y, share, self.still, self.still_skin))

        points = (portrait.landmarks - middle) / portrait.face_width
        blood = subject.strength * skin * optics.perfusion(x, y, points[[*CHEEKS, FOREHEAD]], random)
        darkening = -picture * blood[..., None] * optics.pulse_colour(portrait.colour, random)
        depth = optics.head_depth(x, y, points[NOSE_TIP])
        # The wall behind the head does not turn.
        solid = np.maximum(np.clip(depth * 12, 0, 1), skin * share)[..., None]
        shades = [change * solid for change in optics.shading(picture, skin, depth * face_width, random)]
        # A pulse that is late by d is nearly the pulse less d times its slope.
        lateness = -darkening * optics.pulse_delay(x, y, random.spawn(1)[0])[..., None]
        self._pictures = np.stack([picture, darkening, lateness, *shades], dtype=np.float32).reshape(5, -1)
        self._shape = picture.shape
        fields = [np.indices(x.shape)[1], np.indices(x.shape)[0], depth, share, share * x, share * y, lift[self.box]]
        self._fields = np.stack(fields, dtype=np.float32).reshape(7, -1)
        self._fields[2:] *= face_width

        # Many tones at random frequencies: a spectrum that falls smoothly and reaches into the pulse band.
        lowest, highest = np.log(_MOTION_HZ)
        hz = np.exp(random.uniform(lowest, highest, (6, _MOTION_TONES)))
        amplitudes = np.sqrt(hz) / (1 + (hz / _MOTION_KNEE_HZ) ** 2)
        amplitudes *= (scene.motion * _POSE_RMS / np.sqrt((amplitudes**2).sum(axis=1) / 2))[:, None]
        self._tones = amplitudes, 2 * np.pi * hz, random.uniform(0, 2 * np.pi, hz.shape)

    def pose(self, time: float) -> NDArray[np.float64]:
        """Yaw, pitch, roll, x, y and change of size."""
        amplitudes, angular, phases = self._tones
        pose: NDArray[np.float64] = (amplitudes * np.sin(angular * time + phases)).sum(axis=1)
        pose[1] += _NOD_RADIANS * math.sin(2 * math.pi * self._nod_hz * time)
        if self._trajectory:
            pose += self._trajectory(time)
        if self._subject.pulse and self._subject.recoil:
            pose[4] += self._subject.recoil * self._subject.pulse(time + optics.RECOIL_LEAD_SECONDS)
        return pose

    def draw(self, time: float) -> Floats:
        """The picture inside `box`."""
        pose = self.pose(time)
        pulse = self._subject.pulse or np.zeros_like
        before, volume, after = pulse(time + _SLOPE_SECONDS * np.array([-0.5, 0, 0.5]))
        weights = np.array([1, volume, (after - before) / _SLOPE_SECONDS, *np.sin(pose[:2])], np.float32)
        return self._warp((weights @ self._pictures).reshape(self._shape), pose, time)

    def skin(self, time: float) -> Floats:
        """The skin inside `box`."""
        return self._warp(self.still_skin[self.box], self.pose(time), time)

    def _warp(self, picture: Floats, pose: NDArray[np.float64], time: float) -> Floats:
        breath = self._subject.breath
        if not pose.any() and not breath:
            return picture
        yaw, pitch, roll, x, y, size = pose
        across = [1, 0, -math.sin(yaw), -x, -size, roll, 0]
        down = [
            0,
            1,
            -math.sin(pitch),
            -y,
            -roll,
            -size,
            self._subject.breath_depth * float(breath(time)) if breath else 0,
        ]
        columns, rows = (np.array([across, down], np.float32) @ self._fields).reshape(2, *self._shape[:2])
        return np.asarray(cv2.remap(picture, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def _place(
    picture: Floats, scale: float, offset: Floats, size: tuple[int, int], border: int = cv2.BORDER_REPLICATE
) -> Floats:
    if scale < 1:
        picture = np.asarray(cv2.GaussianBlur(picture, (0, 0), 0.4 / scale))
    placement = np.array([[scale, 0, offset[0]], [0, scale, offset[1]]])
    return np.asarray(cv2.warpAffine(picture, placement, size, borderMode=border))
