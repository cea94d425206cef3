"""Iterating over what another thread of this process makes."""

import queue
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def from_thread(
    produce: Callable[[Callable[[T], bool]], object], ahead: int, cancel: Callable[[], None] = lambda: None
) -> Generator[T]:
    """Call `produce(put)` on a thread, yield what it puts, and raise what it raises.

    `put` waits while it is `ahead` items ahead, and gives False once the generator is closed. Closing calls `cancel`,
    and waits for the thread.
    """
    items: queue.Queue[T | BaseException | None] = queue.Queue(ahead)
    closed = threading.Event()

    def put(item: T | BaseException | None) -> bool:
        while not closed.is_set():
            with suppress(queue.Full):
                items.put(item, timeout=0.05)
                return True
        return False

    def run() -> None:
        try:
            produce(put)
        except BaseException as error:
            put(error)
        else:
            put(None)

    thread = threading.Thread(target=run, name="rppg-producer", daemon=True)
    thread.start()
    try:
        while (item := items.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        closed.set()
        cancel()
        thread.join()
