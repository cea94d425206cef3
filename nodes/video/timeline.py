"""Media time that never falls, from timestamps that may be missing, repeated or wrong."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

# A frame this many usual steps after the last one waits for the next, which tells an outlier from a gap.
_SUSPECT_STEPS = 3.5
# Stamps that fall back by less than this are jitter, not a reset of the clock.
_JITTER_SECONDS = 0.25
_BREAK_SECONDS = 5.0


class Placed(NamedTuple, Generic[T]):
    item: T
    time: float
    duration: float
    new_epoch: bool


class Timeline(Generic[T]):
    """Places frames in time, the first at zero.

    A frame without a stamp, or a lone outlier, is put between its neighbours. A lasting jump starts an epoch. The
    time it skips is kept if it is at most `longest_gap` seconds, and cut out if it is longer or runs backwards.
    Only a suspect frame is held back, for one frame, so a sound stream is never delayed.
    """

    def __init__(self, step: float, longest_gap: float, counters: Counter[str]) -> None:
        self._step = step
        self._longest_gap = longest_gap
        self._counters = counters
        self._time = -step
        self._placed = 0
        self._origin: float | None = None
        self._held: tuple[T, float] | None = None

    def place(self, item: T, stamp: float | None) -> Iterator[Placed[T]]:
        """Take the next frame with its stamp in seconds, and yield the frames whose time is now settled."""
        if self._held:
            yield from self._settle(stamp)
        if stamp is None:
            yield self._put(item, self._time + self._step)
        elif self._origin is None:
            self._origin = stamp - (self._time + self._step)
            yield self._put(item, self._time + self._step)
        elif 0 < (step := stamp - self._origin - self._time) <= min(_SUSPECT_STEPS * self._step, self._longest_gap):
            self._step += (step - self._step) / 8
            yield self._put(item, stamp - self._origin)
        else:
            self._held = item, stamp

    def flush(self) -> Iterator[Placed[T]]:
        """Yield the frame that is still held at the end of the stream."""
        if self._held:
            yield from self._settle(None)

    def _settle(self, next_stamp: float | None) -> Iterator[Placed[T]]:
        assert self._held is not None
        assert self._origin is not None
        (item, stamp), self._held = self._held, None
        step = stamp - self._origin - self._time
        next_step = math.nan if next_stamp is None else next_stamp - self._origin - self._time
        if 0 < step <= self._longest_gap and not next_step <= step:
            if next_step - step > _SUSPECT_STEPS * self._step:
                self._step = min(step, next_step - step, 1.0)
            yield self._put(item, self._time + step, new_epoch=step > _BREAK_SECONDS)
        elif 0 < next_step <= self._longest_gap or next_stamp is None:
            self._counters["timestamps_repaired"] += 1
            yield self._put(item, self._time + (self._step if next_stamp is None else next_step / 2))
        elif -_JITTER_SECONDS < step <= 0:
            self._counters["frames_out_of_order"] += 1
        else:
            self._counters["time_jumps"] += 1
            self._origin = stamp - (self._time + self._step)
            # After a single frame, it was that frame's stamp that was wrong.
            yield self._put(item, self._time + self._step, new_epoch=self._placed > 1)

    def _put(self, item: T, time: float, new_epoch: bool = False) -> Placed[T]:
        self._time = time
        self._placed += 1
        return Placed(item, time, self._step, new_epoch)
