"""The overload policy: all that live sources give up when the machine cannot keep up, and in which order.

A window needs ten unbroken seconds, so cameras that shared a shortage would all fall silent. Here the shortage falls
on the cameras that were admitted last. The rest of the engine measures `Load` and carries out `Share`. Nothing here
reads a clock.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from enum import Enum

from rppg_engine.engine.message import Payload, Skip

OVERLOADED = Skip("overloaded")

BEHIND = 0.4
"""The share of the latency bound from which a source is behind. What is left covers one window's work."""
THIN_AFTER_SECONDS = 0.4
PAUSE_AFTER_SECONDS = 1.8
"""Longer, since a pause costs a whole window, but short of `longest_backlog`."""
SETTLING_SECONDS = 0.4
"""Until a change shows in the reports, which come four times a second."""
TRIAL_SECONDS = 5.0
"""Until a resumed camera has connected, had a keyframe and shown its load."""
RETRY_SECONDS = (4.0, 32.0)
COST_SECONDS = 2.0
"""Over which a source's cost is averaged: longer than the usual time between keyframes."""
HEADROOM = 0.95
"""The share of a load that did not fit at which another source is worth a try."""
TURN_SECONDS = 180.0
"""How long a camera is served while others wait. Each turn begins with about 12 s without a reading, which is 7%."""


class Shed(Enum):
    """Optional work, each with the share of the latency bound from which it is left out."""

    PREVIEW = 0.2
    MODEL_REFRESH = 0.3
    FRAME = 0.4
    """For a source that makes its own frames."""
    WINDOW = 0.85
    """Only the result is withheld. The nodes before it have seen the window, so their history stays whole."""

    @property
    def counter(self) -> str:
        return f"shed_{self.name.lower()}"


def longest_backlog(max_latency: float) -> float:
    """Seconds for which data may wait. Catching up on that much is quick, and saves a window of 10 s."""
    return max_latency + 2.0


def longest_window_age(max_latency: float, final: bool) -> float:
    """Seconds after which a node gets `OVERLOADED` for a window. `final` is for a node that gives the results."""
    return Shed.WINDOW.value * max_latency if final else longest_backlog(max_latency)


class Load(Payload):
    """How one source is doing, in seconds."""

    lag: float = 0.0
    """How long the item in hand has been on this machine; 0 while there is none."""
    decoding: float = 0.0
    """For one frame, where the nodes' thread does it."""
    nodes: float = 0.0
    """For one frame."""
    interval: float = 0.0
    """Between frames."""


class Share(Payload):
    """What one source is granted."""

    rank: int = 0
    stride: int = 1
    """One frame in this many goes to the nodes."""
    paused: bool = False
    """The source is closed, and its records say `overloaded`."""


def precedence(share: Share, lateness: float) -> tuple[int, float]:
    """Of the sources that wait for a core, the least goes first: by rank among those that are behind, else by age."""
    if share.paused:  # It only has to notice that.
        return (0, 0)
    return (1, share.rank) if lateness > BEHIND else (2, -lateness)


