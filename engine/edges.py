"""An edge: a DEALER at the producer and a ROUTER at the consumer. Messages flow down, and credits flow back.

ZeroMQ's high-water mark bounds nothing useful, since kernel buffers lie behind it. Credits do.
"""

import struct
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import zmq

from rppg_engine.engine import codec
from rppg_engine.engine.message import Message
from rppg_engine.engine.plan import EdgePlan

Socket: TypeAlias = zmq.Socket[bytes]

# Plain integers: arithmetic on pyzmq's flag enums costs more than sending a small frame.
_MORE, _NO_WAIT = int(zmq.SNDMORE), int(zmq.DONTWAIT)
_CREDIT = struct.Struct("<If")  # Messages consumed, and the lateness with which they were.


@cache
def _context() -> zmq.Context[Socket]:
    context: zmq.Context[Socket] = zmq.Context()
    context.set(zmq.MAX_SOCKETS, 1 << 14)
    return context


def _socket(kind: int) -> Socket:
    socket = _context().socket(kind)
    socket.linger = socket.sndhwm = socket.rcvhwm = 0
    return socket


class Inlet:
    """The consumer's end, with a queue for each lane that feeds it."""

    def __init__(self, edge: EdgePlan, address: str) -> None:
        self.edge = edge
        self.queues: defaultdict[bytes, deque[Message]] = defaultdict(deque)
        self.lateness = 0.0
        self._unreturned: defaultdict[bytes, int] = defaultdict(int)
        self.socket = _socket(zmq.ROUTER)
        self.socket.bind(address)

    def receive(self, flags: int = 0, on_device: Sequence[Any] = ()) -> None:
        lane = self.socket.recv(flags)
        header = self.socket.recv()
        if header:
            self.queues[lane].append(codec.decode_from(header, self._array_bytes, on_device))
        else:  # A producer has connected anew. What it sent to an earlier consumer will never be credited.
            self._grant(lane, self.edge.credits)

    def receive_waiting(self) -> None:
        try:
            while True:
                self.receive(_NO_WAIT)
        except zmq.Again:
            pass

    def _array_bytes(self, size: int) -> bytes | memoryview:
        # Small frames are cheaper to copy, and may lie unaligned in ZeroMQ's receive buffer.
        if size < zmq.COPY_THRESHOLD:
            return self.socket.recv()
        return self.socket.recv(copy=False).buffer.toreadonly()

    def take(self, lane: bytes) -> Message:
        message = self.queues[lane].popleft()
        if not self.edge.same_thread:
            self._unreturned[lane] += 1
            # A file returns credits in batches, which wakes its decoder less often.
            if message.tick.max_latency or 2 * self._unreturned[lane] >= self.edge.credits:
                self._grant(lane, self._unreturned.pop(lane))
        return message

    def _grant(self, lane: bytes, credits: int) -> None:
        self.socket.send(lane, _MORE)
        self.socket.send(_CREDIT.pack(credits, self.lateness))


class Outlet:
    """The producer's end. `inlet` is the other end where the same thread serves it, and credits need no message."""

    def __init__(self, edge: EdgePlan, address: str, lane: bytes, live: bool, inlet: Inlet | None) -> None:
        self.edge = edge
        self.lossy = live and edge.to_sink
        """A sink that falls behind a live source loses messages rather than holding it up."""
        self.inlet = inlet
        self._queue = inlet.queues[lane] if inlet else None
        self._credits = edge.credits
        self._lateness = 0.0
        self.socket = _socket(zmq.DEALER)
        self.socket.routing_id = lane
        self.socket.reconnect_ivl = 10
        self.socket.probe_router = int(self.lossy and not edge.same_process)
        self.socket.connect(address)

    @property
    def lateness(self) -> float:
        """How late the nodes behind this edge last were."""
        return self.inlet.lateness if self.inlet else self._lateness

    def has_room(self) -> bool:
        if self._queue is not None:
            return len(self._queue) < self.edge.credits
        if self._credits <= 0:
            self.receive_waiting()
        return self._credits > 0

    def receive_waiting(self) -> None:
        try:
            while True:
                credits, self._lateness = _CREDIT.unpack(self.socket.recv(_NO_WAIT))
                self._credits = min(self._credits + credits, self.edge.credits)
        except zmq.Again:
            pass

    def send(self, frames: list[Any], on_device: Sequence[Any]) -> None:
        send = self.socket.send
        for frame in frames[:-1]:
            send(frame, _MORE, False)
        send(frames[-1], 0, False)
        self._credits -= 1
        if self.inlet:
            self.inlet.receive(0, on_device)
