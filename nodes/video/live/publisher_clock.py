"""How late a stream is by its own timestamps, which shows a backlog that sits in a socket or a relay."""

import math

# The camera's clock may run this much slower than ours without that counting as a backlog.
_DRIFT = 0.01
_JUMP_SECONDS = 1.0


class PublisherClock:
    """A frame is late by as much as it trails the slowest frame of the stream's best second.

    So the two clocks need not agree on the time of day, and a sender's usual bursts are no backlog.
    """

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None
        self._lag = 0.0
        self._second_began = 0.0
        self._slowest = -math.inf
        self._punctual = math.inf

    def delay(self, stamp: float | None, arrival: float) -> float:
        """Seconds of backlog for the frame stamped `stamp`. Frames come in display order."""
        if stamp is not None:
            self._advance(stamp, arrival)
        return self._delay()

    def _delay(self) -> float:
        return max(0.0, self._lag - self._punctual)

    def _advance(self, stamp: float, arrival: float) -> None:
        last, self._last = self._last, (stamp, arrival)
        if last is None:
            self._second_began = arrival
            return
        stamped, elapsed = stamp - last[0], arrival - last[1]
        # A jump of the camera's clock says nothing about the delay.
        if 0 <= stamped <= elapsed + self._delay() + _JUMP_SECONDS:
            self._lag += elapsed * (1 - _DRIFT) - stamped
        self._slowest = max(self._slowest, self._lag)
        if arrival - self._second_began >= 1:
            self._punctual = min(self._punctual, self._slowest)
            self._second_began, self._slowest = arrival, -math.inf
