"""Making training clips. Each goes through a sensor, a real codec and the engine's own face nodes."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pulse.extractors import pos
from rppg_engine.nodes.pulse.fusion import weigh
from rppg_engine.nodes.pulse.recorded import Recording
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.simulation.clip import write_video
from rppg_engine.nodes.simulation.implant import DITHER
from rppg_engine.nodes.simulation.sensor import Sensor
from rppg_engine.nodes.simulation.trajectory import Trajectory
from rppg_engine.training.datasets.videos import Clip
from rppg_engine.training.pulse import backdrops
from rppg_engine.training.pulse.backdrops import Crop, Shot
from rppg_engine.training.pulse.lamps import Lamp
from rppg_engine.training.pulse.rhythms import HZ, Heart, draw_heart
from rppg_engine.training.pulse.traces import Traces, read_window

SECONDS = 28.0
_PULSELESS, _LAMP_WITH_PULSE, _LAMP_WITHOUT, _NODDING, _GREY, _ODD = 0.36, 0.08, 0.35, 0.18, 0.06, 0.12
_REFERENCE_SECONDS = 8.0
_SHIFTS = np.arange(-30, 31) / 30  # seconds


def implanted_clip(crop: Crop, person: str, hearts: Sequence[Heart], random: np.random.Generator) -> Traces | None:
    # The footage has noise of its own, less what its codec took.
    noise = DITHER + max(random.uniform(-1.5, 2.5), 0)
    return _clip(partial(backdrops.implanted, crop, seconds=SECONDS, random=random), noise, person, hearts, random)


def rendered_clip(
    portrait: Path,
    person: str,
    trajectories: Sequence[Trajectory],
    hearts: Sequence[Heart],
    random: np.random.Generator,
) -> Traces | None:
    nod_hz = random.uniform(0.7, 2.5) if random.random() < _NODDING else 0.0
    shots = partial(backdrops.rendered, portrait, trajectories, nod_hz=nod_hz, seconds=SECONDS, random=random)
    noise = 1.2 if random.random() < 0.4 else random.uniform(0.7, 4)
    traces = _clip(shots, noise, person, hearts, random, 0.7 if nod_hz else _PULSELESS)
    return traces._replace(cause=Status.MOTION) if traces and nod_hz and not traces.volume.any() else traces


def untouched_clip(video: Path, person: str) -> Traces | None:
    """Footage as it is, for the rhythms of speech and gesture that playing it back and forth would break up."""
    if not (seen := read_window(video)):
        return None
    nothing = np.zeros(len(seen[0]), np.float32)
    return Traces(seen[1], nothing, nothing + np.nan, Status.LOW_QUALITY, person)


def recorded_clip(clip: Clip) -> Traces | None:
    """A user's video, with the truth of its reference."""
    if not (seen := read_window(clip.video)):
        return None
    times, window = seen
    reference, half = clip.reference, _REFERENCE_SECONDS / 2
    middles = np.arange(times[0] + half, times[-1] - half + 0.1)
    bpm = np.interp(times, middles, np.array([reference.bpm(time - half, time + half) for time in middles], float))
    volume = np.zeros(len(times))
    if reference.times is not None and reference.ppg is not None and np.ptp(reference.ppg):
        # A contact sensor's clock is often off, and its pulse comes at another time than the face's.
        shifted = Recording(reference.times, reference.ppg)(times - reference.times[0] + _SHIFTS[:, None])
        traces, shares = weigh(pos(window.rgb, window.rate_hz), window.weight, window.rate_hz)
        volume = shifted[np.argmax(shifted @ (traces * shares).sum(axis=0))]
    cause = Status.LOW_QUALITY if reference.pulseless else ""
    return Traces(window, volume.astype(np.float32), bpm.astype(np.float32), cause, clip.person)


def _clip(
    shots_with: Callable[[Recording | None], Iterator[Shot]],
    noise: float,
    person: str,
    hearts: Sequence[Heart],
    random: np.random.Generator,
    pulseless: float = _PULSELESS,
) -> Traces | None:
    heart = None if random.random() < pulseless else draw_heart(hearts, SECONDS, random, _ODD)
    pulse = heart.waveform() if heart else None
    lamp = Lamp.draw(SECONDS, random) if random.random() < (_LAMP_WITH_PULSE if heart else _LAMP_WITHOUT) else None
    sensor = Sensor(noise, random.random() < _GREY, int(random.integers(2**31)))
    frames = _filmed(shots_with(pulse), lamp, sensor, random.uniform(0.62, 1.0))
    first = list(islice(frames, 2))
    with tempfile.TemporaryDirectory(prefix="rppg-train-") as folder:
        video = write_video(Path(folder, "clip.mkv"), chain(first, frames), 1 / first[1][0], **_encoding(random))
        if not (seen := read_window(video)):
            return None
    times, window = seen
    volume, bpm = np.zeros(len(times)), np.full(len(times), np.nan)
    cause: str = Status.FLICKER if lamp else Status.LOW_QUALITY
    if heart and pulse:
        volume, bpm = pulse(times), np.interp(times, np.arange(len(heart.bpm)) / HZ, heart.bpm)
        cause = Status.IRREGULAR if np.isnan(bpm[0]) else ""
    return Traces(window, volume.astype(np.float32), bpm.astype(np.float32), cause, person)


def _filmed(
    shots: Iterator[Shot], lamp: Lamp | None, sensor: Sensor, lit_widths: float
) -> Iterator[tuple[float, NDArray[np.uint8]]]:
    """The lamp lights an ellipse that reaches `lit_widths` face widths to either side, and the wall by its share."""
    for time, picture, (x, y, width) in shots:
        if lamp:
            lit = np.full(picture.shape[:2], lamp.on_wall, np.float32)
            cv2.ellipse(lit, ((x, y), (2 * lit_widths * width, 3 * lit_widths * width), 0), 1, cv2.FILLED)
            picture = picture * cv2.merge([1 + lit * change for change in lamp(time).tolist()])
        yield time, sensor(picture, time)


def _encoding(random: np.random.Generator) -> dict[str, Any]:
    """As cameras, phones, calls and editors code their video."""
    keyframes = {"g": str(random.choice([250, 250, 250, 60, 50, 30, 30, 25, 15, 12]))}
    kind = random.random()
    if kind < 0.07:
        return {"codec": "h264", "crf": 0}
    if kind < 0.11:
        return {"codec": "mjpeg"} | dict.fromkeys(("qmin", "qmax"), str(random.integers(2, 10)))
    if kind < 0.20:
        return {"codec": "vp8", "b": f"{random.integers(150, 900)}k"} | keyframes
    if kind < 0.23:
        return {"codec": "vp9", "crf": int(random.integers(12, 34))} | keyframes
    if kind < 0.31:
        return {"codec": "hevc", "crf": int(random.integers(12, 27))} | keyframes
    preset = {"preset": str(random.choice(["superfast", "veryfast", "medium"], p=[0.4, 0.25, 0.35]))}
    live = {"tune": "zerolatency"} if random.random() < 0.25 else {}
    return {"codec": "h264", "crf": int(random.triangular(10, 21, 29))} | keyframes | preset | live
