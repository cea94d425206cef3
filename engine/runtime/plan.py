"""What a process has to know to run its part of a graph, in values that can be sent to it."""

from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.message import Payload
from rppg_engine.engine.node import Sink

# Messages that may be on their way to one consumer. Periodic ones are small, and bridge a sink's bad minute.
FRAME_CREDITS = 8
PERIODIC_SINK_CREDITS = 64


class EdgePlan(Payload):
    number: int
    producer: str
    consumer: str
    port: str
    credits: int
    keyed: bool
    period: float | None
    to_sink: bool
    same_process: bool
    same_thread: bool


class Lane(Payload):
    """One attempt at running the graph on one source."""

    index: int
    attempt: int
    name: str
    live: bool
    max_latency: float
    first_epoch: int = 0
    first_time: float = 0.0

    @property
    def identity(self) -> str:
        return f"{self.index}.{self.attempt}"


class HostPlan(Payload):
    """The nodes of one lane that share a process, or with no lane the sinks that do."""

    nodes: tuple[str, ...]
    edges: tuple[EdgePlan, ...]
    lane: Lane | None
    sockets: str
    """Names the run's sockets, and is their folder where edges cross processes."""

    def address(self, edge: EdgePlan) -> str:
        # A sink's socket serves every lane and outlives their restarts.
        owner = "sink" if edge.to_sink or self.lane is None else self.lane.identity
        return f"{'inproc' if edge.same_process else 'ipc'}://{self.sockets}/{owner}-{edge.number}"


def plan_edges(graph: Graph, live: bool) -> tuple[EdgePlan, ...]:
    streams = graph.check()
    # Handing each frame to another thread costs more CPU than the edges do. A live source has to keep listening.
    one_thread = not live and list(placements(graph, sinks=False)) == [None]
    edges: list[EdgePlan] = []
    for consumer in graph.steps.values():
        to_sink = isinstance(consumer.node, Sink)
        for port, name in consumer.producers.items():
            producer, stream = graph.steps[name], streams[name]
            same_process = producer.process == consumer.process and not (to_sink and consumer.process)
            edges.append(
                EdgePlan(
                    number=len(edges),
                    producer=name,
                    consumer=consumer.name,
                    port=port,
                    credits=PERIODIC_SINK_CREDITS if to_sink and stream.period else FRAME_CREDITS,
                    keyed=stream.keyed,
                    period=stream.period,
                    to_sink=to_sink,
                    same_process=same_process,
                    same_thread=same_process and not to_sink and (one_thread or producer is not graph.source),
                )
            )
    return tuple(edges)


def placements(graph: Graph, sinks: bool) -> dict[str | None, tuple[str, ...]]:
    """The sinks, or all other nodes, by process label, producers first."""
    groups: dict[str | None, tuple[str, ...]] = {}
    for step in (graph.steps[name] for name in graph.check()):
        if isinstance(step.node, Sink) == sinks:
            groups[step.process] = (*groups.get(step.process, ()), step.name)
    return groups
