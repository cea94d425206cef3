"""What the engine is measured against, each run as a process of its own: `NAME VIDEO [GRAPH --set=...]`."""

import os
import sys
from collections import deque
from typing import Any


def decode(video: str) -> None:
    """Decoding and nothing else, on one thread, which is its cheapest."""
    import av

    with av.open(video) as container:
        container.streams.video[0].thread_count = 1
        for _ in container.decode(video=0):
            pass


def bare(video: str, graph_name: str, *options: str) -> None:
    """The graph's nodes called in turn on one thread, with no socket, encoding or supervisor."""
    from rppg_engine.engine.context import ONE_THREAD

    os.environ.update(ONE_THREAD)
    from rppg_engine.engine import RunContext, Source, Tick
    from rppg_engine.engine.graph.parameters import fresh
    from rppg_engine.engine.message import End, Message
    from rppg_engine.engine.runtime.driver import Role
    from rppg_engine.engine.runtime.driver_kinds import driver_for

    graph = _load(graph_name, options)
    streams = graph.check()
    source_name, source = graph.source.name, fresh(graph.source.node, input=video)
    assert isinstance(source, Source)
    steps = []
    readers: dict[str, list[deque[Message]]] = {name: [] for name in streams}
    for step in (graph.steps[name] for name in streams if name != source_name):
        keyed = [port for port, producer in step.producers.items() if streams[producer].keyed]
        driver = driver_for(step.node, Role(keyed, bool(streams[step.name].period), batches=True), RunContext())
        driver.open()
        # One input may wait while another is held in a batch.
        queues = {port: deque[Message]() for port in step.producers}
        for port, producer in step.producers.items():
            readers[producer].append(queues[port])
        steps.append((driver, queues, readers[step.name]))

    def feed(message: Message) -> None:
        for queue in readers[source_name]:
            queue.append(message)
        for driver, inputs, outputs in steps:
            while all(inputs.values()):
                tick, body = next(iter(inputs.values()))[0]
                bodies = {port: queue.popleft().body for port, queue in inputs.items()}
                results = driver.end(tick, body) if isinstance(body, End) else driver.feed(tick, bodies)
                for queue in outputs:
                    queue.extend(results)

    source.open()
    name, duration, end = source.name, source.duration(), 0.0
    for number, capture in enumerate(source.read(graph.max_latency)):
        feed(Message(Tick(name, 0, number, capture.time, duration=duration), capture.value))
        end = capture.time + capture.duration
    feed(Message(Tick(name, time=end), End(complete=True)))


def api(video: str, graph_name: str, *options: str) -> None:
    """A Python program that takes the records, with its libraries' threads as they come."""
    from rppg_engine.tools.api import records

    list(records(_load(graph_name, options), video))


def _load(graph_name: str, options: tuple[str, ...]) -> Any:
    from rppg_engine.tools.api import load

    return load(graph_name, dict(option.removeprefix("--set=").split("=", 1) for option in options))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
