"""The source at the other end of `zeromq_publish`."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import zmq
from pydantic import Field

from rppg_engine.engine import NO_KEY, Capture, Keyed, Payload, RunError, Skip, Source, Tick
from rppg_engine.engine.graph import limits
from rppg_engine.engine.message import End, Message
from rppg_engine.engine.transport import codec
from rppg_engine.nodes.network import endpoints
from rppg_engine.nodes.pressure.payloads import Pressure
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.payloads import Sample, Window
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.live.media_clock import MediaClock
from rppg_engine.nodes.video.live.publisher_clock import PublisherClock

log = logging.getLogger(__name__)

_TYPES = {
    "frame": Frame,
    "sample": Sample,
    "window": Window,
    "heart_rate": HeartRate,
    "pressure": Pressure,
    "records": Records,
}
_POLL_MS = 50
_LONGEST_JUMP_SECONDS = 60.0


class Subscribe(Source):
    """Receives one source's stream from a `zeromq_publish` node, so that a graph can go on on another machine.

    Its input is the publisher's address, with `#NAME` after it to pick one of several sources. It is live: it waits
    for the publisher, starts an epoch at each break, and counts the time spent on the way as latency.
    """

    payload: Literal["frame", "sample", "window", "heart_rate", "pressure", "records"] = "sample"
    """What the publisher sends, which names this node's output."""
    secret_key: Path | None = None
    """This machine's .key_secret file, which turns CURVE on."""
    publisher_key: Path | None = None
    """The publisher's .key file."""
    timeout: Annotated[float, Field(ge=0.1, le=4)] = 2.0
    """Seconds of silence after which the publisher counts as disconnected."""
    max_message_mb: endpoints.Megabytes = 16.0
    """Megabytes past which a message ends the stream."""

    def __post_init__(self) -> None:
        self._address, _, self._wanted = (self.input or endpoints.DEFAULT_ADDRESS).partition("#")
        if bool(self.secret_key) != bool(self.publisher_key):
            raise ValueError("CURVE needs both secret_key and publisher_key")
        endpoints.check_address(self._address, bool(self.secret_key), "secret_key and publisher_key")

    @property
    def name(self) -> str:
        return self._wanted or self._address

    @property
    def live(self) -> bool:
        return True

    def output_type(self) -> Any:
        payload = _TYPES[self.payload]
        return payload if payload in (Frame, Records) else Keyed[payload]  # type: ignore[valid-type]

    def open(self) -> None:
        self._socket = self._connect()
        self._heard_from: str | None = None

    def close(self) -> None:
        self._socket.close()

    def read(self, max_latency: float) -> Iterator[Capture]:
        skip_seconds = 0.25 if self.payload in ("frame", "sample") else 1.0
        clock = MediaClock(self.counters)
        arrivals = _Arrivals(clock, self.counters)
        punctual = time.monotonic()
        while True:
            message, now = self._receive(), time.monotonic()
            if message is None:
                if clock.skip_is_due(self.timeout, skip_seconds):
                    if not clock.silent:
                        log.warning("%s: nothing arrives; check the publisher, the name and the keys", self.name)
                    yield clock.skip(Status.DISCONNECTED)
            elif not isinstance(message.body, End):
                capture = arrivals.take(message, now)
                punctual = now if arrivals.delay < max_latency else punctual
                yield capture
            elif message.body.complete:
                return
            if now - punctual > 2 * self.timeout:
                # A new connection drops a lasting backlog, and ZeroMQ itself gives up after a failed handshake.
                self._socket.close()
                self._socket, punctual = self._connect(), now
                arrivals.interrupt()

    def _connect(self) -> "zmq.Socket[bytes]":
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        try:
            socket.linger, socket.rcvhwm, socket.ipv6 = 0, endpoints.QUEUED_MESSAGES, "[" in self._address
            socket.maxmsgsize = limits.MESSAGE_BYTES
            if self.secret_key and self.publisher_key:
                endpoints.use_secret_key(socket, self.secret_key)
                socket.curve_serverkey = endpoints.public_key(self.publisher_key)
            socket.subscribe(endpoints.topic_of(self._wanted) if self._wanted else b"")
            socket.connect(self._address)
        except (RunError, zmq.ZMQError) as error:
            socket.close()
            raise RunError(f"cannot subscribe to {self._address}: {error}") from None
        return socket

    def _receive(self) -> Message | None:
        if not self._socket.poll(_POLL_MS):
            return None
        _topic, *frames = self._socket.recv_multipart()
        if (size := sum(map(len, frames)) / 1e6) > self.max_message_mb:
            raise self._refusal(f"a message of {size:.3g} MB, and max_message_mb is {self.max_message_mb:g}")
        tick, body = codec.decode(frames)
        numbers = (tick.epoch, tick.number, tick.time, tick.arrival)
        if not all(isinstance(each, int | float) and math.isfinite(each) and each >= 0 for each in numbers):
            raise self._refusal("a message with an impossible tick")
        if self._heard_from not in (None, tick.source):
            sources = f"{self._heard_from!r} and {tick.source!r}"
            raise self._refusal(f"several sources, such as {sources}; pick each with -i {self._address}#NAME")
        self._heard_from = tick.source
        return Message(tick, body if isinstance(body, Skip | End) else self._checked(body))

    def _checked(self, body: Any) -> Payload | Keyed[Any]:
        payload = _TYPES[self.payload]
        is_keyed = self.output_type() is not payload
        body = Keyed({NO_KEY: body}) if is_keyed and not isinstance(body, Keyed) else body
        for value in body.values() if is_keyed else [body]:
            if not isinstance(value, (payload, Skip)):
                raise self._refusal(f"a {type(value).__name__}, and payload is {self.payload!r}")
        # The file that a frame names is one of the publisher's, and must not be opened here.
        return replace(body, origin=None) if isinstance(body, Frame) else body

    def _refusal(self, what: str) -> RunError:
        return RunError(f"{self._address} sends {what}")


class _Arrivals:
    """Finds the breaks in what a publisher sends, and how long each message was on its way."""

    def __init__(self, clock: MediaClock, counters: Counter[str]) -> None:
        self._clock, self._counters = clock, counters
        self._publisher, self._offset = PublisherClock(), 0.0
        self._last: Tick | None = None
        self._connections = 0
        self.delay = 0.0
        """The backlog between the publisher and here, in seconds."""

    def interrupt(self) -> None:
        self._last = None

    def take(self, message: Message, now: float) -> Capture:
        (tick, body), last = message, None if self._clock.silent else self._last
        if last and tick.epoch == last.epoch and 0 <= tick.time - last.time <= _LONGEST_JUMP_SECONDS:
            self._counters["shed_in_transit"] += max(0, tick.number - last.number - 1)
            broke = False
        else:
            self._counters["reconnects"] += last is None and self._connections > 0
            self._connections += 1
            self._publisher, self._offset, broke = PublisherClock(), self._clock.time_at(now) - tick.time, True
        age = tick.arrival
        self._last, self.delay = tick, self._publisher.delay(tick.time + age, now)
        return self._clock.capture(body, tick.time + self._offset, 0.0, now - age - self.delay, broke)
