"""Letting the lanes of a process run their nodes one at a time.

NumPy and OpenCV give up the interpreter's lock in every small call, so two lanes at work hand it back and forth, and
each takes half as long again. Waiting for a whole turn costs one switch.
"""

import threading
import time

LEASE_SECONDS = 0.05
"""A lane that holds the turn for longer may be hung, and loses it."""
QUICK_SECONDS = 0.008
"""Nodes that are slower on average spend their time outside the interpreter, and gain from running side by side."""


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._taken = time.monotonic()

    def take(self) -> "threading.Lock":
        """Wait for a turn, which ends when the lock that this gives is released."""
        while not (lock := self._lock).acquire(timeout=LEASE_SECONDS):
            if lock is self._lock and time.monotonic() - self._taken >= LEASE_SECONDS:
                self._lock = threading.Lock()
        self._taken = time.monotonic()
        return lock


class Turn:
    """One lane's way of taking turns, as a context manager."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._usual_seconds = 0.0

    def __enter__(self) -> None:
        self._held = self._turns.take() if self._usual_seconds < QUICK_SECONDS else None
        self._began = time.monotonic()

    def __exit__(self, *_: object) -> None:
        if self._held:
            self._held.release()
        self._usual_seconds += (min(time.monotonic() - self._began, LEASE_SECONDS) - self._usual_seconds) / 64
