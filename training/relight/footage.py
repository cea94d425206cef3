"""Training footage: aligned faces with their true pulse, which is recorded, implanted in real video or rendered."""

import multiprocessing
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Tick, UsageError
from rppg_engine.engine.context import usable_cores
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.face.tracker import FaceTracker
from rppg_engine.nodes.relight.alignment import Aligned, align, middle
from rppg_engine.nodes.relight.network import PULSE_UNIT
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.filters import band_pass
from rppg_engine.nodes.simulation.implant import Blood, SkinChart, chart_of
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.simulation.scene import STILL, Scene, Subject
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import to_rgb
from rppg_engine.training.datasets.portraits import people
from rppg_engine.training.datasets.videos import Clip, Kind, load_clips
from rppg_engine.training.relight.losses import BAND_HZ
from rppg_engine.training.relight.reading import frames_of

CLIP_FRAMES = 150
CLIP_STRIDE = 30
_RENDERED_SECONDS = 6.0
_LONGEST_TAKE_FRAMES = 900
_FASTEST_HZ = 31.0
# The RMS in green: from a faint real pulse to a strong target, since the encoder has to read both.
_DEPTHS = (0.002, 0.01)


@dataclass(frozen=True)
class Take:
    """An unbroken run of one aligned face."""

    person: str
    kind: Kind
    pictures: Path
    """A file of float16, (frames, side, side, 3)."""
    skin: Floats
    """(side, side)"""
    pulse: Floats
    """(frames,): band-passed, in the networks' unit."""
    signature: Floats
    """(side, side, 3): the relative change in colour for a pulse of 1."""
    rate_hz: float

    def clip_starts(self) -> range:
        return range(0, len(self.pulse) - CLIP_FRAMES + 1, CLIP_STRIDE)


class _Seen(NamedTuple):
    time: float
    aligned: Aligned
    chart: SkinChart | None
    """Placed on the aligned picture."""


Job: TypeAlias = Callable[[int, Path], list[Take]]
"""Makes the takes of one video, given the aligned face's side and a folder of its own."""


def recorded(path: Path) -> list[Job]:
    """The clips of a data set or manifest that have a PPG."""
    return [partial(_recorded, clip) for clip in load_clips(path) if clip.reference.ppg is not None]


def implanted(videos: Sequence[Path], pulses: int, seed: int) -> list[Job]:
    """Every face of each video, with several pulses in turn. Names that agree up to the first - are one person's."""
    return [partial(_implanted, video, pulses, (seed, index)) for index, video in enumerate(videos)]


def rendered(folder: Path, seed: int) -> list[Job]:
    """A short scene of each portrait, leaving out the people who are held out."""
    random = np.random.default_rng(seed)
    jobs: list[Job] = []
    for person in people(folder, "tuning"):
        for portrait in person.portraits:
            rhythm = _random_rhythm(random)
            scene = Scene(
                (Subject(portrait, rhythm, strength=random.uniform(*_DEPTHS)),),
                _RENDERED_SECONDS,
                face_width=random.uniform(90, 130),
                motion=random.choice([STILL, STILL, 0.25, 0.6]),
                light=random.uniform(0.6, 1.05),
                flicker=random.choice([0, 0, 0.01]),
                flicker_hz=random.uniform(0.7, 3),
                seed=int(random.integers(2**31)),
            )
            jobs.append(partial(_rendered, person.id, scene, rhythm))
    return jobs


def takes(jobs: Sequence[Job], side: int, folder: Path) -> list[Take]:
    """Run the jobs on all cores. The pictures are kept in `folder`."""
    folders = [folder / str(index) for index in range(len(jobs))]
    for each in folders:
        each.mkdir()
    if len(jobs) > 1:
        workers = min(len(jobs), usable_cores())
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            made = list(pool.map(operator.call, jobs, [side] * len(jobs), folders))
    else:
        made = [job(side, each) for job, each in zip(jobs, folders, strict=True)]
    if not any(made):
        raise UsageError(f"found no face that stays in view for {CLIP_FRAMES} frames and has a PPG")
    return [take for each in made for take in each]


def _random_rhythm(random: np.random.Generator) -> Rhythm:
    harmonics = (1.0, random.uniform(0.1, 0.5), random.uniform(0, 0.2))
    return Rhythm(random.uniform(45, 165), harmonics=harmonics, variability=0.03)


