"""What a run gives its nodes, so that they need no globals."""

import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

Clock = Callable[[], float]
"""Gives seconds that never fall, as `time.monotonic` does."""

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
"""The environment of our own processes. Their arrays are small, and a pool per library would fight over the cores."""


@dataclass(frozen=True)
class RunContext:
    """A node's `run_context`. The defaults serve a node that is called directly."""

    clock: Clock = time.monotonic
    """The clock of `Tick.arrival`."""
    cores: int = 1
    """How many cores this source's nodes may keep busy."""
    counters: Counter[str] = field(default_factory=Counter)
    working: Callable[[float], AbstractContextManager[object]] = nullcontext
    """For a source that `buffers`: decode and yield inside `with working(arrival)`, which waits for a free core."""
    any_live: bool = False
    """Whether any source of the run is live. A sink serves them all, and may hear from a file first."""


def usable_cores() -> int:
    """Those that this process may run on. Only Linux can say which they are."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
