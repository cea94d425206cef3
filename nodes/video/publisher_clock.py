"""How late a stream is by its own timestamps, which shows a backlog that sits in a socket or a relay."""

# The camera's clock may run this much slower than ours without that counting as a backlog.
_DRIFT = 0.01
_JUMP_SECONDS = 1.0


class PublisherClock:
    """Takes the quickest delivery so far as no delay, so the two clocks need not agree on the time of day."""

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None
        self._delay = 0.0

    def delay(self, stamp: float | None, arrival: float) -> float:
        """Seconds by which the frame stamped `stamp` came later than it could have. Frames come in display order."""
        if stamp is None:
            return self._delay
        if self._last is not None:
            stamped, elapsed = stamp - self._last[0], arrival - self._last[1]
            # A jump of the camera's clock says nothing about the delay.
            if 0 <= stamped <= elapsed + self._delay + _JUMP_SECONDS:
                self._delay = max(0.0, self._delay + elapsed * (1 - _DRIFT) - stamped)
        self._last = stamp, arrival
        return self._delay
