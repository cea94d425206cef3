"""A relay in front of an RTSP server, which can hold back, lose or rewrite the RTP packets that pass over TCP."""

import socket
import struct
import threading
from contextlib import suppress


class Relay:
    """`tamper(packet)` gets each RTP packet of the video as a bytearray, and returns it or None to lose it.

    `edit(line)` gets each line of RTSP's own text, in both directions, and returns what to send for it.
    """

    def __init__(self, port, tamper=lambda packet: packet, edit=lambda line: line):
        self.tamper, self.edit = tamper, edit
        self.connections = 0
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.url = f"rtsp://127.0.0.1:{self._listener.getsockname()[1]}/camera"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(self._target)
                self.connections += 1
                self._sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError, struct.error), source.makefile("rb") as reader:
            while first := reader.read(1):
                if first != b"$":
                    sink.sendall(self.edit(first + reader.readline()))
                    continue
                channel, size = struct.unpack(">BH", reader.read(3))
                packet = bytearray(reader.read(size))
                if packet := packet if channel else self.tamper(packet):
                    sink.sendall(struct.pack(">cBH", b"$", channel, len(packet)) + packet)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def rtp_time(packet):
    """In ticks of 90 kHz."""
    return int.from_bytes(packet[4:8])


def shifted(packet, seconds):
    packet[4:8] = ((rtp_time(packet) + round(seconds * 90_000)) % 2**32).to_bytes(4)
    return packet
