"""Pictures of a person with a given pulse, before the light and the camera: real footage, or an animated portrait."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pulse.recorded import Recording
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.simulation.implant import DEPTH_RANGE, Blood, SkinChart, charted_frames
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.simulation.scene import Scene, Subject
from rppg_engine.nodes.simulation.trajectory import Trajectory
from rppg_engine.nodes.video.sampling import square

_WIDEST_FACE = 200  # pixels. The time to code a clip grows with its area
_FRAME_WIDTHS = (2.0, 1.9)  # the frame around a face, in face widths
_LONGEST_SECONDS, _SHORTEST_SECONDS = 30.0, 4.0
_FASTEST_FPS = 31.0


class Shot(NamedTuple):
    time: float
    picture: Floats
    head: tuple[float, float, float]
    """x, y and face width, in pixels."""


class Crop(NamedTuple):
    """One person's part of a real video."""

    fps: float
    pictures: list[NDArray[np.uint8]]
    charts: list[SkinChart]


def read_crops(video: Path) -> list[Crop]:
    """One for each face that stays for some seconds. The frame stands still, where the face was first seen."""
    places: dict[int, tuple[NDArray[np.float64], tuple[int, int], float]] = {}
    tracks: dict[int, list[tuple[float, NDArray[np.uint8], SkinChart]]] = defaultdict(list)
    for time, rgb, charts in charted_frames(video, _FASTEST_FPS):
        if time > _LONGEST_SECONDS:
            break
        for number, chart in charts.items():
            scale = min(1, _WIDEST_FACE / chart.face_width)
            if number not in places:
                side = round(1.2 * _FRAME_WIDTHS[0] * chart.face_width * scale)
                places[number] = square(chart.centre[0], chart.centre[1], side / scale, 0, side), (side, side), scale
            placement, size, scale = places[number]
            smooth = rgb if scale > 0.8 else cv2.GaussianBlur(rgb, (3, 3), 0.4 / scale)
            picture = cv2.warpAffine(smooth, placement, size, None, cv2.WARP_INVERSE_MAP | 1, cv2.BORDER_REPLICATE)
            tracks[number].append(
                (time, np.asarray(picture), _moved(chart, np.asarray(cv2.invertAffineTransform(placement))))
            )
    crops = [
        Crop((len(times) - 1) / (times[-1] - times[0]), list(pictures), list(charts))
        for times, pictures, charts in (zip(*track, strict=True) for track in tracks.values())
        if times[-1] - times[0] >= _SHORTEST_SECONDS
    ]
    if not crops:
        raise UsageError(f"{video}: no face stays in view for {_SHORTEST_SECONDS:g} s")
    return crops


def implanted(crop: Crop, pulse: Recording | None, seconds: float, random: np.random.Generator) -> Iterator[Shot]:
    """`crop` at another size, tint and speed. Play reverses at random, which scatters any pulse of its own."""
    own_width = float(np.median([chart.face_width for chart in crop.charts]))
    width = np.clip(_face_width(random), 0.6 * own_width, 1.3 * own_width)
    size = _frame_size(width)
    scale = width / own_width * np.array([random.choice([-1, 1]), 1])
    centre = np.median([chart.centre for chart in crop.charts], axis=0)
    move = np.column_stack([np.diag(scale), np.array(size) / 2 - scale * centre])
    tint = np.diag(random.uniform(0.5, 1.1) * random.uniform(0.9, 1.05, 3))
    blood = Blood(pulse, _depth(random), random, _recoil(random)) if pulse else None

    stride = 2 if random.random() < 0.2 and crop.fps > 20 else 1
    fps = min(crop.fps * random.uniform(0.75, 1.25), _FASTEST_FPS) / stride
    index, direction, turning = int(random.integers(len(crop.pictures))), stride, 1 / (fps * random.uniform(1.5, 6))
    for frame in range(round(seconds * fps)):
        if random.random() < turning:
            direction = -direction
        if not 0 <= index + direction < len(crop.pictures):
            direction = -direction
        index += direction
        placed = cv2.warpAffine(crop.pictures[index], move, size, borderMode=cv2.BORDER_REPLICATE)
        picture = np.asarray(cv2.transform(placed.astype(np.float32), tint), np.float32)
        chart = _moved(crop.charts[index], move)
        if blood:
            blood.paint(picture, chart, frame / fps)
        yield Shot(frame / fps, picture, (chart.centre[0], chart.centre[1], chart.face_width))


def rendered(
    portrait: Path,
    trajectories: Sequence[Trajectory],
    pulse: Recording | None,
    nod_hz: float,
    seconds: float,
    random: np.random.Generator,
) -> Iterator[Shot]:
    """A photograph, someone who keeps still, someone who talks, or someone who moves as a real head did."""
    width, kind = _face_width(random), random.random()
    motion = 0.0 if kind < 0.12 else random.uniform(0.03, 0.2) if kind < 0.5 or kind > 0.7 else random.uniform(0.3, 1.2)
    trajectory = None
    if trajectories and kind > 0.7:
        real = trajectories[int(random.integers(len(trajectories)))]
        start = random.integers(len(real.times) // 2)
        times = (real.times[start:] - real.times[start]) * random.uniform(0.8, 1.4)
        trajectory = Trajectory(real.name, times, real.poses[:, start:] * random.uniform(0.5, 1))
    elif nod_hz and kind < 0.3:  # A rhythm of another size and direction: a shake of the head, or a walk.
        times = np.arange(0, seconds + 1, 0.02)
        sizes = random.normal(0, 0.03 * random.random(), 6) * [1, 1, 0.5, 1, 1, 0.2]
        trajectory, nod_hz = Trajectory("", times, np.outer(sizes, np.sin(2 * np.pi * nod_hz * times))), 0.0
    subject = Subject(portrait, pulse, 1.2 * _depth(random), recoil=_recoil(random))
    size, fps = _frame_size(width), float(random.choice([30, 25, 20, 15], p=[0.55, 0.2, 0.1, 0.15]))
    seed = int(random.integers(2**31))
    scene = Scene((subject,), seconds, size, fps, width, motion, trajectory=trajectory, nod_hz=nod_hz, seed=seed)
    renderer, light = Renderer(scene), np.float32(1 if random.random() < 0.5 else random.uniform(0.4, 1.05))
    for time in scene.times().tolist():
        yield Shot(time, renderer.picture(time) * light, (size[0] / 2, 0.47 * size[1], width))


def _moved(chart: SkinChart, move: NDArray[np.float64]) -> SkinChart:
    return chart._replace(placement=move @ np.vstack([chart.placement, [0, 0, 1]]))


def _face_width(random: np.random.Generator) -> float:
    return float(np.clip(random.normal(130, 30), 60, _WIDEST_FACE))


def _frame_size(face_width: float) -> tuple[int, int]:
    across, down = (16 * round(widths * face_width / 16) for widths in _FRAME_WIDTHS)
    return across, down


def _depth(random: np.random.Generator) -> float:
    return random.uniform(*DEPTH_RANGE) if random.random() < 0.92 else random.uniform(DEPTH_RANGE[1], 0.012)


def _recoil(random: np.random.Generator) -> float:
    """Up to 0.2 mm RMS on a face 15 cm wide."""
    return max(random.uniform(-0.0007, 0.0014), 0)
