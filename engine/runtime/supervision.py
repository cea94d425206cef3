"""Watching over the hosts of one source, or of the sinks: start, progress, failure and restart."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from rppg_engine.engine.runtime.hosts import Host, Order
from rppg_engine.engine.runtime.plan import Lane
from rppg_engine.engine.runtime.status import Failure, NodeStatistics, StageStatus

logger = logging.getLogger(__name__)

FILE_STALL_SECONDS = 60.0
LIVE_STALL_SECONDS = 5.0
OPENING_SECONDS = 60.0
CLOSING_SECONDS = 0.3
LONGEST_PAUSE_SECONDS = 8.0
# A node that raises this often, each time within a minute of its start, has a bug that no restart will mend.
CRASHES_IN_A_ROW = 3
STEADY_SECONDS = 60.0


class Crew:
    """Hosts that start, fail and restart together."""

    def __init__(self, name: str, launch: Callable[[], list[Host]]) -> None:
        self.name = name
        self.hosts: list[Host] = []
        self.restarts = 0
        self._launch = launch
        self._earlier: dict[str, NodeStatistics] = {}

    def start(self) -> None:
        self.hosts = self._launch()

    def tell(self, order: Order) -> None:
        for host in self.hosts:
            host.tell(order)

    def statuses(self) -> list[StageStatus]:
        return [status for host in self.hosts for status in host.statuses()]

    def statistics(self) -> dict[str, NodeStatistics]:
        totals = dict(self._earlier)
        for status in self.statuses():
            for name, statistics in status.nodes.items():
                totals[name] = totals.get(name, NodeStatistics()) + statistics
        return totals

    def close(self) -> None:
        self.tell("abort")
        totals, hosts = self.statistics(), self.hosts
        self._earlier, self.hosts = totals, []
        deadline = time.monotonic() + CLOSING_SECONDS
        for host in hosts:
            host.close(deadline)

    def log_restart(self, failure: Failure) -> None:
        self.restarts += 1
        logger.warning("restarting %s: %s", self.name, failure.message, extra={"event": "restart", "source": self.name})


def breakdown(statuses: list[StageStatus]) -> Failure | None:
    """The failure of a stage that could not end its stream in order."""
    return next((each.failure for each in statuses if each.state == "done" and not each.ended_in_order), None)


def stall(statuses: list[StageStatus], seconds: float) -> Failure | None:
    for status in statuses:
        allowed = max(seconds, OPENING_SECONDS) if status.state == "opening" else seconds
        if status.busy_seconds > allowed:
            return Failure(f"{status.place} made no progress for {allowed:g} s (see stall_timeout)", "lost")
    return None


class LaneCrew(Crew):
    """The graph on one source. A live one is restarted whole, in a new epoch, so no stale state survives."""

    def __init__(self, lane: Lane, stall_timeout: float | None, launch: Callable[[Lane], list[Host]]) -> None:
        super().__init__(lane.name, lambda: launch(self.lane))
        self.lane = lane
        self.state: Literal["waiting", "opening", "ready", "running", "draining", "ended"] = "waiting"
        self.failure: Failure | None = None
        self.start_at = 0.0
        self._stall_seconds = stall_timeout or (LIVE_STALL_SECONDS if lane.live else FILE_STALL_SECONDS)
        self._running_since = self._draining_since = 0.0
        self._quick_restarts = self._crashes = 0

    def start(self) -> None:
        super().start()
        self.state = "opening"

    def go(self) -> None:
        self.tell("go")
        self.state, self._running_since = "running", time.monotonic()

    def end(self, failure: Failure | None = None) -> None:
        self.close()
        self.state, self.failure = "ended", self.failure or failure

    def watch(self, may_restart: bool, may_stall: bool) -> None:
        if not self.hosts:
            return
        statuses = self.statuses()
        if failure := breakdown(statuses) or (stall(statuses, self._stall_seconds) if may_stall else None):
            if may_restart and self._worth_restarting(failure, statuses):
                self._schedule_restart(failure, statuses)
            else:
                self.end(failure)
        elif self.state == "opening" and all(each.state == "ready" for each in statuses):
            self.state = "ready"
        elif self.state == "running" and all(each.state == "done" for each in statuses):
            self._draining_since = time.monotonic()
            self.state, self.failure = "draining", next((each.failure for each in statuses if each.failure), None)

    def has_waited_for_sinks(self) -> bool:
        """A live lane gives up on a sink that is stuck, or that was restarted and will never see its end."""
        return self.lane.live and time.monotonic() - self._draining_since > self._stall_seconds

    def _worth_restarting(self, failure: Failure, statuses: list[StageStatus]) -> bool:
        if not self.lane.live or not self._running_since or failure.kind == "refused":
            return False
        if self.state == "running" and time.monotonic() - self._running_since > STEADY_SECONDS:
            self._quick_restarts = self._crashes = 0
        self._crashes += failure.kind == "crashed"
        finite = any(each.finite for each in statuses)
        return failure.kind == "lost" or (self._crashes < CRASHES_IN_A_ROW and not finite)

    def _schedule_restart(self, failure: Failure, statuses: list[StageStatus]) -> None:
        self.log_restart(failure)
        self.close()
        now, lane = time.monotonic(), self.lane
        pause = min(0.25 * 2.0**self._quick_restarts - 0.25, LONGEST_PAUSE_SECONDS)
        self._quick_restarts = min(self._quick_restarts + 1, 8)
        elapsed = now - self._running_since if self.state == "running" else 0.0
        # A dead worker's last report may be stale, so both figures leave a margin.
        reached = max(lane.first_time + elapsed, *(each.time for each in statuses)) + pause + 1.0
        epoch = max(lane.first_epoch, *(each.epoch for each in statuses)) + 2
        self.lane = replace(lane, attempt=lane.attempt + 1, first_epoch=epoch, first_time=reached)
        self.state, self.start_at = "waiting", now + pause
