"""The ticks of a periodic clock, in media time."""

import math

# Container timestamps are rounded, to a millisecond at worst, so a stream may end just short of its last period.
END_TOLERANCE_SECONDS = 2e-3


class PeriodCounter:
    def __init__(self, period: float) -> None:
        self.period = period
        self._passed: int | None = None

    def advance(self, time: float) -> list[float]:
        """The multiples of the period that lie after the last call's time, and at or before `time`."""
        reached = math.floor(time / self.period + 1e-9)
        passed = reached if self._passed is None else self._passed
        self._passed = max(passed, reached)
        return [count * self.period for count in range(passed + 1, reached + 1)]
