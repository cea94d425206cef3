"""What real video adds to a forehead's colours: light, movement, the sensor and the codec."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Keyed, RunError
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.runtime import streaming
from rppg_engine.nodes.pressure.averaging import CONTEXT_HZ, steady
from rppg_engine.nodes.pressure.observation import drift_of
from rppg_engine.nodes.pressure.observer import forehead
from rppg_engine.nodes.signal.arrays import to_host
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.training.pressure.checkpoints import Arrays, Checkpoints, video_key

WINDOW = "window"
"""The node of the graph whose output is taken."""
_MOST_WINDOWS = 20  # of each face, evenly spread
_WHITE_RMS, _WHITE_DRIFT = 0.001, 0.0005  # about what a still, well-lit face shows


class FaceNoise(NamedTuple):
    """One face's windows at `CONTEXT_HZ`. The face's own pulse is in them, at a rate unrelated to the added one."""

    traces: NDArray[np.float32]
    """(windows, 3, samples), as `averaging.steady` gives them."""
    drifts: NDArray[np.float64]
    """(windows, 3)"""

    def draw(self, samples: int, rng: np.random.Generator) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """A trace (3, samples) of random windows, each as it is, reversed or negated; and a drift (3,)."""
        chosen = rng.integers(len(self.traces), size=samples // self.traces.shape[-1] + 2)
        pieces = [self.traces[row, :, :: rng.choice((-1, 1))] * rng.choice((-1, 1)) for row in chosen]
        start = rng.integers(self.traces.shape[-1])
        return np.concatenate(pieces, axis=1)[:, start : start + samples], self.drifts[chosen[0]] * rng.choice((-1, 1))


def white_noise() -> list[FaceNoise]:
    """For want of videos."""
    rng = np.random.default_rng(0)
    traces = rng.normal(0, _WHITE_RMS, (_MOST_WINDOWS, 3, round(10 * CONTEXT_HZ))).astype(np.float32)
    return [FaceNoise(traces, rng.normal(0, _WHITE_DRIFT, (_MOST_WINDOWS, 1)).repeat(3, axis=1))]


def face_noise(videos: Sequence[Path], graph: Graph, checkpoints: Checkpoints) -> Iterator[FaceNoise]:
    for video in videos:
        found = checkpoints.get(video_key(video, graph, WINDOW), partial(_extract, graph, video))
        for face in np.unique(found["face"]):
            rows = np.flatnonzero(found["face"] == face)
            rows = rows[:: rows.size // _MOST_WINDOWS + 1]
            yield FaceNoise(found["traces"][rows], found["drifts"][rows])


def _extract(graph: Graph, video: Path) -> Arrays:
    rows = []
    for _, (_, body) in streaming.tap(graph, [str(video.absolute())], [WINDOW]):
        for face, window in body.items() if isinstance(body, Keyed) else [(0, body)]:
            if isinstance(window, Window) and window.rate_hz == CONTEXT_HZ:
                rgb, seen = forehead(to_host(window.rgb), to_host(window.weight))
                if seen.all():
                    rows.append((face, steady(rgb, to_host(window.motion), CONTEXT_HZ), drift_of(rgb, CONTEXT_HZ)))
    if not rows:
        raise RunError(f"--noise {video}: no bare forehead is in view for a whole window at {CONTEXT_HZ:g} Hz")
    return dict(zip(("face", "traces", "drifts"), map(np.array, zip(*rows, strict=True)), strict=True))
