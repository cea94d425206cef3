"""Which thread and process runs what, in values that can be sent to a worker."""

import math
import re
from collections.abc import Collection
from pathlib import Path

from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.message import Payload
from rppg_engine.engine.node import Sink, Source
from rppg_engine.engine.runtime.batches import BATCH_TICKS
from rppg_engine.engine.transport.edges import Edge

# Messages that may be on their way to one consumer. Periodic ones fill a batch, or bridge a sink's bad minute.
FRAME_CREDITS = 8
PERIODIC_CREDITS = BATCH_TICKS + FRAME_CREDITS
PERIODIC_SINK_CREDITS = 64
# A process costs as much memory as three cameras, and its interpreter keeps up with four of any size.
CAMERAS_PER_PROCESS = 4
# One decodes and one runs the nodes.
CORES_PER_FILE = 2
_PIPE = re.compile(r"-|/dev/(stdin|fd/.*)|/proc/.*")


class Lane(Payload):
    """One attempt at running the graph on one source."""

    index: int
    attempt: int
    name: str
    live: bool
    max_latency: float
    cores: int = 1
    worker: int | None = None
    """The shared worker that runs its unlabelled nodes; None for the main process."""
    first_epoch: int = 0
    first_time: float = 0.0

    @property
    def identity(self) -> str:
        return f"{self.index}.{self.attempt}"

    @staticmethod
    def replaces(identity: bytes, other: bytes) -> bool:
        """Whether the first is a later attempt at the same source."""
        (index, attempt), (other_index, other_attempt) = (map(int, each.split(b".")) for each in (identity, other))
        return index == other_index and attempt > other_attempt


class HostPlan(Payload):
    """The nodes of one lane that share a process, or with no lane the sinks that do."""

    number: int
    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    lane: Lane | None
    folder: str
    """Names the run's sockets, and is their folder where edges cross processes."""
    batches: bool = False
    """Whether nodes may hold a file's periodic ticks until a batch is full."""
    any_live: bool = False

    def address(self, edge: Edge) -> str:
        # A sink's socket serves every lane and outlives their restarts.
        owner = "sink" if edge.to_sink or self.lane is None else self.lane.identity
        return f"{'inproc' if edge.same_process else 'ipc'}://{self.folder}/{owner}-{edge.number}"

    def file(self, name: str) -> Path:
        return Path(self.folder, f"{self.lane.identity if self.lane else 'sink'}-{name}-{self.number}")


def count_shared_workers(graph: Graph, sources: Collection[Source], cores: int) -> int:
    """Over how many processes to spread the sources. With 0 they stay in the main one."""
    steps = [step for step in graph.steps.values() if not isinstance(step.node, Sink)]
    # A node that was added from Python may share state with its caller, and a pipe is open in this process only.
    piped = any(not each.live and _PIPE.fullmatch(each.input or "") for each in sources)
    if piped or any(step.process or not step.origins for step in steps):
        return 0
    if any(source.live for source in sources):
        count = min(cores, math.ceil(sum(source.live for source in sources) / CAMERAS_PER_PROCESS))
    else:
        count = min(cores // CORES_PER_FILE, len(sources))
    return count if count > 1 else 0


def plan_edges(graph: Graph, source: Source, spread: bool) -> tuple[Edge, ...]:
    """`spread` says that the lanes run in shared workers."""
    streams = graph.check()
    # Handing each frame to another thread costs more CPU than it saves, but most live sources have to keep listening.
    one_thread = (source.buffers or not source.live) and len(placements(graph, sinks=False)) == 1
    edges: list[Edge] = []
    for consumer in graph.steps.values():
        to_sink = isinstance(consumer.node, Sink)
        for port, name in consumer.producers.items():
            producer, stream = graph.steps[name], streams[name]
            same_process = producer.process == consumer.process and not (to_sink and (consumer.process or spread))
            periodic_credits = PERIODIC_SINK_CREDITS if to_sink else PERIODIC_CREDITS
            edges.append(
                Edge(
                    number=len(edges),
                    producer=name,
                    consumer=consumer.name,
                    port=port,
                    credits=periodic_credits if stream.period else FRAME_CREDITS,
                    keyed=stream.keyed,
                    period=stream.period,
                    to_sink=to_sink,
                    same_process=same_process,
                    same_thread=same_process and not to_sink and (one_thread or producer is not graph.source),
                    sampling_period=consumer.node.sampling_period() if isinstance(consumer.node, Sink) else 0.0,
                )
            )
    return tuple(edges)


def may_batch(graph: Graph) -> bool:
    """A `Latest` input holds up the frames until its tick has come, which a batch would keep back for ever."""
    return not any(step.ports.inputs[port].latest for step in graph.steps.values() for port in step.inputs)


def placements(graph: Graph, sinks: bool) -> dict[str | None, tuple[str, ...]]:
    """The sinks, or all other nodes, by process label, producers first."""
    groups: dict[str | None, tuple[str, ...]] = {}
    for step in (graph.steps[name] for name in graph.check()):
        if isinstance(step.node, Sink) == sinks:
            groups[step.process] = (*groups.get(step.process, ()), step.name)
    return groups
