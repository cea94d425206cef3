"""Worker processes as their parent sees them. `worker_main.py` is the other side."""

import enum
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from signal import Signals as SignalName
from typing import Any

import msgpack
from pydantic import SecretStr

from rppg_engine.engine.context import ONE_THREAD, Clock
from rppg_engine.engine.graph.node_types import location_of
from rppg_engine.engine.graph.parameters import adapter
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.message import Payload
from rppg_engine.engine.node import Node
from rppg_engine.engine.runtime.hosts import Order
from rppg_engine.engine.runtime.plan import HostPlan
from rppg_engine.engine.runtime.position import Position
from rppg_engine.engine.runtime.status import Failure, NodeStatistics, StageStatus
from rppg_engine.engine.transport import codec

FROZEN_SECONDS = 1.0


class Worker:
    """A process that is started afresh. It neither forks nor imports the caller's script, which needs no main guard."""

    def __init__(self, name: str, cores: int, clock: Clock, changed: Callable[[], None]) -> None:
        self.clock, self._changed = clock, changed
        self.statuses: dict[int, tuple[StageStatus, ...]] = {}
        """Of each of its hosts that is alive, by number."""
        self.statistics: dict[int, dict[str, NodeStatistics]] = {}
        self.heard = clock()
        self.death: str | None = None
        ours, theirs = socket.socketpair()
        with theirs:
            # In a process group of its own, Ctrl-C reaches only the parent, which then stops the graph in order.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker_main", str(theirs.fileno()), str(cores), name],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,
                env=ONE_THREAD | dict(os.environ),
            )
        self._connection: Connection[Any, Any] = Connection(ours.detach())
        self._listener = threading.Thread(target=self._listen, name="rppg-worker-status", daemon=True)
        self._listener.start()

    def send(self, number: int | None, order: Order | bytes) -> None:
        """To the host of that number, which a job in bytes starts. With no number, the process exits."""
        with suppress(OSError):  # The listener reports a dead worker.
            self._connection.send_bytes(codec.pack((number, order)))

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                statuses, statistics, changed = codec.unpack(self._connection.recv_bytes())
                self.statistics = statistics or self.statistics
                self.statuses, self.heard = statuses, self.clock()
                if changed:
                    self._changed()
        status = self._process.wait()
        self.death = f"signal {SignalName(-status).name}" if -status in set(SignalName) else f"exit status {status}"
        self._changed()

    def close(self, deadline: float) -> None:
        self.send(None, "abort")
        self._listener.join(max(0.0, deadline - self.clock()))
        self._process.kill()
        self._listener.join()
        self._connection.close()


class WorkerHost:
    """A host in a worker, which it either `shares` with other lanes or ends when it closes."""

    def __init__(self, plan: HostPlan, job: bytes, worker: Worker, shares: bool) -> None:
        self.worker, self._plan, self._shares = worker, plan, shares
        self._position = Position(plan)
        worker.send(plan.number, job)

    def tell(self, order: Order) -> None:
        self.worker.send(self._plan.number, order)

    def statuses(self) -> tuple[StageStatus, ...]:
        first, *others = self.worker.statuses.get(self._plan.number) or [StageStatus("opening", "")]
        # A frozen worker sends nothing, so its silence counts as time spent on one tick.
        silence = self.worker.clock() - self.worker.heard
        if silence > max(FROZEN_SECONDS / 2, *(each.busy_seconds for each in (first, *others))):
            first = replace(first, busy_seconds=silence, place=self._position.read())
        if self.worker.death:
            failure = Failure(f"the worker of {self._position.read()} died ({self.worker.death})", "lost")
            first = replace(first, state="done", failure=failure, ended_in_order=False)
        return (first, *others)

    def statistics(self) -> dict[str, NodeStatistics]:
        return self.worker.statistics.get(self._plan.number, {})

    def alive(self) -> bool:
        return not self.worker.death and self._plan.number in self.worker.statuses

    def close(self, deadline: float) -> None:
        if not self._shares or (self.alive() and self.worker.clock() - self.worker.heard > FROZEN_SECONDS):
            self.worker.close(deadline)
        self._plan.file("position").unlink(missing_ok=True)
        if self._plan.lane:  # Each attempt has sockets of its own, which would pile up.
            for path in Path(self._plan.folder).glob(f"{self._plan.lane.identity}-[0-9]*"):
                path.unlink(missing_ok=True)


def job_for(plan: HostPlan, graph: Graph, patterns: Mapping[str, Node]) -> bytes:
    """What a worker needs to start a host. It goes through a private socket, since parameters hold secrets."""
    nodes = {}
    for name in plan.nodes:
        cls = type(patterns[name])
        location = location_of(cls)
        if location is None:
            raise graph.steps[name].error(
                f"another process cannot import {cls.__name__}; define it at the top of a module, or drop 'process'"
            )
        nodes[name] = (f"{location}:{cls.__name__}", adapter(cls).dump_python(patterns[name]))
    # A node may give a subclass of the type that it declares, and a skip may carry a payload from any node further up.
    outputs = [step.ports.output for step in graph.upstream_of(plan.nodes).steps.values()]
    declared = tuple(output.payload for output in outputs if output and output.payload is not Payload)
    imports = [location_of(kind) for kind in Payload.types.values() if issubclass(kind, declared)]
    job = (sys.path, [each for each in imports if each], nodes, codec.pack(plan))
    return bytes(msgpack.packb(job, default=_plain, unicode_errors="surrogateescape"))


def _plain(value: Any) -> Any:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Path):
        return str(value)
    return adapter(type(value)).dump_python(value, mode="json")
