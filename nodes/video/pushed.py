"""A source for pictures that a Python program already holds."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from rppg_engine.engine import Capture, Source, UsageError
from rppg_engine.nodes.video.frame import Frame

# No camera that can carry a pulse is this slow, and 240 frames a second in milliseconds are this far apart.
_SUSPECT_STEP = 4.0
_SUSPECT_TIME = 1e11  # as seconds since 1970, the year 5138
_LONGEST_PAUSE_SECONDS = 60.0  # a longer one is cut out, as in a file


class PictureClock:
    """Checks RGB pictures and their times in seconds, and gives them media time."""

    def __init__(self) -> None:
        self._index, self._origin = 0, 0.0
        self._previous: float | None = None
        self._was_slow = True
        self._shape: tuple[int, ...] | None = None

    def capture(self, rgb: Any, seconds: Any) -> Capture:
        if not isinstance(rgb, np.ndarray) or rgb.dtype != np.uint8 or rgb.shape[2:] != (3,) or not rgb.size:
            raise UsageError(f"picture {self._index} is not a uint8 RGB array of shape (height, width, 3)")
        if not isinstance(seconds, Real):
            raise UsageError(f"the time of picture {self._index} is a {type(seconds).__name__}; give it in seconds")
        step = self._step_to(float(seconds))
        jumped = step > _LONGEST_PAUSE_SECONDS
        if jumped or not self._index:
            self._origin, step = self._origin + step if self._index else float(seconds), 0.0
        resized, self._shape = self._shape not in (None, rgb.shape), rgb.shape
        self._index += 1
        # Copied, because capture libraries hand out the same buffer again.
        frame = replace(Frame.from_rgb(rgb.copy()), time=float(seconds) - self._origin, duration=step)
        return Capture(frame, frame.time, frame.duration, new_epoch=jumped or resized)

    def _step_to(self, seconds: float) -> float:
        previous, subject = self._previous, f"the time of picture {self._index}"
        if not (-math.inf if previous is None else previous) < seconds < math.inf:
            raise UsageError(f"{subject} does not rise: {seconds} after {-math.inf if previous is None else previous}")
        advice = "times look like milliseconds or a finer unit; give them in seconds"
        if abs(seconds) > _SUSPECT_TIME:
            raise UsageError(f"{subject} is {seconds:g}: {advice}")
        self._previous = seconds
        if previous is None:
            return 0.0
        # One long step in the middle is a pause.
        was_slow, self._was_slow = self._was_slow, seconds - previous >= _SUSPECT_STEP
        if was_slow and self._was_slow:
            self._origin += seconds - previous
            raise UsageError(f"{subject} is {seconds - previous:g} s after the last: {advice}")
        return seconds - previous


def captures_of(frames: Iterable[Any], fps: float | None) -> Iterator[Capture]:
    """Of RGB arrays at `fps`, or of (seconds, array) pairs."""
    clock = PictureClock()
    for index, item in enumerate(frames):
        if isinstance(item, tuple):
            seconds, rgb = item
        elif fps and fps > 0:
            seconds, rgb = index / fps, item
        else:
            raise UsageError("give fps, or pair each picture with its time: (seconds, picture)")
        yield clock.capture(rgb, seconds)


class PushedFrames(Source):
    """Gives the captures of a `PictureClock`. It blocks like a file, so none is lost."""

    produces = Frame

    captures: Iterable[Capture]

    @property
    def name(self) -> str:
        return "frames"

    def read(self, max_latency: float) -> Iterator[Capture]:
        yield from self.captures
