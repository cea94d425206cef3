"""What travels on an edge: a tick, and a payload, a skip or one of those per key."""

import time
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True)
class Payload:
    """Base of the values that nodes exchange. A subclass is a frozen dataclass and a port type.

    Fields hold arrays, numbers, text, bytes, None, other payloads, and tuples or dicts of those.
    Lists arrive as tuples. Arrays arrive read-only, and their sender must not change them afterwards:
    a large one is not copied.
    """

    types: ClassVar[dict[str, type["Payload"]]] = {}

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)
        known = Payload.types.setdefault(cls.__name__, cls)
        if known.__module__ != cls.__module__:
            raise TypeError(f"the payload name {cls.__name__} is taken by {known.__module__}")
        Payload.types[cls.__name__] = cls

    def following(self, dropped: Any) -> "Payload":
        """This item, with what must not be lost of the one before it, which a late live source has left out."""
        return self

    def exported(self) -> "Payload":
        """What a recording or another program gets. Override it to leave out what is only for this run's nodes."""
        return self


@dataclass(frozen=True, slots=True)
class Skip:
    """Stands in for a payload when a node has nothing to say, so that a join never stalls."""

    reason: str
    about: Payload | None = field(default=None, compare=False)
    """What is known all the same, such as where the subject is. It travels on with the skip."""


class Keyed(dict[int, T]):
    """One value per key, such as a tracked object. A key that is absent has left."""


NO_KEY = -1
"""The key under which a port that takes all keys receives a stream that has none."""


class Tick(NamedTuple):
    """Where a message stands in its stream."""

    source: str = ""
    """The source's name, without credentials."""
    epoch: int = 0
    """Rises at each break in the stream. Nothing from before a break may be mixed with what follows."""
    number: int = 0
    """Counts the messages of one clock. Joins match on it."""
    time: float = 0.0
    """Media time in seconds from the source's first frame. It never falls, also across epochs."""
    arrival: float = 0.0
    """When the data reached this machine, on `time.monotonic`."""
    max_latency: float | None = None
    """The latency bound in seconds for a live source; None for a file."""
    duration: float | None = None
    """The source's whole length in seconds, where it is known."""

    @property
    def live(self) -> bool:
        return self.max_latency is not None

    def age(self, now: float | None = None) -> float:
        """Seconds since the data arrived."""
        return (time.monotonic() if now is None else now) - self.arrival

    def lateness(self, now: float | None = None) -> float:
        """The share of the latency bound that is spent. Always 0 for a file, which keeps files exact."""
        return self.age(now) / self.max_latency if self.max_latency else 0.0


@dataclass(frozen=True, slots=True)
class End:
    """The last message of a stream. Its tick's time is where the stream ended."""

    complete: bool
    """False when the source broke or the run was stopped."""


class Message(NamedTuple):
    tick: Tick
    body: Any
    """A payload, a `Skip`, a `Keyed` of those, or `End`."""
