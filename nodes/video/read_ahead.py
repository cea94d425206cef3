"""Decoding on a second core, where FFmpeg's own threads would not be exact."""

import queue
import threading
from collections.abc import Generator, Iterator

from rppg_engine.engine import Capture

# Bridges the work on a batch of windows, in 22 MB at 720p.
_FRAMES_AHEAD = 16


def read_ahead(captures: Iterator[Capture]) -> Generator[Capture]:
    """The same items and the same error. Once it is closed, nothing reads `captures` any more."""
    items: queue.Queue[Capture | BaseException | None] = queue.Queue(_FRAMES_AHEAD)
    closed = threading.Event()

    def read() -> None:
        try:
            for capture in captures:
                items.put(capture)
                if closed.is_set():
                    return
            items.put(None)
        except BaseException as error:
            items.put(error)

    thread = threading.Thread(target=read, name="rppg-decoder", daemon=True)
    thread.start()
    try:
        while (item := items.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        closed.set()
        while not items.empty():  # Makes room for its last item.
            items.get()
        thread.join()
