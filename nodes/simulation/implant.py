"""Painting a known pulse on the skin in real video, which keeps its motion, light and sensor noise."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.simulation import optics
from rppg_engine.nodes.simulation.footage import tracked_frames
from rppg_engine.nodes.simulation.sensor import Sensor
from rppg_engine.nodes.simulation.skin import all_skin, bare_colour
from rppg_engine.nodes.video.sampling import square, to_bytes, to_rgb

Waveform = Callable[[NDArray[np.float64]], NDArray[np.float64]]
"""Blood volume at some times, with an RMS of 1."""

DEPTH_RANGE = (0.001, 0.005)
"""The RMS in green, as a share of the pixel value, that real faces show."""
DITHER = 0.6
"""The least noise, in 8-bit steps, under which rounding keeps a pulse smaller than one step."""
# A chart is a square picture that moves with the head, and holds the face, the ears and the neck.
_CHART_PIXELS, _CHART_WIDTHS = 128, 2.2
_Y, _X = ((np.indices((_CHART_PIXELS,) * 2, np.float32) + 0.5) / _CHART_PIXELS - 0.5) * _CHART_WIDTHS
# A wall of the skin's colour must get no pulse.
_HEAD_AND_NECK = (np.hypot(_X / 0.6, _Y / 0.9) < 1) | ((np.abs(_X) < 0.4) & (_Y > 0))
_GRID = 16
_PEAKS = np.array([[-0.25, 0.08], [0.25, 0.08], [0, -0.42]])  # the cheeks and the forehead, in face widths


class SkinChart(NamedTuple):
    """The skin around one face in one frame."""

    skin: NDArray[np.uint8]
    """(128, 128), 0 to 255."""
    placement: NDArray[np.float64]
    """(2, 3): from the chart's pixels to the frame's."""
    colour: Floats
    """(3,): the RGB of bare skin."""

    @property
    def face_width(self) -> float:
        return float(np.hypot(*self.placement[:, 0]) * _CHART_PIXELS / _CHART_WIDTHS)

    @property
    def centre(self) -> NDArray[np.float64]:
        return np.asarray(self.placement @ [(_CHART_PIXELS - 1) / 2, (_CHART_PIXELS - 1) / 2, 1])


class Blood:
    """How a pulse shows on one person. Its colour, and its strength and delay across the face, are drawn at random."""

    def __init__(self, pulse: Waveform, depth: float, random: np.random.Generator, recoil: float = 0.0) -> None:
        """`depth` is the RMS in green over the face. `recoil` is that of the head's movement, in face widths."""
        x, y = (np.asarray(cv2.resize(place, (_GRID, _GRID))) for place in (_X, _Y))
        strength = optics.perfusion(x, y, _PEAKS, random) ** random.uniform(0, 2)
        self.colour = optics.blood_colour(random)
        self._strength = depth * strength / strength[np.hypot(x / 0.5, y / 0.6) < 1].mean()
        self._delay = optics.pulse_delay(x, y, random).astype(np.float64)
        self._pulse, self._recoil = pulse, recoil * np.array([random.uniform(-0.5, 0.5), 1])

    def paint(self, picture: Floats, chart: SkinChart, time: float) -> None:
        """Change `picture` (height, width, 3) in place."""
        reach = 0.6 * _CHART_WIDTHS * chart.face_width
        left, top = np.maximum(chart.centre - reach, 0).astype(int)
        right, bottom = np.maximum(chart.centre + reach, 0).astype(int)
        if not (part := picture[top:bottom, left:right]).size:
            return
        placement, size = chart.placement - [[0, 0, left], [0, 0, top]], part.shape[1::-1]
        volume = (self._strength * self._pulse(time - self._delay) / 255).astype(np.float32)
        darkening = cv2.warpAffine(cv2.resize(volume, chart.skin.shape) * chart.skin, placement, size)
        part *= cv2.merge([1 - darkening * share for share in self.colour.tolist()])
        if self._recoil.any():
            # Far less than a pixel, so the slope of the picture gives it exactly enough.
            shift = self._recoil * chart.face_width * self._pulse(np.array(time + optics.RECOIL_LEAD_SECONDS))
            kernel = np.array([[0, shift[1], 0], [shift[0], 0, -shift[0]], [0, -shift[1], 0]], np.float32) / 2
            head = np.s_[size[1] // 8 : -size[1] // 8, size[0] // 5 : -size[0] // 5]
            part[head] += cv2.filter2D(part[head], -1, kernel)


def chart_of(rgb: NDArray[np.uint8], face: Face) -> SkinChart:
    points = face.landmarks[:, :2]
    x, y = (points.min(axis=0) + points.max(axis=0)) / 2
    placement = square(x, y, _CHART_WIDTHS * face.width, face.motion[5], _CHART_PIXELS)
    # Taken at twice the size and then averaged, so that the skin's texture is not confused with aliasing.
    double = square(x, y, _CHART_WIDTHS * face.width, face.motion[5], 2 * _CHART_PIXELS)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    large = cv2.warpAffine(rgb, double, (2 * _CHART_PIXELS,) * 2, flags=flags)
    picture = np.asarray(cv2.resize(large, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
    landmarks = cv2.transform(points[None], cv2.invertAffineTransform(placement))[0]
    width = _CHART_PIXELS / _CHART_WIDTHS
    colour = bare_colour(picture, landmarks, width)
    return SkinChart(to_bytes(255 * all_skin(picture, landmarks, width, colour) * _HEAD_AND_NECK), placement, colour)


def charted_frames(
    video: Path, max_fps: float = math.inf
) -> Iterator[tuple[float, NDArray[np.uint8], dict[int, SkinChart]]]:
    """The time and RGB picture of each frame, with the skin of each face by track number."""
    for frame, faces in tracked_frames(video, max_fps):
        rgb = to_rgb(frame)
        yield frame.time, rgb, {number: chart_of(rgb, face) for number, face in faces.items()}


def implant(
    frames: Iterator[tuple[float, NDArray[np.uint8], dict[int, SkinChart]]], blood: Blood, sensor: Sensor
) -> Iterator[tuple[float, NDArray[np.uint8]]]:
    """`charted_frames` with the pulse on every face."""
    for time, rgb, charts in frames:
        picture = rgb.astype(np.float32)
        for chart in charts.values():
            blood.paint(picture, chart, time)
        yield time, sensor(picture, time)
