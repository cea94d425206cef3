"""Letting only as many cameras of a process work at once as it has cores, in the order that `overload.py` gives.

More would hide which of them the machine can serve. They would also hand the interpreter's lock back and forth in
every small NumPy call, which takes each half as long again.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from rppg_engine.engine.context import Clock

LEASE_SECONDS = 0.05
"""A camera that holds a slot for longer may be hung, and loses it."""
QUICK_SECONDS = 0.02
"""One whose frames take longer on average spends its time outside the interpreter, and takes no slot."""


@dataclass(eq=False)
class Claimant:
    precedence: Callable[[], tuple[int, float]]
    began: float = 0.0
    usual_seconds: float = 0.0
    waiting: threading.Lock = field(default_factory=threading.Lock)


class Slots:
    def __init__(self, count: int, clock: Clock) -> None:
        self._count, self._clock = count, clock
        self._lock = threading.Lock()
        self._holders: set[Claimant] = set()
        self._queue: list[Claimant] = []

    def take(self, claimant: Claimant) -> None:
        if claimant.usual_seconds < QUICK_SECONDS:
            with claimant.waiting:  # Held until `_hand_out` releases it, and then taken again.
                with self._lock:
                    self._queue.append(claimant)
                    self._hand_out()
                while not claimant.waiting.acquire(timeout=LEASE_SECONDS):
                    with self._lock:
                        self._holders = {each for each in self._holders if self._clock() - each.began < LEASE_SECONDS}
                        self._hand_out()
        claimant.began = self._clock()

    def give_back(self, claimant: Claimant) -> None:
        claimant.usual_seconds += (min(self._clock() - claimant.began, LEASE_SECONDS) - claimant.usual_seconds) / 64
        with self._lock:
            self._holders.discard(claimant)
            self._hand_out()

    def _hand_out(self) -> None:
        while self._queue and len(self._holders) < self._count:
            first = min(self._queue, key=lambda each: each.precedence())
            self._queue.remove(first)
            self._holders.add(first)
            first.began = self._clock()
            first.waiting.release()
