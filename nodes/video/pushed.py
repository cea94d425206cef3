"""A source for pictures that a Python program already holds."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rppg_engine.engine import Capture, Source, UsageError
from rppg_engine.nodes.video.frame import Frame


class PushedFrames(Source):
    """Gives RGB arrays, or (seconds, array) pairs, as frames. It blocks like a file, so none is lost."""

    produces = Frame

    frames: Iterable[Any]
    fps: float | None = None

    @property
    def name(self) -> str:
        return "frames"

    def read(self, max_latency: float) -> Iterator[Capture]:
        first, previous = None, -math.inf
        for index, item in enumerate(self.frames):
            if isinstance(item, tuple):
                seconds, rgb = item
            elif self.fps and self.fps > 0:
                seconds, rgb = index / self.fps, item
            else:
                raise UsageError("give fps, or pair each picture with its time: (seconds, picture)")
            if not isinstance(rgb, np.ndarray) or rgb.dtype != np.uint8 or rgb.shape[2:] != (3,) or not rgb.size:
                raise UsageError(f"picture {index} is not a uint8 RGB array of shape (height, width, 3)")
            if not previous < seconds < math.inf:
                raise UsageError(f"the time of picture {index} does not rise: {seconds} after {previous}")
            first = seconds if first is None else first
            duration, previous = seconds - previous if index else 0.0, seconds
            # Copied, because capture libraries hand out the same buffer again.
            frame = replace(Frame.from_rgb(rgb.copy()), time=float(seconds - first), duration=float(duration))
            yield Capture(frame, frame.time, frame.duration)
