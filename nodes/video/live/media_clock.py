"""Media time for any live source: it starts at zero, never falls, and runs on by this machine's clock in a break."""

import time
from collections import Counter
from typing import Any

from rppg_engine.engine import Capture, Skip
from rppg_engine.engine.context import Clock


class MediaClock:
    def __init__(self, counters: Counter[str], now: Clock = time.monotonic) -> None:
        self._counters, self._now = counters, now
        self._last: Capture | None = None
        self._arrival = self._last_output = self._now()
        self.silent = False
        """The latest capture was a skip that stands for silence."""

    def time_at(self, arrival: float) -> float:
        """The media time at which a stream goes on after a break, given when its first item arrived."""
        return self._last.time + max(arrival - self._arrival, 1e-3) if self._last else 0.0

    def capture(self, value: Any, seconds: float, duration: float, arrival: float, after_break: bool) -> Capture:
        self._last = Capture(value, seconds, duration, arrival, after_break and self._last is not None)
        self._arrival, self.silent = arrival, False
        self.listen()
        return self._last

    def listen(self) -> None:
        """Count silence from now."""
        self._last_output = self._now()

    def skip_is_due(self, first_seconds: float, then_seconds: float) -> bool:
        """Whether a silence has lasted `first_seconds`, or another `then_seconds` since its latest skip."""
        return self._now() - self._last_output >= (then_seconds if self.silent else first_seconds)

    def skip(self, reason: str) -> Capture:
        now = self._now()
        capture = self.capture(Skip(reason), self.time_at(now), 0.0, now, after_break=not self.silent)
        self._counters["silent_ticks"] += 1
        self.silent = True
        return capture
