"""The rate at which a file's frames were really taken, from all that the file says about time.

A rate that is off by some share puts every heart rate off by that share.
"""

from collections.abc import Sequence
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

# Under the 4% between 24 and 25 frames a second, and 2 bpm at rest.
_TOLERANCE = 0.03
_USUAL_RATES = (15, 20, 24, 25, 30, 50, 60)
# Slow motion and time lapse change the rate at least twofold. So does dim light, but only from 30 down.
_SPEED_CHANGE, _HIGH_SPEED = 1.8, 48
_CAPTURE_TAG = "com.android.capture.fps"
# Stamps of this many packets, less those that B-frames may leave holes between, show the rate and whether it is even.
PACKETS, _REORDERED = 32, 8


class Clocks(NamedTuple):
    """Frames per second by each clock of a file, or None where it has no such clock."""

    stamps: float
    even: bool
    """Stamps that jitter were read off a real clock. Even ones may only have been counted."""
    tag: float | None = None
    """The capture rate that a phone noted."""
    codec: float | None = None
    """The rate that the encoder was told."""
    sound: float | None = None
    """The rate at which the picture would last as long as the sound."""


def true_rate(clocks: Clocks) -> float | None:
    """Frames per second, or None where the clocks disagree and nothing decides."""
    stamps, even, tag, codec, sound = clocks
    confirmed = _agree(sound, stamps)
    if not even:
        changed = tag and (stamps > _SPEED_CHANGE * tag or tag > max(_SPEED_CHANGE * stamps, _HIGH_SPEED))
        return tag if changed and not confirmed else stamps
    if tag:
        # A copy with fewer frames keeps its tag and its sound, and some phones slow the sound along with the picture.
        return stamps if _agree(tag, stamps) else None if confirmed and not _agree(codec, tag) else tag
    if confirmed:
        return stamps
    if codec and not _counts_ticks(codec, stamps):
        return codec if _agree(sound, codec) else None
    # Sound may start late or run on, but hardly by just as much as a mix-up of two usual rates would make it.
    return None if sound and any(_agree(sound, usual, 0.004) for usual in _USUAL_RATES) else stamps


def describe(clocks: Clocks) -> str:
    others = {"its capture tag": clocks.tag, "its codec": clocks.codec, "the length of its sound": clocks.sound}
    differing = [f"{rate:.4g} by {name}" for name, rate in others.items() if rate and not _agree(rate, clocks.stamps)]
    return ", ".join([f"{clocks.stamps:.4g} frames a second by its timestamps", *differing])


def clocks_of(container: InputContainer, stream: av.VideoStream, first_ticks: Sequence[int]) -> Clocks | None:
    """`first_ticks` are the stamps of the stream's first packets. None where they are too few to tell."""
    ticks = np.unique(first_ticks)[:-_REORDERED]
    if len(ticks) < _REORDERED or not stream.time_base:
        return None
    steps, tick_seconds = np.diff(ticks), float(stream.time_base)
    rate, length = 1 / (steps.mean() * tick_seconds), _length(stream)
    # Containers round to a tick or to a millisecond, whichever is longer.
    even = np.ptp(steps) <= max(1, 1e-3 / tick_seconds) and np.ptp(steps) < steps.min() / 4
    if length and stream.frames and container.format.name != "avi":
        even = even and _agree(stream.frames / length, rate)
        rate = rate if even else stream.frames / length
    tags = {name.lower(): text for name, text in (stream.metadata | container.metadata).items()}
    context = stream.codec_context
    # Other codecs state only the resolution of their clock, and so do these where the figure is large.
    codec = float(context.framerate or 0) if context.name in ("h264", "hevc") else 0
    sound = next((each for track in container.streams.audio if (each := _length(track))), None)
    by_sound = None
    if sound and length:
        by_sound = rate if abs(sound - length) < 1 else rate * length / sound
    tag = _number(tags.get(_CAPTURE_TAG, ""))
    return Clocks(
        float(rate), bool(even), tag if 0 < tag <= 1000 else None, codec if 5 <= codec <= 120 else None, by_sound
    )


def _agree(one: float | None, other: float, tolerance: float = _TOLERANCE) -> bool:
    return one is not None and abs(one / other - 1) < tolerance


def _counts_ticks(codec: float, stamps: float) -> bool:
    """A frame may last several ticks of the codec's clock (H.264, E.2.1), and some encoders count fields as frames."""
    return _agree(codec, stamps * max(1, round(codec / stamps))) or _agree(2 * codec, stamps)


def _length(stream: av.stream.Stream) -> float | None:
    """Seconds. Matroska states them only in a tag such as `00:01:02.500`."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    parts = reversed(stream.metadata.get("DURATION", "").split(":")[-3:])
    seconds = sum(_number(part) * 60**place for place, part in enumerate(parts))
    return seconds if 0 < seconds < np.inf else None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return 0.0
