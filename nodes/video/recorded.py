"""From the stamped frames of a file or folder to captures in media time."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from rppg_engine.engine import Capture, RunError
from rppg_engine.nodes.video.decoding import picture_format
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.timeline import Placed, Timeline

ASK_FOR_FPS = "give its frame rate, as in --set camera.fps=30"
# A longer pause is taken for a jump of the clock, and cut out.
LONGEST_GAP_SECONDS = 60.0
# Containers round their stamps, to a millisecond at worst.
_ROUNDING_SECONDS = 6e-4


class Span(NamedTuple):
    """The frames to read, by media time in seconds: from `start`, and before `end`."""

    start: float = 0.0
    end: float = math.inf


WHOLE = Span()


class BrokenFileError(RunError):
    """A file breaks part of the way through."""


def in_time(
    name: str,
    stamped: Iterable[tuple[Frame, float | None]],
    step: float,
    counters: Counter[str],
    span: Span,
    first_time: float = 0.0,
) -> Iterator[Capture]:
    """Repair the stamps of recorded frames, start an epoch where their format changes, and say where they break.

    `step` is the usual seconds between frames, and `first_time` the media time of the first.
    """
    timeline = Timeline[Frame](step, LONGEST_GAP_SECONDS, counters)

    def placed_frames() -> Iterator[Placed[Frame]]:
        for frame, stamp in stamped:
            yield from timeline.place(frame, stamp)
        yield from timeline.flush()

    end, known_format = first_time, None
    try:
        for frame, since_first, duration, jumped in placed_frames():
            time = first_time + since_first
            end = time + duration
            if time >= span.end - _ROUNDING_SECONDS:
                break
            if time < span.start - _ROUNDING_SECONDS:
                continue
            previous_format, known_format = known_format, picture_format(frame)
            sound = tuple(replace(each, time=time + each.time) for each in frame.sound if time + each.time < span.end)
            frame = replace(frame, time=time, duration=duration, sound=sound)
            yield Capture(
                frame, time, duration, new_epoch=bool(previous_format and (jumped or previous_format != known_format))
            )
    except BrokenFileError as error:
        raise BrokenFileError(f"{error} at {end:.1f} s") from None
    if known_format is None:
        if end <= span.end:
            raise RunError(f"{name} ends at {end:.1f} s, before the start at {span.start:g} s")
        raise RunError(f"{name} has no frame between {span.start:g} and {span.end:g} s")
