"""A whole video as the engine sees it, with its truth."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Tick
from rppg_engine.engine.files.output import Output
from rppg_engine.nodes.face.roi import FaceRoi
from rppg_engine.nodes.face.skin import SkinMask
from rppg_engine.nodes.signal.payloads import Sample, Window
from rppg_engine.nodes.signal.stacking import TRACES
from rppg_engine.nodes.signal.window import SlidingWindow
from rppg_engine.nodes.simulation.footage import tracked_frames

RATE_HZ = SlidingWindow.rate_hz
LEAST_SECONDS = SlidingWindow.seconds
_LONGEST_SECONDS = 45.0  # of one video, which keeps all of MCD-rPPG within 6 GB
_KEPT = (*TRACES, "rate_hz", "capture_hz")


class Traces(NamedTuple):
    window: Window
    """As long as the video."""
    volume: NDArray[np.float32]
    """(samples,): the true pulse, zeros if there is none or only its rate is known."""
    bpm: NDArray[np.float32]
    """(samples,): the true rate, NaN where there is none."""
    cause: str
    """Why there is no rate, as a status; empty if there is one."""
    person: str

    def save(self, path: Path) -> None:
        values = {name: getattr(self.window, name) for name in _KEPT} | self._asdict()
        del values["window"]
        with Output(path, keep_earlier=False) as output:
            np.savez(output.draft, **values)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            values = {name: array if (array := arrays[name]).ndim else array.item() for name in arrays}
        return cls(Window(**{name: values[name] for name in _KEPT}), *(values[name] for name in cls._fields[1:]))


def cut(window: Window, index: NDArray[np.intp]) -> Window:
    """These samples of `window`."""
    return replace(window, **{name: getattr(window, name).take(index, -1) for name in TRACES})


def read_window(video: Path) -> tuple[NDArray[np.float64], Window] | None:
    """The sample times and one window over all that is seen of the face which stays longest, if that is 10 s."""
    nodes: dict[int, tuple[SkinMask, FaceRoi]] = {}
    samples: dict[int, list[tuple[Tick, Sample]]] = defaultdict(list)
    for frame, faces in tracked_frames(video):
        if frame.time > _LONGEST_SECONDS:
            break
        tick = Tick(time=frame.time)
        for number, face in faces.items():
            if number not in nodes:
                nodes[number] = SkinMask(), FaceRoi()
                for node in nodes[number]:
                    node.open()
            skin, roi = nodes[number]
            if isinstance(sample := roi.process(face, skin.process(face, tick), tick), Sample):
                samples[number].append((tick, sample))
    longest = max(samples.values(), key=len, default=[])
    if not longest or (seconds := longest[-1][0].time - longest[0][0].time + 1 / RATE_HZ) < LEAST_SECONDS:
        return None
    whole = SlidingWindow(seconds=seconds, max_gap=seconds)
    whole.reset()
    for tick, sample in longest:
        whole.process(sample, tick)
    start = longest[0][0].time
    if not isinstance(window := whole.emit(start + seconds), Window):
        return None
    return start + np.arange(window.weight.shape[1]) / RATE_HZ, window
