"""Handing freed memory back to the system."""

import ctypes

# glibc keeps what an ended thread freed, about 25 MB for each restart of a camera. Other C libraries do not.
TRIM_SECONDS = 10.0


class MemoryTrimmer:
    def __init__(self) -> None:
        self._trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        self._trimmed = 0.0

    def tick(self, now: float) -> None:
        if self._trim and now - self._trimmed > TRIM_SECONDS:
            self._trim(0)
            self._trimmed = now