class Overload:
    """Decides for the live sources that compete for the same cores."""

    def __init__(self, max_latency: float) -> None:
        self._max_latency = max_latency
        self._shares: dict[int, Share] = {}
        self._waiting: list[int] = []
        self._ranks = itertools.count()
        self._behind: dict[int, tuple[float, float]] = {}  # Since when, and the longest lag since.
        self._paused_at = self._resumed_at = self._swapped_at = -math.inf
        self._retry_seconds = RETRY_SECONDS[0]
        self._costs: dict[int, float] = {}
        """The share of a core that each source took when it was last served."""
        self._too_much = 0.0
        """The cores that the served sources asked for when the last had to be paused."""
        self._looked_at = -math.inf

    def decide(self, now: float, loads: Mapping[int, Load]) -> dict[int, Share]:
        """The share of each source in `loads`. Call it several times a second."""
        self._shares = {each: self._shares.get(each) or Share(next(self._ranks)) for each in loads}
        self._waiting = [each for each in self._waiting if each in loads]
        served = sorted(loads.keys() - self._waiting, key=lambda each: self._shares[each].rank)
        self._note_lags(now, {each: loads[each].lag for each in served})
        self._note_costs(now, {each: loads[each] for each in served if loads[each].interval})
        crowded = 2 * len(self._behind) > len(served) > 1
        on_trial = self._paused_at < self._resumed_at > now - 2 * TRIAL_SECONDS
        # A trial that puts the others behind too has failed, and is not waited out.
        patience = SETTLING_SECONDS if on_trial and crowded else PAUSE_AFTER_SECONDS
        starved = []
        for source in served:
            share, load = self._shares[source], loads[source]
            behind_for = now - self._behind[source][0] if source in self._behind else 0.0
            too_slow_by_itself = not crowded and load.decoding + load.nodes / share.stride > 0.9 * load.interval > 0
            if too_slow_by_itself and behind_for > THIN_AFTER_SECONDS:
                self._shares[source] = replace(share, stride=_stride(load, 0.8))
            elif behind_for > patience and source != served[0]:
                starved.append(source)
            elif share.stride > 1 and source not in self._behind:
                self._shares[source] = replace(share, stride=min(share.stride, _stride(load, 0.7)))
        if starved and now - self._paused_at > SETTLING_SECONDS:
            # Those that have had no time at all go together; but if all are that late, half of them may well fit.
            hopeless = [each for each in starved if loads[each].lag > PAUSE_AFTER_SECONDS]
            self._too_much = self._cost_of(served)
            self._pause(now, hopeless[-(len(served) // 2) :] or starved[-1:])
        elif self._waiting and not starved:
            self._admit(now, served)
        return self._shares

    def _note_lags(self, now: float, lags: Mapping[int, float]) -> None:
        before, self._behind = self._behind, {}
        for source, lag in lags.items():
            if lag > BEHIND * self._max_latency:
                since, longest = before.get(source, (now, lag))
                # A backlog that drains needs no help.
                self._behind[source] = (now, lag) if lag < 0.8 * longest else (since, max(lag, longest))

    def _note_costs(self, now: float, loads: Mapping[int, Load]) -> None:
        weight, self._looked_at = min(1.0, (now - self._looked_at) / COST_SECONDS), now
        for source, load in loads.items():
            cost = (load.decoding + load.nodes / self._shares[source].stride) / load.interval
            self._costs[source] = weight * cost + (1 - weight) * self._costs.get(source, cost)

    def _cost_of(self, sources: list[int]) -> float:
        return sum(self._costs.get(each, 0.0) for each in sources)

    def _pause(self, now: float, sources: list[int]) -> None:
        if not self._waiting:
            self._swapped_at = now
        if now - self._paused_at > TURN_SECONDS:
            self._retry_seconds = RETRY_SECONDS[0]
        elif self._resumed_at > self._paused_at:
            self._retry_seconds = min(2 * self._retry_seconds, RETRY_SECONDS[1])
        self._paused_at = now
        self._waiting[:0] = sources  # They have not had their turn.
        self._shares |= dict.fromkeys(sources, Share(paused=True))

    def _admit(self, now: float, served: list[int]) -> None:
        """Try whether more sources fit, or let the longest served make way."""
        # There is room after a slow spell of the machine, or when too many were paused at once. Half of it is tried.
        spare = HEADROOM * self._too_much - self._cost_of(served)
        room = sum(
            cost < spare for cost in itertools.accumulate(self._costs.get(each, spare) for each in self._waiting)
        )
        retry_seconds = RETRY_SECONDS[0] if room else self._retry_seconds
        if not served or now > max(self._paused_at + retry_seconds, self._resumed_at + TRIAL_SECONDS):
            count, self._resumed_at = max(1, math.ceil(room / 2)), now
        elif now - self._swapped_at > TURN_SECONDS / len(served):
            count, self._swapped_at = 1, now
            self._waiting.append(served[0])
            self._shares[served[0]] = Share(paused=True)
        else:
            return
        self._shares |= {source: Share(next(self._ranks)) for source in self._waiting[:count]}
        del self._waiting[:count]


def _stride(load: Load, utilisation: float) -> int:
    """The least that keeps the source's thread this busy. Thinning saves no decoding, so the nodes keep a seventh."""
    room = max(utilisation * load.interval - load.decoding, load.interval / 7)
    return max(1, math.ceil(load.nodes / room)) if room else 1
