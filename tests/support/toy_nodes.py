"""Nodes that know nothing of faces, for testing the engine. Graph files name them as `toy_nodes.py:Class`."""

import signal
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rppg_engine.engine import (
    Batched,
    Buffered,
    Capture,
    Keyed,
    Latest,
    Node,
    Payload,
    Periodic,
    RunError,
    Sink,
    Skip,
    Source,
    Tick,
)
from rppg_engine.nodes.records.payloads import Records

# Graph files load this file under a name of their own, and one payload name has one owner.
from support.toy_payloads import Number

STUCK_SECONDS = 60


class Count(Source):
    """The numbers from 0, ten to a second of media time unless `rate` says otherwise."""

    produces = Number

    items: int = 30
    rate: float = 10.0
    paced: bool = False
    size: int = 1
    epoch_at: int | None = None
    break_at: int | None = None

    @property
    def name(self):
        return self.input or "count"

    @property
    def live(self):
        return self.paced

    def open(self):
        if self.input == "missing":
            raise RunError("missing: no such input")

    def read(self, max_latency):
        start = time.monotonic()
        for index in range(self.items):
            if index == self.break_at:
                raise RunError(f"{self.name} broke at {index}")
            due = start + index / self.rate if self.paced else None
            time.sleep(max(0.0, (due or 0.0) - time.monotonic()))
            number = Number(index, np.full(self.size, index, np.float64))
            yield Capture(number, index / self.rate, 1 / self.rate, due, index == self.epoch_at)


class Scale(Node):
    factor: float = 2.0
    """What to multiply by."""
    note: str = ""
    flag: bool = False
    file: Path | None = None

    def process(self, number: Number) -> Number:
        return Number(number.value * self.factor, number.array * self.factor)


class Add(Node):
    def process(self, left: Number, right: Number) -> Number:
        return Number(left.value + right.value, left.array + right.array)


class SkipOdd(Node):
    def process(self, number: Number) -> Number | Skip:
        return Skip("odd") if number.value % 2 else number


class Split(Node):
    """Key 0 is there below 15, key 1 from 5 to 24."""

    def process(self, number: Number) -> Keyed[Number]:
        return Keyed({key: number for key, span in enumerate([range(15), range(5, 25)]) if number.value in span})


class Total(Periodic):
    """The sum of all numbers since the last reset."""

    seconds: float = 1.0

    def period(self):
        return self.seconds

    def reset(self):
        self.total = 0

    def process(self, number: Number) -> None:
        self.total += number.value

    def emit(self, time: float) -> Number:
        return Number(self.total, np.zeros(1))


class Delay(Buffered):
    def reset(self):
        self.held = []

    def process(self, number: Number) -> Iterator[Number]:
        self.held.append(number)
        if len(self.held) > 3:
            yield self.held.pop(0)

    def flush(self):
        yield from self.held


class Stamp(Node):
    def process(self, number: Number, total: Latest[Number | Skip]) -> Number:
        return Number(getattr(total, "value", -1), number.array)


class Trouble(Node):
    """Misbehaves at one number; with `once`, only until that file exists."""

    how: str
    at: int = 12
    once: Path | None = None
    source: str | None = None

    def process(self, tick: Tick, number: Number) -> Number:
        if number.value == self.at and self.source in (None, tick.source) and not (self.once and self.once.exists()):
            if self.once:
                self.once.touch()
            if self.how == "raise":
                raise ZeroDivisionError("the user's own mistake")
            if self.how == "wrong":
                return number.array
            if self.how == "scribble":
                number.array[0] = 1
            if self.how == "print":
                print("debugging")
            if self.how == "hang":
                time.sleep(STUCK_SECONDS)
            if self.how in ("SIGKILL", "SIGSTOP"):
                signal.raise_signal(getattr(signal, self.how))  # To this thread, so that it gets no further.
        return number


class KilledWhileOpening(Scale):
    """Its process dies in `open`; with `once`, only until that file exists."""

    once: Path | None = None

    def open(self):
        if not (self.once and self.once.exists()):
            if self.once:
                self.once.touch()
            signal.raise_signal(signal.SIGKILL)


class Slow(Node):
    seconds: float
    until: float = 1e9

    def process(self, tick: Tick, number: Number) -> Number:
        time.sleep(self.seconds if tick.time < self.until else 0)
        return number


class Age(Node):
    def process(self, tick: Tick, number: Number) -> Number:
        return Number(tick.age(), number.array)


class Rows(Node):
    padding: int = 0

    def process(self, tick: Tick, number: Keyed[Number | Skip] | Skip) -> Records:
        values = number.items() if isinstance(number, Keyed) else [(None, number)]
        common = {"source": tick.source, "t": tick.time, "epoch": tick.epoch, "padding": "x" * self.padding}
        return Records(tuple(common | {"key": key, "value": getattr(each, "value", None)} for key, each in values))


class Stuck(Sink):
    def process(self, value: Payload) -> None:
        time.sleep(STUCK_SECONDS)


class BatchSize(Batched):
    """The sum so far, with the size of the batch that each number was in as its array."""

    def reset(self):
        self.total = 0

    def prepare(self, number):
        return [(each.value, len(number)) for each in number]

    def process(self, number: Number) -> Number:
        value, size = self.prepared(number)
        self.total += value
        return Number(self.total, np.array([size]))


class Buffering(Count):
    """A camera whose decoding takes `seconds` a frame."""

    seconds: float = 0.0

    @property
    def buffers(self):
        return True

    def read(self, max_latency):
        for capture in super().read(max_latency):
            with self.run_context.working(capture.arrival):
                time.sleep(self.seconds)
                yield capture


class Finite(Count):
    def duration(self):
        return self.items / self.rate
