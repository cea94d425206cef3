"""Training footage: aligned faces with their true pulse, from a data set or rendered from portraits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Tick, UsageError
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.face.tracker import FaceTracker
from rppg_engine.nodes.relight.alignment import Aligned, align
from rppg_engine.nodes.relight.network import PULSE_UNIT
from rppg_engine.nodes.signal.filters import band_pass
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.simulation.scene import STILL, Scene, Subject
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Floats
from rppg_engine.training.datasets.portraits import people
from rppg_engine.training.datasets.videos import load_clips
from rppg_engine.training.relight.losses import BAND_HZ
from rppg_engine.training.relight.reading import frames_of

CLIP_FRAMES = 150
CLIP_STRIDE = 30
_RENDERED_SECONDS = 6.0
_LONGEST_TAKE_FRAMES = 900


@dataclass(frozen=True)
class Recording:
    """One person on video, with a PPG at rising times."""

    person: str
    frames: Iterable[Frame]
    times: NDArray[np.float64]
    ppg: NDArray[np.float64]


@dataclass(frozen=True)
class Take:
    """An unbroken run of one aligned face."""

    person: str
    pictures: NDArray[np.float16]
    """(frames, side, side, 3), mapped from disk."""
    skin: Floats
    """(side, side)"""
    pulse: Floats
    """(frames,): band-passed, in the networks' unit."""
    signature: Floats
    """(side, side, 3): the relative change in colour for a pulse of 1."""
    rate_hz: float

    def clip_starts(self) -> range:
        return range(0, len(self.pulse) - CLIP_FRAMES + 1, CLIP_STRIDE)


def recorded(path: Path) -> Iterator[Recording]:
    """The clips of UBFC-rPPG, PURE or a manifest that have a PPG."""
    for clip in load_clips(path):
        if clip.reference.times is not None and clip.reference.ppg is not None:
            yield Recording(clip.person, frames_of(clip.video), clip.reference.times, clip.reference.ppg)


def rendered(folder: Path, seed: int) -> Iterator[Recording]:
    """A short scene of each portrait, leaving out the people who are held out."""
    random = np.random.default_rng(seed)
    for person in people(folder, "tuning"):
        for portrait in person.portraits:
            harmonics = (1.0, random.uniform(0.1, 0.5), random.uniform(0, 0.2))
            rhythm = Rhythm(random.uniform(45, 165), harmonics=harmonics, variability=0.03)
            scene = Scene(
                (Subject(portrait, rhythm, strength=random.uniform(0.002, 0.01)),),
                _RENDERED_SECONDS,
                face_width=random.uniform(90, 130),
                motion=random.choice([STILL, STILL, 0.25, 0.6]),
                light=random.uniform(0.6, 1.05),
                flicker=random.choice([0, 0, 0.01]),
                flicker_hz=random.uniform(0.7, 3),
                seed=int(random.integers(2**31)),
            )
            yield Recording(person.id, _rendered_frames(scene), scene.times(), rhythm(scene.times()))


def takes(recordings: Iterable[Recording], side: int, folder: Path) -> Iterator[Take]:
    """Track and align the largest face of each recording. The pictures are kept in `folder`."""
    tracker = FaceTracker(max_faces=1)
    tracker.open()
    count = 0
    for recording in recordings:
        tracker.reset()
        for run in _runs(recording, tracker, side):
            if len(run) >= CLIP_FRAMES and (take := _take(recording, run, folder / f"{count}.npy")):
                count += 1
                yield take
    if not count:
        raise UsageError(f"found no face that stays in view for {CLIP_FRAMES} frames and has a PPG")


def _rendered_frames(scene: Scene) -> Iterator[Frame]:
    for time, rgb in Renderer(scene).frames():
        yield replace(Frame.from_rgb(rgb), time=time)


def _runs(recording: Recording, tracker: FaceTracker, side: int) -> Iterator[list[tuple[float, Aligned]]]:
    run: list[tuple[float, Aligned]] = []
    known = None
    for frame in recording.frames:
        number, face = next(iter(tracker.process(frame, Tick(time=frame.time)).items()), (None, None))
        usable = isinstance(face, Face) and recording.times[0] <= frame.time <= recording.times[-1]
        if not usable or number != known or len(run) == _LONGEST_TAKE_FRAMES:
            yield run
            run, known = [], number
        if usable and isinstance(face, Face):
            run.append((frame.time, align(frame, face.landmarks, side)))
    yield run


def _take(recording: Recording, run: list[tuple[float, Aligned]], path: Path) -> Take | None:
    times = np.array([time for time, _ in run])
    pictures = np.stack([aligned.picture for _, aligned in run])
    skin = np.mean([aligned.skin for _, aligned in run], axis=0)
    rate_hz = float((len(times) - 1) / np.ptp(times))
    ppg = np.interp(times, recording.times, recording.ppg)
    if np.ptp(ppg) == 0 or not skin.any():
        return None
    shape = band_pass(ppg - ppg.mean(), rate_hz, *BAND_HZ)
    # Regressing each pixel on the PPG shows where this pulse is and how strong. The taper keeps drift out.
    probe = shape * np.hanning(len(shape))
    probe -= probe.mean()
    slopes = np.tensordot(probe / (probe @ shape), pictures, 1) / (pictures.mean(axis=0) + 0.03)
    slopes = cv2.GaussianBlur(slopes * skin[..., None], (0, 0), len(skin) / 16)
    strength = -slopes[..., 1].sum() / skin.sum() / PULSE_UNIT
    if strength <= 0:
        return None
    signature = np.clip(slopes / strength, -3 * PULSE_UNIT, 3 * PULSE_UNIT).astype(np.float32)
    np.save(path, pictures.astype(np.float16))
    pulse = (shape * strength).astype(np.float32)
    return Take(recording.person, np.load(path, mmap_mode="r"), skin, pulse, signature, rate_hz)
