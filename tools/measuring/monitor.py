"""Measuring from pictures that an application pushes."""

import math
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Capture, UsageError
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.nodes.video.pushed import PictureClock, PushedFrames
from rppg_engine.tools.measuring.history import Result
from rppg_engine.tools.measuring.measurement import Measurement
from rppg_engine.tools.measuring.sink import NAME, MeasuringRun

Record = dict[str, Any]

_WAITING_BYTES = 100_000_000  # of pictures: over a second at 720p, which bridges a search for faces
_UNREAD_RECORDS = 10_000


class Monitor:
    """Takes pictures through `feed`, and gives records as they come and a `result`. Make it with `api.monitor`.

    Any thread may call any method. Records go to `on_record`, and are also kept for `poll`, `for` and `async for`;
    those loops end at `close`. It is a context manager, plain and asynchronous, that closes it.
    """

    def __init__(self, graph: Graph, on_record: Callable[[Record], None] | None = None) -> None:
        """`graph` comes from `measuring`. This returns once the models are loaded."""
        self._on_record = on_record
        self._changed = threading.Condition()
        self._feeding = threading.Lock()
        self._wakers: set[Callable[[], object]] = set()
        self._clock = PictureClock()
        self._pictures: deque[Capture] = deque()
        self._records: deque[Record] = deque(maxlen=_UNREAD_RECORDS)
        self._measurement: Measurement | None = None
        self._observing: threading.Thread | None = None
        self._fed_until, self._seen_until = 0.0, 0.0
        self._ready = self._closed = self._ended = False
        self._error: BaseException | None = None

        graph = graph.copy().add(graph.source.name, PushedFrames(captures=self._captures()))
        graph.sources = {}
        self._period = graph.check()[graph.steps[NAME].producers["heart_rate"]].period or math.inf
        self._run = MeasuringRun(graph, (), self._observe).run
        threading.Thread(target=self._execute, name="rppg-monitor", daemon=True).start()
        self._wait(lambda: self._ready)

    def feed(self, frame: NDArray[np.uint8], t: float | None = None, *, wait: bool = True) -> bool:
        """Take an RGB picture (height, width, 3), captured at `t` seconds on any clock; by default, now.

        It copies the picture and returns. If 100 MB of pictures are waiting, it waits for room, or with `wait=False`
        drops this one. Gives whether the picture was taken, which none is once the monitor is `done`.
        """
        with self._feeding:
            room = max(_WAITING_BYTES // max(getattr(frame, "nbytes", 1), 1), 1)
            self._wait(lambda: not wait or len(self._pictures) < room or self._closed)
            if self.done:
                return False
            if self._closed:
                raise UsageError("this monitor is closed; make a new one")
            if len(self._pictures) >= room:
                return False
            capture = self._clock.capture(frame, time.monotonic() if t is None else t)
            with self._changed:
                self._pictures.append(capture)
                self._fed_until = capture.time
                self._changed.notify_all()
        return True

    @property
    def good_seconds(self) -> float:
        """How much has been measured so far, of the face that has most."""
        return self._measurement.good_seconds if self._measurement else 0.0

    @property
    def done(self) -> bool:
        """Whether it has the good `seconds` that were asked for."""
        return self._measurement is not None and self._measurement.is_enough

    def poll(self) -> list[Record]:
        """The records that have come since the last call. It does not wait."""
        with self._changed:
            return [self._records.popleft() for _ in range(len(self._records))]

    def result(self) -> list[Result]:
        """One result for each face, over all that was fed. It waits for those pictures; feeding may go on."""
        due = math.floor(self._fed_until / self._period + 1e-9) * self._period - 1e-6
        self._wait(lambda: self._is_observing() or (not self._closed and not self._seen_until < due))
        return self._measurement.results() if self._measurement else []

    def close(self) -> None:
        """End the stream, and wait for its last records."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._wait(self._is_observing)

    async def result_async(self) -> list[Result]:
        import asyncio

        return await asyncio.to_thread(self.result)

    def __iter__(self) -> Iterator[Record]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._records or self._ended)
                if not self._records:
                    return self._raise_failure()
                record = self._records.popleft()
            yield record

    async def __aiter__(self) -> AsyncIterator[Record]:
        import asyncio  # Here, because every command loads this module.

        arrived = asyncio.Event()
        self._wakers.add(waker := partial(asyncio.get_running_loop().call_soon_threadsafe, arrived.set))
        try:
            while True:
                arrived.clear()
                with self._changed:
                    record, ended = self._records.popleft() if self._records else None, self._ended
                if record is not None:
                    yield record
                elif ended:
                    self._raise_failure()
                    return
                else:
                    await arrived.wait()
        finally:
            self._wakers.discard(waker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        import asyncio

        await asyncio.to_thread(self.close)

    def _captures(self) -> Iterator[Capture]:
        while True:
            with self._changed:
                self._ready = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._pictures or self._closed)
                if not self._pictures or self.done:
                    return
                capture = self._pictures.popleft()
            yield capture

    def _execute(self) -> None:
        try:
            self._run.execute()
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended = self._closed = True
            self._pictures.clear()
            self._wake()

    def _observe(self, measurement: Measurement) -> None:
        self._observing, self._measurement = threading.current_thread(), measurement
        for record in measurement.records if self._on_record else ():
            self._on_record(record)  # type: ignore[misc]
        with self._changed:
            self._records.extend(measurement.records)
            self._seen_until = measurement.tick.time
            self._closed |= measurement.is_enough
            self._wake()

    def _is_observing(self) -> bool:
        """`on_record` must not wait for the thread that it runs on."""
        return threading.current_thread() is self._observing

    def _wake(self) -> None:
        self._changed.notify_all()
        for waker in list(self._wakers):
            with suppress(RuntimeError):  # Its loop has closed.
                waker()

    def _wait(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: condition() or self._ended)
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self._error:
            raise self._error
