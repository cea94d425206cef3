"""The two ends of an edge. Messages flow down, and credits flow back.

Between threads and processes an edge is a DEALER and a ROUTER, so that one sink can serve many lanes. ZeroMQ's
high-water mark bounds nothing useful there, since kernel buffers lie behind it; credits do. Within a thread, a
message goes straight into its consumer's queue, whose length is the credit.
"""

import struct
import threading
from collections import defaultdict, deque
from typing import Any, TypeAlias

import zmq

from rppg_engine.engine.message import End, Message, Payload
from rppg_engine.engine.transport import codec

Socket: TypeAlias = zmq.Socket[bytes]

# Plain integers: arithmetic on pyzmq's flag enums costs more than sending a small frame.
_MORE, _NO_WAIT = int(zmq.SNDMORE), int(zmq.DONTWAIT)
_CREDIT = struct.Struct("<I")
# What a file may hold back for one sink while the files before it run: hours of records.
UNSENT_BYTES = 16 * 1024 * 1024

# Made at import: stages that start together could each make their own, and inproc sockets meet only within one.
_CONTEXT: zmq.Context[Socket] = zmq.Context()
_CONTEXT.set(zmq.MAX_SOCKETS, 1 << 14)


def _socket(kind: int) -> Socket:
    socket = _CONTEXT.socket(kind)
    socket.linger = socket.sndhwm = socket.rcvhwm = 0
    return socket


class Edge(Payload):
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
    sampling_period: float = 0.0


class Inlet:
    """The consumer's end, with a queue for each lane that feeds it."""

    def __init__(self, edge: Edge) -> None:
        self.edge = edge
        self.queues: defaultdict[bytes, deque[Message]] = defaultdict(deque)

    def take(self, lane: bytes) -> Message:
        return self.queues[lane].popleft()


class FarInlet(Inlet):
    """The consumer's end of an edge from another thread or process."""

    def __init__(self, edge: Edge, address: str) -> None:
        super().__init__(edge)
        self._unreturned: defaultdict[bytes, int] = defaultdict(int)
        self.socket = _socket(zmq.ROUTER)
        self.socket.bind(address)

    def receive_waiting(self) -> None:
        receive = self.socket.recv
        try:
            while True:
                lane, header = receive(_NO_WAIT), receive()
                if header:
                    self.queues[lane].append(codec.decode_trusted([header, *self._array_frames()]))
                else:  # A producer has connected anew. What it sent to an earlier consumer will never be credited.
                    self._grant(lane, self.edge.credits)
        except zmq.Again:
            pass

    def _array_frames(self) -> list[Any]:
        # The small arrays are copied out, because they may lie unaligned in ZeroMQ's receive buffer.
        frame = self.socket.recv(0, False)
        frames: list[Any] = [frame.bytes]
        while frame.more:
            frame = self.socket.recv(0, False)
            frames.append(frame.buffer.toreadonly())
        return frames

    def take(self, lane: bytes) -> Message:
        message = super().take(lane)
        self._unreturned[lane] += 1
        # A file returns credits in batches, which wakes its producer less often.
        if message.tick.max_latency or 2 * self._unreturned[lane] >= self.edge.credits:
            self._grant(lane, self._unreturned.pop(lane))
        return message

    def _grant(self, lane: bytes, credits: int) -> None:
        self.socket.send(lane, _MORE)
        self.socket.send(_CREDIT.pack(credits))


class Outlet:
    """The producer's end of an edge to another thread or process. What is for a sink waits here until `due` is set."""

    def __init__(self, edge: Edge, address: str, lane: bytes, live: bool, due: threading.Event | None = None) -> None:
        self.edge = edge
        self.lossy = live and edge.to_sink
        """A sink that falls behind a live source loses messages rather than holding it up."""
        self._due = due if edge.to_sink and not live else None
        self._unsent: list[list[Any]] = []
        self._unsent_bytes = 0
        self._credits = edge.credits
        self._sampled: float | None = None
        self.socket = _socket(zmq.DEALER)
        self.socket.routing_id = lane
        self.socket.reconnect_ivl = 10
        self.socket.probe_router = int(self.lossy and not edge.same_process)
        self.socket.connect(address)

    def wants(self, message: Message) -> bool:
        """Whether its consumer takes this tick. Ask once for each."""
        if not self.edge.sampling_period or isinstance(message.body, End):
            return True
        before, self._sampled = self._sampled, message.tick.time // self.edge.sampling_period
        return before != self._sampled

    def has_room(self) -> bool:
        if self._due and not self.flush():
            return self._unsent_bytes < UNSENT_BYTES
        if self._credits <= 0:
            self.receive_waiting()
        return self._credits > 0

    def receive_waiting(self) -> None:
        try:
            while True:
                (credits,) = _CREDIT.unpack(self.socket.recv(_NO_WAIT))
                self._credits = min(self._credits + credits, self.edge.credits)
        except zmq.Again:
            pass

    def send(self, message: Message) -> None:
        self._unsent.append(frames := codec.encode(message))
        if not self.flush():
            self._unsent_bytes += sum(map(len, frames))

    def flush(self) -> bool:
        """Send what is unsent, if it is due. Says whether it is."""
        if self._due and not self._due.is_set():
            return False
        try:
            for frames in self._unsent:
                self._credits -= 1
                for index, frame in enumerate(frames, 1):
                    self.socket.send(frame, _NO_WAIT | _MORE if index < len(frames) else _NO_WAIT, index <= 2)
        except zmq.Again:  # With no high-water mark, an inproc consumer has closed: the lane is ending.
            pass
        self._unsent.clear()
        return True
