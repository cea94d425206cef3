"""Cameras on a Ray cluster, one to an actor. Only records come back, to the graph's sinks on this machine."""

import queue
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rppg_engine.engine import Capture, RunError, Skip, Source, UsageError
from rppg_engine.engine.errors import user_traceback
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.message import Message
from rppg_engine.engine.runtime.inputs import sources_for
from rppg_engine.engine.runtime.plan import PERIODIC_SINK_CREDITS
from rppg_engine.engine.runtime.run import Run
from rppg_engine.engine.runtime.streaming import messages_of
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.tools import api
from rppg_engine.tools.running.batch.cluster import connect, enter
from rppg_engine.tools.running.jobs import Job

CORES_PER_CAMERA = 0.25
POLL_SECONDS = 0.25


def relay_from_cluster(job: Job, graph: Graph, inputs: Sequence[str], address: str) -> Graph:
    """What is left of `graph` on this machine, with each camera's actor as a source."""
    sources = sources_for(graph, inputs or graph.sources)
    if not all(source.live for source in sources.values()):
        raise UsageError("--cluster writes one result per file; give -o a folder, such as results/")
    names = api.record_nodes(graph)
    if len(names) != 1:
        raise UsageError(f"--cluster relays the records of one node, and {graph.origin} has {len(names)} that give any")
    relay = _Relay(job=job, node=names[0], cameras={name: source.input for name, source in sources.items()})
    graph = replace(graph.starting_at(names[0], relay), sources={name: name for name in sources})
    connect(address)
    return graph


class _Camera:
    """The actor. Ray makes it anew when its node is lost, and media time then carries on from the wall clock."""

    def __init__(self, job: Job, node: str, name: str, address: str | None, folder: str, started: float) -> None:
        import ray

        enter(folder)
        first_time = time.time() - started if ray.get_runtime_context().was_current_actor_reconstructed else 0.0
        self._items: queue.Queue[Message | RunError | None] = queue.Queue(PERIODIC_SINK_CREDITS)
        threading.Thread(target=self._run, args=(job, node, name, address, first_time), daemon=True).start()

    def _run(self, job: Job, node: str, name: str, address: str | None, first_time: float) -> None:
        try:
            run = Run(job.load().upstream_of([node]), {name: address} if address else (), first_time)
            for _, message in messages_of(run, [node]):
                self._items.put(message)
        except RunError as error:
            self._items.put(error)
        except Exception as error:
            self._items.put(RunError(user_traceback(error)))
        self._items.put(None)

    def take(self) -> tuple[float, Any] | RunError | Skip | None:
        with suppress(queue.Empty):
            item = self._items.get(timeout=1.0)
            return (item.tick.time, getattr(item.body, "rows", ())) if isinstance(item, Message) else item
        return Skip("waiting")


class _Relay(Source):
    produces = Records

    job: Job
    node: str
    cameras: dict[str, str | None]

    @property
    def name(self) -> str:
        return str(self.input)

    @property
    def live(self) -> bool:
        return True

    def read(self, max_latency: float) -> Iterator[Capture]:
        import ray

        actors: Any = ray.remote(num_cpus=CORES_PER_CAMERA, max_restarts=-1, max_task_retries=-1)(_Camera)
        actor = actors.remote(self.job, self.node, self.name, self.cameras[self.name], str(Path.cwd()), time.time())
        reached = 0.0
        try:
            while True:
                answer = actor.take.remote()
                while not ray.wait([answer], timeout=POLL_SECONDS)[0]:
                    yield Capture(Skip("waiting"), reached)
                item = ray.get(answer)
                if item is None:
                    return
                if isinstance(item, RunError):
                    raise item
                if not isinstance(item, Skip):
                    reached = max(reached, item[0])
                    yield Capture(Records(item[1]), reached)
        except ray.exceptions.RayError as error:
            raise RunError(f"{self.name}: {str(error).strip().splitlines()[-1]}") from None
        finally:
            ray.kill(actor)
