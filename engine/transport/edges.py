"""The two ends of an edge. Messages flow down, and credits flow back.

Between threads and processes an edge is a DEALER and a ROUTER, so that one sink can serve many lanes. ZeroMQ's
high-water mark bounds nothing useful there, since kernel buffers lie behind it; credits do. Within a thread, one PAIR
serves all consumers of a node, and the length of a consumer's queue is the credit.
"""

import struct
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import zmq

from rppg_engine.engine.message import Message
from rppg_engine.engine.runtime.plan import EdgePlan
from rppg_engine.engine.transport import codec

Socket: TypeAlias = zmq.Socket[bytes]

# Plain integers: arithmetic on pyzmq's flag enums costs more than sending a small frame.
_MORE, _NO_WAIT = int(zmq.SNDMORE), int(zmq.DONTWAIT)
_CREDIT = struct.Struct("<If")  # Messages consumed, and the lateness with which they were.

# Made at import: stages that start together could each make their own, and inproc sockets meet only within one.
_CONTEXT: zmq.Context[Socket] = zmq.Context()
_CONTEXT.set(zmq.MAX_SOCKETS, 1 << 14)


def _socket(kind: int) -> Socket:
    socket = _CONTEXT.socket(kind)
    socket.linger = socket.sndhwm = socket.rcvhwm = 0
    return socket


_SHELVES: WeakValueDictionary[str, deque[list[Any]]] = WeakValueDictionary()
_SHELVES_LOCK = threading.Lock()


def _shelf(edge: EdgePlan, address: str) -> deque[list[Any]] | None:
    """Where the large arrays of each message wait, on an edge between two threads of one lane.

    pyzmq's uncopied frames would wake a further thread to release each of them.
    """
    with _SHELVES_LOCK:
        return _SHELVES.setdefault(address, deque()) if edge.same_process and not edge.to_sink else None


class Inlet:
    """The consumer's end, with a queue for each lane that feeds it."""

    def __init__(self, edge: EdgePlan) -> None:
        self.edge = edge
        self.queues: defaultdict[bytes, deque[Message]] = defaultdict(deque)
        self.lateness = 0.0

    def take(self, lane: bytes) -> Message:
        return self.queues[lane].popleft()


class FarInlet(Inlet):
    """The consumer's end of an edge from another thread or process."""

    def __init__(self, edge: EdgePlan, address: str) -> None:
        super().__init__(edge)
        self._unreturned: defaultdict[bytes, int] = defaultdict(int)
        self._shelf = _shelf(edge, address)
        self.socket = _socket(zmq.ROUTER)
        self.socket.bind(address)

    def receive_waiting(self) -> None:
        receive = self.socket.recv
        try:
            while True:
                lane, header = receive(_NO_WAIT), receive()
                if self._shelf is not None:
                    self.queues[lane].append(codec.decode_trusted([header, receive()], self._shelf.popleft()))
                elif header:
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
        self.socket.send(_CREDIT.pack(credits, self.lateness))


def _send(socket: Socket, frames: Sequence[Any]) -> None:
    last = len(frames) - 1
    try:
        for index, frame in enumerate(frames):
            socket.send(frame, _NO_WAIT | _MORE if index < last else _NO_WAIT, index < 2)
    except zmq.Again:  # With no high-water mark, this means that an inproc consumer has closed: the lane is ending.
        pass


class Outlet:
    """The producer's end of an edge to another thread or process."""

    def __init__(self, edge: EdgePlan, address: str, lane: bytes, live: bool) -> None:
        self.edge = edge
        self.lossy = live and edge.to_sink
        """A sink that falls behind a live source loses messages rather than holding it up."""
        self.lateness = 0.0
        """How late the nodes behind this edge last were."""
        self._credits = edge.credits
        self._shelf = _shelf(edge, address)
        self.socket = _socket(zmq.DEALER)
        self.socket.routing_id = lane
        self.socket.reconnect_ivl = 10
        self.socket.probe_router = int(self.lossy and not edge.same_process)
        self.socket.connect(address)

    def has_room(self) -> bool:
        if self._credits <= 0:
            self.receive_waiting()
        return self._credits > 0

    def receive_waiting(self) -> None:
        try:
            while True:
                credits, self.lateness = _CREDIT.unpack(self.socket.recv(_NO_WAIT))
                self._credits = min(self._credits + credits, self.edge.credits)
        except zmq.Again:
            pass

    def send(self, message: Message) -> None:
        if self._shelf is None:
            frames = codec.encode(message)
        else:
            lent: list[Any] = []
            frames = codec.encode(message, lent)
            self._shelf.append(lent)
        _send(self.socket, frames)
        self._credits -= 1


class NearOutlet:
    """Both ends of the edges from one node to others on its thread."""

    def __init__(self, address: str, lane: bytes) -> None:
        self.inlets: list[Inlet] = []
        self._lane = lane
        self._sender, self._receiver = _socket(zmq.PAIR), _socket(zmq.PAIR)
        self._receiver.bind(address)
        self._sender.connect(address)

    def has_room(self) -> bool:
        return all(len(inlet.queues[self._lane]) < inlet.edge.credits for inlet in self.inlets)

    def send(self, message: Message) -> None:
        lent: list[Any] = []
        header, small = codec.encode(message, lent)
        # One frame costs half as much as two. The arrays go first, where they are aligned.
        self._sender.send(small + header)
        content = memoryview(self._receiver.recv())
        # Payloads are read-only, so the consumers can share one decoded copy.
        received = codec.decode_trusted((content[len(small) :], content), lent)
        for inlet in self.inlets:
            inlet.queues[self._lane].append(received)

    def close(self) -> None:
        self._sender.close()
        self._receiver.close()
