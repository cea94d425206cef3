"""Watching over the hosts of one source, or of the sinks: start, progress, failure and restart."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from rppg_engine.engine.runtime.hosts import Host, Order
from rppg_engine.engine.runtime.launcher import Launcher
from rppg_engine.engine.runtime.overload import Load, Share
from rppg_engine.engine.runtime.plan import Lane
from rppg_engine.engine.runtime.status import Failure, NodeStatistics, StageStatus
from rppg_engine.engine.runtime.workers import WorkerHost

logger = logging.getLogger(__name__)

FILE_STALL_SECONDS = 60.0
LIVE_STALL_SECONDS = 5.0
OPENING_SECONDS = 60.0
LONGEST_PAUSE_SECONDS = 8.0
# A node that raises this often, each time within a minute of its start, has a bug that no restart will mend.
CRASHES_IN_A_ROW = 3
STEADY_SECONDS = 60.0


class HostGroup:
    """Hosts that start, fail and restart together: those of a lane, or of these `sinks` by process label."""

    lane: Lane | None = None

    def __init__(self, name: str, launcher: Launcher, sinks: Mapping[str | None, tuple[str, ...]] | None) -> None:
        self.name, self._launcher, self._sinks = name, launcher, sinks
        self.hosts: list[Host] = []
        self.restarts = 0
        self._earlier: dict[str, NodeStatistics] = {}

    def start(self) -> None:
        self.hosts = self._launcher.start(self.lane, self._sinks)

    def tell(self, order: Order) -> None:
        for host in self.hosts:
            host.tell(order)

    def statuses(self) -> list[StageStatus]:
        return [status for host in self.hosts for status in host.statuses()]

    def statistics(self) -> dict[str, NodeStatistics]:
        totals = dict(self._earlier)
        for host in self.hosts:
            for name, statistics in host.statistics().items():
                totals[name] = totals.get(name, NodeStatistics()) + statistics
        return totals

    def close(self, failure: Failure | None = None) -> None:
        totals, hosts = self.statistics(), self.hosts
        self._earlier, self.hosts = totals, []
        self._launcher.stop(hosts, failure)

    def close_for_restart(self, failure: Failure) -> None:
        self.restarts += 1
        logger.warning("restarting %s: %s", self.name, failure.message, extra={"event": "restart", "source": self.name})
        self.close(failure)


def breakdown(statuses: list[StageStatus]) -> Failure | None:
    """The failure of a stage that could not end its stream in order."""
    return next((each.failure for each in statuses if each.state == "done" and not each.ended_in_order), None)


def stall(statuses: list[StageStatus], seconds: float) -> Failure | None:
    for status in statuses:
        allowed = max(seconds, OPENING_SECONDS) if status.state == "opening" else seconds
        if status.busy_seconds > allowed:
            return Failure(f"{status.place} made no progress for {allowed:g} s (see stall_timeout)", "lost")
    return None


class SupervisedLane(HostGroup):
    """The graph on one source. A live one is restarted whole, in a new epoch, so no stale state survives."""

    lane: Lane

    def __init__(self, lane: Lane, launcher: Launcher, stall_timeout: float | None) -> None:
        super().__init__(lane.name, launcher, None)
        self.lane = lane
        self.state: Literal["waiting", "opening", "ready", "running", "draining", "ended"] = "waiting"
        self.failure: Failure | None = None
        self.load, self.share = Load(), Share()
        self.start_at = 0.0
        self.delivers = False
        self._stall_seconds = stall_timeout or (LIVE_STALL_SECONDS if lane.live else FILE_STALL_SECONDS)
        self._running_since: float | None = None
        self._draining_since = 0.0
        self._quick_restarts = self._crashes = 0

    def start(self) -> None:
        super().start()
        self.state, self.delivers = "opening", False
        self.tell(self.share)

    def deliver(self) -> None:
        if self.hosts and not self.delivers:
            self.delivers = True
            self.tell("deliver")

    def go(self, now: float) -> None:
        self.tell("go")
        self.state, self._running_since = "running", now

    def grant(self, share: Share) -> None:
        if share.paused != self.share.paused:
            event, level = ("paused", logging.WARNING) if share.paused else ("resumed", logging.INFO)
            logger.log(level, "%s: %s under overload", self.name, event, extra={"event": event, "source": self.name})
        if vars(share) != vars(self.share):
            self.share = share
            self.tell(share)

    def end(self, failure: Failure | None = None) -> None:
        self.close(failure)
        self.state, self.failure = "ended", self.failure or failure

    def watch(self, now: float, may_restart: bool, may_stall: bool) -> None:
        if not (statuses := self.statuses()):
            return
        self.load = Load(*map(max, zip(*(vars(each.load).values() for each in statuses), strict=True)))
        if failure := breakdown(statuses) or (stall(statuses, self._stall_seconds) if may_stall else None):
            if may_restart and self._worth_restarting(now, failure, statuses):
                self._schedule_restart(now, failure, statuses)
            else:
                self.end(failure)
        elif self.state == "opening" and all(each.state == "ready" for each in statuses):
            self.state = "ready"
        elif self.state == "running" and all(each.state == "done" for each in statuses):
            self._draining_since = now
            self.state, self.failure = "draining", next((each.failure for each in statuses if each.failure), None)

    def has_waited_for_sinks(self, now: float) -> bool:
        """A live lane gives up on a sink that is stuck, or that was restarted and will never see its end."""
        return self.lane.live and now - self._draining_since > self._stall_seconds

    def _run_seconds(self, now: float) -> float:
        return now - self._running_since if self.state == "running" and self._running_since is not None else 0.0

    def _worth_restarting(self, now: float, failure: Failure, statuses: list[StageStatus]) -> bool:
        if not self.lane.live or failure.kind == "refused":
            return False
        if self._running_since is None:
            # A worker may be killed at any moment, but one that keeps dying before its first frame does it itself.
            return failure.kind == "lost" and self.restarts + 1 < CRASHES_IN_A_ROW
        if self._run_seconds(now) > STEADY_SECONDS:
            self._quick_restarts = self._crashes = 0
        self._crashes += failure.kind == "crashed"
        finite = any(each.finite for each in statuses)
        return failure.kind == "lost" or (self._crashes < CRASHES_IN_A_ROW and not finite)

    def _schedule_restart(self, now: float, failure: Failure, statuses: list[StageStatus]) -> None:
        self.close_for_restart(failure)
        lane, pause = self.lane, min(0.25 * 2.0**self._quick_restarts - 0.25, LONGEST_PAUSE_SECONDS)
        self._quick_restarts = min(self._quick_restarts + 1, 8)
        # A dead worker's last report may be stale, so both figures leave a margin.
        reached = max(lane.first_time + self._run_seconds(now), *(each.time for each in statuses)) + pause + 1.0
        epoch = max(lane.first_epoch, *(each.epoch for each in statuses)) + 2
        self.lane = replace(lane, attempt=lane.attempt + 1, first_epoch=epoch, first_time=reached)
        self.state, self.start_at, self.load = "waiting", now + pause, Load()


class SupervisedSinks:
    """The sinks of a run. Those of each process label are restarted together."""

    def __init__(self, placed: Mapping[str | None, tuple[str, ...]], launcher: Launcher) -> None:
        self._groups = [
            HostGroup(f"the sink {names[0]!r}", launcher, {label: names}) for label, names in placed.items()
        ]
        self.started = False

    def start(self) -> None:
        for group in self._groups if not self.started else ():
            group.start()
        self.started = True

    def watch(self, may_restart: bool, stall_seconds: float) -> None:
        for group in self._groups if self.started else ():
            statuses = group.statuses()
            # A file waits for a slow sink, such as a pager. A thread is left to recover, since it cannot be killed.
            killable = may_restart and isinstance(group.hosts[0], WorkerHost)
            if failure := breakdown(statuses) or (stall(statuses, stall_seconds) if killable else None):
                if failure.kind != "lost" or not may_restart:
                    raise failure.error()
                group.close_for_restart(failure)
                group.start()

    def _statuses(self) -> list[StageStatus]:
        return [status for group in self._groups for status in group.statuses()]

    def are(self, state: Literal["ready", "done"]) -> bool:
        return all(each.state == state for each in self._statuses())

    def are_stuck(self, seconds: float) -> bool:
        """Whether each that is not done has spent that long on one message."""
        return all(each.state == "done" or each.busy_seconds > seconds for each in self._statuses())

    def unfinished(self) -> list[str]:
        return [each.place for each in self._statuses() if each.state == "ready"]

    def have_seen_end_of(self, lane: Lane) -> bool:
        return all(lane.identity in each.lanes_ended for each in self._statuses())

    def statistics(self) -> dict[str, NodeStatistics]:
        return {name: each for group in self._groups for name, each in group.statistics().items()}

    def stop(self) -> None:
        for group in self._groups:
            group.tell("stop")

    def close(self) -> None:
        """Raises the failure of one that could not finish."""
        failure = breakdown(self._statuses())
        for group in self._groups:
            group.close()
        if failure:
            raise failure.error()
