"""What a relit video is measured by. Both videos are decoded, and read through masks that the relighter never sees."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.signal import butter, hilbert, sosfiltfilt

from rppg_engine.engine import Tick
from rppg_engine.nodes.face.mesh import NOT_SKIN, OUTLINE, bounding_square
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.face.tracker import FaceTracker
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import crop, square, to_rgb
from rppg_engine.training.relight.reading import frames_of

Signal = NDArray[np.float64]
Extractor = Callable[[Signal, float], Signal]

REGIONS = ("face", "forehead", "cheek", "neck", "background")
GRID_HZ = 30.0
WINDOW_SECONDS = 5
_BAND_HZ = (0.7, 3.5)
_SIDE = 128
_FIDELITY_EVERY = 13
_BESIDE_HZ = (-0.4, -0.3, -0.2, 0.2, 0.3, 0.4)
_FOREHEAD = [103, 67, 109, 10, 338, 297, 332, 333, 299, 337, 151, 108, 69, 104]
_CHEEK = [117, 118, 101, 36, 206, 207, 187, 123]
_CHIN = 152
_CORNERS = 60


def read_regions(path: Path) -> dict[str, Signal]:
    """The mean colour (3, samples) of each of `REGIONS` in view, on an even grid from time 0. Empty without a face.

    With the face comes `motion` (2, samples): how far points on it have moved across and down, in pixels.
    Each video is tracked by itself: landmarks from the original sway with its pulse, and would carry that across.
    """
    tracker = FaceTracker(max_faces=1)
    tracker.open()
    times, colours, places, end = [], [], [], 0.0
    points = _Points()
    for frame in frames_of(path):
        end = frame.time
        for face in tracker.process(frame, Tick(time=frame.time)).values():
            if isinstance(face, Face):
                times.append(frame.time)
                colours.append(_colours(frame, face))
                places.append(points.follow(frame, face))
    grid, regions = np.arange(0, end + 1e-6, 1 / GRID_HZ), {}
    for name, trace in zip(REGIONS, np.reshape(colours, (-1, len(REGIONS), 3)).transpose(1, 2, 0), strict=True):
        seen = np.array(times)[known := np.isfinite(trace[0])]
        if len(seen) and np.ptp(seen) >= WINDOW_SECONDS and known.mean() > 0.9:
            regions[name] = np.array([np.interp(grid, seen, channel[known]) for channel in trace])
    if "face" in regions:
        regions["motion"] = np.array([np.interp(grid, times, axis) for axis in np.transpose(places)])
    return regions


class _Points:
    """Corners on the face, followed by Lucas-Kanade, as Balakrishnan et al. (2013) read a pulse from the head."""

    def __init__(self) -> None:
        self._grey: NDArray[np.uint8] | None = None
        self._corners: Any = None
        self._place = np.zeros(2)

    def follow(self, frame: Frame, face: Face) -> Signal:
        """The sum so far of the points' mean movement."""
        grey = np.asarray(cv2.cvtColor(to_rgb(frame), cv2.COLOR_RGB2GRAY), np.uint8)
        if self._corners is not None and self._grey is not None and self._grey.shape == grey.shape:
            moved, found, _ = cv2.calcOpticalFlowPyrLK(self._grey, grey, self._corners, None)
            if (kept := found[:, 0] > 0).any():
                self._place = self._place + (moved - self._corners)[kept, 0].mean(axis=0)
            self._corners = moved[kept]
        if self._corners is None or len(self._corners) < _CORNERS / 4:
            inside = cv2.fillPoly(np.zeros_like(grey), [face.landmarks[OUTLINE, :2].astype(np.int32)], 255)
            self._corners = cv2.goodFeaturesToTrack(grey, _CORNERS, 0.01, face.width / 30, mask=inside)
        self._grey = grey
        return self._place


def fidelity(original: Path, copy: Path) -> tuple[float, float]:
    """PSNR in dB and SSIM, in RGB, over whole frames spread through two videos."""
    pairs = islice(zip(frames_of(original), frames_of(copy), strict=True), None, None, _FIDELITY_EVERY)
    pictures = ((to_rgb(first).astype(np.float32), to_rgb(second).astype(np.float32)) for first, second in pairs)
    error, similarity = np.mean([(float(np.mean((a - b) ** 2)), ssim(a, b)) for a, b in pictures], axis=0)
    return float(10 * np.log10(255**2 / max(error, 1e-5))), float(similarity)


