"""A host runs one part of a graph: on threads of this process, or in a worker process."""

import enum
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from signal import Signals as SignalName
from typing import Any, Literal

import msgpack
from pydantic import SecretStr

from rppg_engine.engine.graph.node_types import location_of
from rppg_engine.engine.graph.parameters import adapter
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.node import Node, Sink, Source
from rppg_engine.engine.runtime import bookmark
from rppg_engine.engine.runtime.node_stage import NodeStage, SinkStage
from rppg_engine.engine.runtime.plan import HostPlan
from rppg_engine.engine.runtime.source_stage import SourceStage
from rppg_engine.engine.runtime.stage import Signals, Stage
from rppg_engine.engine.runtime.status import Failure, StageStatus, place_of
from rppg_engine.engine.transport import codec

Order = Literal["go", "stop", "abort"]


class LocalHost:
    def __init__(self, plan: HostPlan, patterns: Mapping[str, Node], signals: Signals) -> None:
        self._signals = signals
        self._stages: list[Stage] = []
        others = {name: patterns[name] for name in plan.nodes if not isinstance(patterns[name], Source | Sink)}
        for name in plan.nodes:
            pattern = patterns[name]
            if isinstance(pattern, Source):
                shares = any(edge.same_thread for edge in plan.edges if edge.producer == name)
                self._stages.append(SourceStage(plan, signals, name, pattern, others if shares else {}))
                others = {} if shares else others
            elif isinstance(pattern, Sink):
                self._stages.append(SinkStage(plan, signals, {name: pattern}))
        if others:
            self._stages.append(NodeStage(plan, signals, others))
        for stage in self._stages:
            stage.thread.start()

    def tell(self, order: Order) -> None:
        getattr(self._signals, order).set()

    def statuses(self) -> tuple[StageStatus, ...]:
        return tuple(stage.status() for stage in self._stages)

    def close(self, deadline: float) -> None:
        """A thread that still hangs at `deadline` cannot be killed, and is left behind."""
        self.tell("abort")
        for stage in self._stages:
            stage.thread.join(max(0.0, deadline - time.monotonic()))


class WorkerHost:
    """Starts `worker.py` afresh. It neither forks nor imports the caller's script, which so needs no main guard."""

    def __init__(self, plan: HostPlan, graph: Graph, patterns: Mapping[str, Node], changed: Callable[[], None]) -> None:
        self._changed = changed
        self._plan = plan
        self._statuses: tuple[StageStatus, ...] = (StageStatus("opening", "", {}),)
        self._heard = time.monotonic()
        self._lost: Failure | None = None
        job = _job(plan, graph, patterns)
        ours, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as page:
            page.truncate(bookmark.SIZE)
            self._bookmark = bookmark.Bookmark(page.fileno(), plan.nodes)
            descriptors = [theirs.fileno(), page.fileno()]
            # In a session of its own, Ctrl-C reaches only the parent, which then stops the graph in order.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rppg_engine.engine.runtime.worker", *map(str, descriptors), *plan.nodes],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                start_new_session=True,
            )
        self._connection: Connection[Any, Any] = Connection(ours.detach())
        self._send(job)
        self._listener = threading.Thread(target=self._listen, name="rppg-worker-status", daemon=True)
        self._listener.start()

    def tell(self, order: Order) -> None:
        self._send(order.encode())

    def _send(self, content: bytes) -> None:
        with suppress(OSError):  # The listener reports a dead worker.
            self._connection.send_bytes(content)

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._statuses = codec.unpack(self._connection.recv_bytes())
                self._heard = time.monotonic()
                self._changed()
        status = self._process.wait()
        how = f"signal {SignalName(-status).name}" if -status in set(SignalName) else f"exit status {status}"
        self._lost = Failure(f"the worker of {self._place()} died ({how})", "lost")
        self._changed()

    def _place(self) -> str:
        if last := self._bookmark.read(self._plan.lane.name if self._plan.lane else ""):
            return place_of(*last)
        return self._statuses[0].place or place_of(self._plan.nodes[0], None)

    def statuses(self) -> tuple[StageStatus, ...]:
        # A frozen worker sends nothing, so its silence counts as time spent on one tick.
        silence = time.monotonic() - self._heard
        first, others = self._statuses[0], self._statuses[1:]
        if silence > max(each.busy_seconds for each in (first, *others)):
            first = replace(first, busy_seconds=silence, place=self._place())
        if self._lost:
            first = replace(first, state="done", failure=self._lost, ended_in_order=False)
        return (first, *others)

    def close(self, deadline: float) -> None:
        self.tell("abort")
        self._listener.join(max(0.0, deadline - time.monotonic()))
        self._process.kill()
        self._listener.join()
        self._connection.close()
        if self._plan.lane:  # Each attempt has sockets of its own, which would pile up.
            for path in Path(self._plan.sockets).glob(f"{self._plan.lane.identity}-*"):
                path.unlink(missing_ok=True)


Host = LocalHost | WorkerHost


def _job(plan: HostPlan, graph: Graph, patterns: Mapping[str, Node]) -> bytes:
    """The worker's orders. They go through a private socket, since parameters hold secrets."""
    nodes = {}
    for name in plan.nodes:
        cls = type(patterns[name])
        location = location_of(cls)
        if location is None:
            raise graph.steps[name].error(
                f"another process cannot import {cls.__name__}; define it at the top of a module, or drop 'process'"
            )
        nodes[name] = (f"{location}:{cls.__name__}", adapter(cls).dump_python(patterns[name]))
    outputs = [graph.steps[edge.producer].ports.output for edge in plan.edges if edge.consumer in plan.nodes]
    imports = [location_of(output.payload) for output in outputs if output]
    return bytes(
        msgpack.packb(
            (sys.path, [each for each in imports if each], nodes, codec.pack(plan)),
            default=_plain,
            unicode_errors="surrogateescape",
        )
    )


def _plain(value: Any) -> Any:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Path):
        return str(value)
    return adapter(type(value)).dump_python(value, mode="json")
