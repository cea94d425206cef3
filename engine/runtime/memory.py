"""Keeping the memory of a long run flat. Only glibc needs this, and other C libraries lack its functions."""

import ctypes
import gc

# glibc keeps what an ended thread freed, about 25 MB for each restart of a camera.
TRIM_SECONDS = 10.0
_M_ARENA_MAX = -8  # From malloc.h.


def settle_process() -> None:
    """For a process that is ours, once its libraries are loaded and before its nodes' threads start."""
    gc.freeze()  # Searching the libraries' objects for garbage would stall every thread for tens of milliseconds.
    # Each new thread would fill an arena of its own, up to eight a core, and trimming cannot empty those.
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_ARENA_MAX, 1)


class MemoryTrimmer:
    def __init__(self) -> None:
        self._trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        self._trimmed = 0.0

    def tick(self, now: float) -> None:
        if self._trim and now - self._trimmed > TRIM_SECONDS:
            self._trim(0)
            self._trimmed = now
