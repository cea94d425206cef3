"""A run as an iterator, for Python callers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from rppg_engine.engine.errors import UsageError
from rppg_engine.engine.files.recording import replaying
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.message import Message
from rppg_engine.engine.runtime.run import Run
from rppg_engine.engine.transport.handover import from_thread


def tap(graph: Graph, inputs: Sequence[str] | Mapping[str, str], nodes: Sequence[str]) -> Iterator[tuple[str, Message]]:
    """Run only what `nodes` need, and yield their messages, each node's in order."""
    if not nodes:
        raise UsageError("name at least one node to tap")
    return messages_of(Run(replaying(graph, inputs).upstream_of(nodes), inputs), nodes)


def messages_of(run: Run, nodes: Sequence[str]) -> Iterator[tuple[str, Message]]:
    """Execute `run` and yield the messages of `nodes`. A file waits for the reader; leaving the loop stops the run."""

    def execute(put: Callable[[tuple[str, Message]], object]) -> None:
        def put_message(name: str, message: Message) -> None:
            put((name, message))

        for name in nodes:
            run.watch(name, partial(put_message, name))
        run.execute()

    return from_thread(execute, ahead=8, cancel=run.stop)