def _recorded(clip: Clip, side: int, folder: Path) -> list[Take]:
    times, ppg = clip.reference.times, clip.reference.ppg
    assert times is not None
    assert ppg is not None
    frames = (frame for frame in frames_of(clip.video) if times[0] <= frame.time <= times[-1])

    def pulse(at: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.interp(at, times, ppg)

    return [take for run in _runs(frames, side) for take in _take(clip.person, clip.kind, run, pulse, folder)]


def _rendered(person: str, scene: Scene, rhythm: Rhythm, side: int, folder: Path) -> list[Take]:
    frames = (replace(Frame.from_rgb(rgb), time=time) for time, rgb in Renderer(scene).frames())
    return [take for run in _runs(frames, side) for take in _take(person, "rendered", run, rhythm, folder)]


def _implanted(video: Path, pulses: int, seed: tuple[int, int], side: int, folder: Path) -> list[Take]:
    random, person = np.random.default_rng(seed), video.stem.partition("-")[0]
    made: list[Take] = []
    for run in _runs(frames_of(video), side, faces=4, charted=True):
        for _ in range(pulses):
            rhythm = _random_rhythm(random)
            blood = Blood(rhythm, random.uniform(*_DEPTHS), random)
            made += _take(person, "implanted", run, rhythm, folder, blood)
    return made


def _runs(frames: Iterable[Frame], side: int, faces: int = 1, charted: bool = False) -> Iterator[list[_Seen]]:
    """Each stretch of one track that is long enough for a clip, at no more than about 30 frames a second."""
    tracker = FaceTracker(max_faces=faces)
    tracker.open()
    runs: dict[int, list[_Seen]] = {}
    last = -np.inf
    for frame in frames:
        if frame.time - last < 1 / _FASTEST_HZ - frame.duration / 4:
            continue
        last, tracks = frame.time, tracker.process(frame, Tick(time=frame.time))
        found = {number: face for number, face in tracks.items() if isinstance(face, Face)}
        for number in [
            number for number, run in runs.items() if number not in found or len(run) >= _LONGEST_TAKE_FRAMES
        ]:
            if len(run := runs.pop(number)) >= CLIP_FRAMES:
                yield run
        rgb = to_rgb(frame) if charted and found else None
        for number, face in found.items():
            aligned, chart = align(frame, face.landmarks, side), None
            if rgb is not None:
                chart = chart_of(rgb, face)
                placement = cv2.invertAffineTransform(aligned.placement) @ np.vstack([chart.placement, [0, 0, 1]])
                chart = chart._replace(placement=placement)
            runs.setdefault(number, []).append(_Seen(frame.time, aligned, chart))
    yield from (run for run in runs.values() if len(run) >= CLIP_FRAMES)


def _take(
    person: str,
    kind: Kind,
    run: list[_Seen],
    pulse: Callable[[NDArray[np.float64]], NDArray[np.float64]],
    folder: Path,
    blood: Blood | None = None,
) -> Iterator[Take]:
    """Nothing, if the pulse does not show. With `blood`, it is painted on first."""
    times = np.array([seen.time for seen in run])
    pictures = pulsing = np.stack([seen.aligned.picture for seen in run])
    skin = np.mean([seen.aligned.skin for seen in run], axis=0)
    rate_hz, ppg = float((len(times) - 1) / np.ptp(times)), pulse(times)
    if np.ptp(ppg) == 0 or not skin.any():
        return
    if blood:
        plain = pictures.copy()
        for picture, seen in zip(pictures, run, strict=True):
            assert seen.chart
            blood.paint(picture, seen.chart, seen.time)
        pulsing = pictures - plain
    shape = band_pass(ppg - ppg.mean(), rate_hz, *BAND_HZ)
    # Regressing each pixel on the PPG shows where this pulse is and how strong. The taper keeps drift out.
    probe = shape * np.hanning(len(shape))
    probe -= probe.mean()
    slopes = np.tensordot(probe / (probe @ shape), pulsing, 1) / (pictures.mean(axis=0) + 0.03)
    slopes = cv2.GaussianBlur(slopes * skin[..., None], (0, 0), len(skin) / 16)
    # A pulse's size is the one in the middle of the face, since the mask also takes in hair and clothes.
    strength = -slopes[middle(len(skin))][..., 1].mean() / PULSE_UNIT
    if strength > 0:
        signature = np.clip(slopes / strength, -3 * PULSE_UNIT, 3 * PULSE_UNIT).astype(np.float32)
        np.save(path := folder / f"{len(list(folder.iterdir()))}.npy", pictures.astype(np.float16))
        yield Take(person, kind, path, skin, (shape * strength).astype(np.float32), signature, rate_hz)
