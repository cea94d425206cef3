"""Matching a node's inputs by tick."""

from collections.abc import Collection, Mapping
from typing import Any

from rppg_engine.engine.message import End, Message, Skip
from rppg_engine.engine.transport.edges import Inlet
from rppg_engine.engine.transport.periods import PeriodCounter


class Join:
    """The inputs of one node from one lane."""

    def __init__(self, inlets: Mapping[str, Inlet], latest: Collection[str], lane: bytes) -> None:
        self._lane, self._every_inlet = lane, inlets.values()
        self._inlets = {port: inlet for port, inlet in inlets.items() if port not in latest}
        self._queues = [inlet.queues[lane] for inlet in self._inlets.values()]
        self._latest = {port: _LatestInput(inlet, lane) for port, inlet in inlets.items() if port in latest}

    def ready(self) -> bool:
        if not all(self._queues):
            return False
        if len(self._queues) > 1 and not self._aligned():
            return False
        return not self._latest or all(each.catch_up(self._queues[0][0]) for each in self._latest.values())

    def _aligned(self) -> bool:
        """Drop ticks whose partners were lost on the way to a sink."""
        while all(self._queues):
            places = [_place(queue[0]) for queue in self._queues]
            if min(places) == max(places):
                return True
            list(self._inlets.values())[places.index(min(places))].take(self._lane)
        return False

    def take(self) -> Message:
        """The next tick with a dict of its bodies by port, or with `End`."""
        bodies = {}
        for port, inlet in self._inlets.items():
            tick, body = inlet.take(self._lane)
            bodies[port] = body
        if isinstance(body, End):
            return Message(tick, body)
        for port, each in self._latest.items():
            bodies[port] = each.value if each.epoch == tick.epoch else Skip("warming_up")
        return Message(tick, bodies)

    def close(self) -> None:
        """Let go of what still waits from this lane."""
        for inlet in self._every_inlet:
            del inlet.queues[self._lane]


def _place(message: Message) -> float:
    return float("inf") if isinstance(message.body, End) else message.tick.number


class _LatestInput:
    """Keeps the same time as the periodic node, so it knows what to wait for and a file stays exact."""

    def __init__(self, inlet: Inlet, lane: bytes) -> None:
        assert inlet.edge.period is not None
        self.value: Any = None
        self.epoch: int | None = None
        self._inlet, self._lane = inlet, lane
        self._periods = PeriodCounter(inlet.edge.period)
        self._owed = 0
        self._ended = False

    def catch_up(self, message: Message) -> bool:
        ending = isinstance(message.body, End)
        self._owed += len(self._periods.advance(message.tick.time))
        while (self._owed or ending) and not self._ended:
            if not self._inlet.queues[self._lane]:
                return False
            tick, self.value = self._inlet.take(self._lane)
            self.epoch = tick.epoch
            self._ended = isinstance(self.value, End)
            self._owed -= 1
        return True
