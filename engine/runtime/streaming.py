"""A run as an iterator, for Python callers."""

import queue
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from rppg_engine.engine.errors import UsageError
from rppg_engine.engine.files.recording import replaying
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.message import Message
from rppg_engine.engine.runtime.run import Run


def tap(graph: Graph, inputs: Sequence[str] | Mapping[str, str], nodes: Sequence[str]) -> Iterator[tuple[str, Message]]:
    """Run only what `nodes` need, and yield their messages, each node's in order."""
    if not nodes:
        raise UsageError("name at least one node to tap")
    return messages_of(Run(replaying(graph, inputs).upstream_of(nodes), inputs), nodes)


def messages_of(run: Run, nodes: Sequence[str]) -> Iterator[tuple[str, Message]]:
    """Execute `run` and yield the messages of `nodes`. A file waits for the reader; leaving the loop stops the run."""
    items: queue.Queue[tuple[str, Message] | BaseException | None] = queue.Queue(maxsize=8)
    abandoned = threading.Event()

    def put(item: tuple[str, Message] | BaseException | None) -> None:
        while not abandoned.is_set():
            with suppress(queue.Full):
                return items.put(item, timeout=0.05)
        return None

    def put_message(name: str, message: Message) -> None:
        put((name, message))

    def execute() -> None:
        try:
            run.execute()
        except BaseException as error:
            put(error)
        else:
            put(None)

    for name in nodes:
        run.watch(name, partial(put_message, name))
    thread = threading.Thread(target=execute, name="rppg-run", daemon=True)
    thread.start()
    try:
        while (item := items.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        abandoned.set()
        run.stop()
        thread.join()
