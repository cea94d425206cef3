"""Starting the hosts of one run in the processes where they belong, and ending those processes."""

import itertools
import math
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Mapping

from rppg_engine.engine.context import Clock
from rppg_engine.engine.errors import RunError
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.node import Source
from rppg_engine.engine.runtime.hosts import Host, LocalHost
from rppg_engine.engine.runtime.plan import HostPlan, Lane, count_shared_workers, may_batch, placements, plan_edges
from rppg_engine.engine.runtime.slots import Slots
from rppg_engine.engine.runtime.stage import Signals
from rppg_engine.engine.runtime.status import Failure
from rppg_engine.engine.runtime.workers import Worker, WorkerHost, job_for

CLOSING_SECONDS = 0.3
HUNG_THREADS = 3
"""Each holds its models and frames for good. With this many, their process is ended."""
# A socket's path may have 107 bytes, of which the folder's own name and the socket's take up to this many.
SOCKET_NAME_BYTES = 40


class Launcher:
    def __init__(
        self, graph: Graph, sources: Mapping[str, Source], cores: int, clock: Clock, changed: Callable[[], None]
    ) -> None:
        self._graph, self._sources, self._clock, self._changed = graph, sources, clock, changed
        self.shared_workers = count_shared_workers(graph, sources.values(), cores)
        self._cores_each = math.ceil(cores / (self.shared_workers or 1))
        self._slots = Slots(cores, clock)
        self._workers: dict[int, Worker] = {}
        self._hung: dict[Host, tuple[float, Failure]] = {}
        self._numbers = itertools.count()
        self._has_folder = bool(self.shared_workers) or any(step.process for step in graph.steps.values())
        fits = len(os.fsencode(tempfile.gettempdir())) + SOCKET_NAME_BYTES <= 107 if self._has_folder else False
        # Only this user can enter the folder.
        self._folder = (
            tempfile.mkdtemp(prefix="rppg-", dir=None if fits else "/tmp") if self._has_folder else uuid.uuid4().hex
        )

    def start(self, lane: Lane | None, groups: Mapping[str | None, tuple[str, ...]] | None = None) -> list[Host]:
        """A host for each process label of a lane, or with no lane for each of these `groups` of sinks."""
        graph, source = self._graph, self._sources[lane.name] if lane else next(iter(self._sources.values()))
        patterns = {name: step.node for name, step in graph.steps.items()} | {graph.source.name: source}
        edges = plan_edges(graph, source, spread=bool(self.shared_workers))
        any_live = any(each.live for each in self._sources.values())
        plans = {
            label: HostPlan(next(self._numbers), names, edges, lane, self._folder, may_batch(graph), any_live)
            for label, names in (groups or placements(graph, sinks=False)).items()
        }
        shared = lane.worker if lane else None
        # A node that no worker can import is refused before anything starts.
        jobs = {label: job_for(plan, graph, patterns) for label, plan in plans.items() if label or shared is not None}
        hosts: list[Host] = []
        for label, plan in plans.items():
            if label not in jobs:
                hosts.append(LocalHost(plan, patterns, Signals(self._clock, self._slots, self._changed)))
            elif shared is None:
                hosts.append(WorkerHost(plan, jobs[label], self._worker(" ".join(plan.nodes)), shares=False))
            else:
                if shared not in self._workers or self._workers[shared].death:
                    self._end_worker(shared)
                    self._workers[shared] = self._worker(f"shared-{shared}")
                hosts.append(WorkerHost(plan, jobs[label], self._workers[shared], shares=True))
        return hosts

    def _worker(self, name: str) -> Worker:
        return Worker(name, self._cores_each, self._clock, self._changed)

    def _end_worker(self, number: int) -> None:
        if worker := self._workers.pop(number, None):
            worker.close(self._clock() + CLOSING_SECONDS)

    def stop(self, hosts: list[Host], failure: Failure | None = None) -> None:
        for host in hosts:
            host.tell("abort")
        deadline = self._clock() + CLOSING_SECONDS
        for host in hosts:
            host.close(deadline)
            if failure and failure.kind == "lost" and host.alive():
                self._hung[host] = (deadline, failure)

    def end_hung_processes(self, patience: float) -> None:
        """Kill a shared worker that is full of hung threads, or raise if it is the main process."""
        self._hung = {host: each for host, each in self._hung.items() if host.alive()}
        by_process: dict[Worker | None, list[Failure]] = {}
        for host, (since, failure) in self._hung.items():
            if self._clock() - since > patience:
                by_process.setdefault(host.worker if isinstance(host, WorkerHost) else None, []).append(failure)
        for worker, failures in by_process.items():
            if len(failures) >= HUNG_THREADS and worker:
                worker.close(self._clock())
            elif len(failures) >= HUNG_THREADS:
                cause = f"{len(failures)} threads hang, and only a new process gets rid of them"
                raise RunError(f"{cause}; the last: {failures[-1].message}")

    def close(self) -> None:
        for worker in self._workers.values():
            worker.send(None, "abort")
        for number in list(self._workers):
            self._end_worker(number)
        if self._has_folder:
            shutil.rmtree(self._folder, ignore_errors=True)