def ssim(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """Wang et al. 2004 with its Gaussian window, averaged over the channels of two pictures in 0 to 255."""
    a, b, aa, bb, ab = (
        cv2.GaussianBlur(part, (11, 11), 1.5) for part in (first, second, first**2, second**2, first * second)
    )
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    return float(
        np.mean((2 * a * b + c1) * (2 * (ab - a * b) + c2) / ((a**2 + b**2 + c1) * (aa + bb - a**2 - b**2 + c2)))
    )


def in_band(signal: Signal, band_hz: tuple[float, float] = _BAND_HZ) -> Signal:
    return np.asarray(sosfiltfilt(butter(3, band_hz, "bandpass", fs=GRID_HZ, output="sos"), signal, padlen=60))


def peak_bpm(pulse: Signal) -> float:
    """The tallest line of the spectrum, with no tracking and no abstaining, as in the paper."""
    hertz = np.fft.rfftfreq(2**14, 1 / GRID_HZ)
    power = np.abs(np.fft.rfft(in_band(pulse) * np.hanning(len(pulse)), 2**14))
    return float(60 * hertz[np.argmax(power * (hertz >= _BAND_HZ[0]) * (hertz <= _BAND_HZ[1]))])


def window_rates(rgb: Signal, extractor: Extractor) -> Signal:
    """The rate in each window of `WINDOW_SECONDS`, a second apart."""
    length, hop = round(WINDOW_SECONDS * GRID_HZ), round(GRID_HZ)
    starts = range(0, rgb.shape[-1] - length + 1, hop)
    return np.array([peak_bpm(extractor(rgb[:, start : start + length], GRID_HZ)) for start in starts])


def without(signal: Signal, target: Signal) -> Signal:
    """`signal` in the pulse band, with `target` regressed out at any phase."""
    analytic = hilbert(in_band(target))
    columns = np.column_stack([analytic.real, analytic.imag])
    return np.asarray(in_band(signal) - columns @ np.linalg.lstsq(columns, in_band(signal))[0])


def amplitude(signal: Signal, pulse: Signal, shift_hz: float = 0.0) -> float:
    """How much of `pulse`, at any phase and moved by `shift_hz`, is in `signal`."""
    probe = hilbert(pulse) * np.exp(2j * np.pi * shift_hz * np.arange(len(pulse)) / GRID_HZ)
    return float(np.abs(signal @ probe) / (pulse @ pulse))


class Remnant(NamedTuple):
    down_db: float
    """How far the old pulse fell."""
    floor_db: float
    """How far it can be seen to fall: the same reading beside the old rate, where there is only noise."""
    correlation: float


def remnant(before: Signal, after: Signal, old: Signal, target: Signal) -> Remnant:
    """What is left of the pulse `old` in an extractor's output, once `target` is regressed out."""
    was, left = amplitude(in_band(before), old), without(after, target)
    floor = np.sqrt(np.mean([amplitude(left, old, shift) ** 2 for shift in _BESIDE_HZ]))
    down_db, floor_db = 20 * np.log10(was / np.array([amplitude(left, old), floor]))
    return Remnant(float(down_db), float(floor_db), float(abs(np.corrcoef(left, old)[0, 1])))


def _colours(frame: Frame, face: Face) -> Signal:
    """(regions, 3). A region that is mostly outside the picture is NaN."""
    landmarks = face.landmarks
    x, y, side, angle = bounding_square(landmarks)
    placement = square(x, y, 2 * side, angle, _SIDE)
    points = cv2.transform(landmarks[None, :, :2], cv2.invertAffineTransform(placement))[0]
    neck = points[_CHIN] + _SIDE / 2 * np.array([[-0.17, 0.04], [0.17, 0.04], [0.17, 0.16], [-0.17, 0.16]])
    corner = _SIDE * np.array([[0, 0], [0.12, 0], [0.12, 0.12], [0, 0.12]])
    skin = _area(points[OUTLINE]) * (1 - _area(*(points[part] for part in NOT_SKIN)))
    masks = np.array([skin, *map(_area, (points[_FOREHEAD], points[_CHEEK], neck, corner))]).reshape(len(REGIONS), -1)
    pixels = crop(frame, placement, (_SIDE, _SIDE)).reshape(-1, 3).astype(float)
    # Outside the picture a crop is black, though from YUV only to within rounding.
    visible = masks * (pixels.max(axis=-1) > 0.5)
    means = visible @ pixels / np.maximum(visible.sum(axis=-1, keepdims=True), 1e-9)
    means[visible.sum(axis=-1) < 0.2 * masks.sum(axis=-1)] = np.nan
    return np.asarray(means)


def _area(*outlines: NDArray[np.floating]) -> NDArray[np.float32]:
    """Drawn large and shrunk, so that it moves smoothly with the outlines."""
    mask = np.zeros((4 * _SIDE, 4 * _SIDE), np.uint8)
    for outline in outlines:
        cv2.fillPoly(mask, [np.rint(outline * 64 + 24).astype(np.int32)], 255, shift=4)
    return cv2.resize(mask, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / np.float32(255)
