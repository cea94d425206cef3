"""The thread that keeps an MQTT client connected.

paho's own uses `select`, which fails on a descriptor above 1023. A run with some dozens of cameras has that many.
"""

import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress

from paho.mqtt.client import Client

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1.0, 4.0
# paho asks for `loop_misc` about once a second, for its keep-alive.
_IDLE_MS = 1000


class NetworkThread:
    """For a client that has had `connect_async`. `report` gets the cause of each failure to connect."""

    def __init__(self, client: Client, report: Callable[[str], None]) -> None:
        self._client, self._report = client, report
        self._stopped = threading.Event()
        self._waker, self._woken = socket.socketpair()
        self._waker.setblocking(False)
        # With this callback set, paho leaves all writing to the loop.
        client.on_socket_register_write = lambda *_: self._wake()
        threading.Thread(target=self._run, name="mqtt", daemon=True).start()

    def stop(self) -> None:
        """The thread then ends by itself. Joining it could take as long as a silent broker likes."""
        self._stopped.set()
        self._client.disconnect()

    def _wake(self) -> None:
        with suppress(OSError):  # It is full, and so awake; or it has ended.
            self._waker.send(b"\0")

    def _run(self) -> None:
        pause = 0.0
        with self._waker, self._woken:
            while not self._stopped.wait(pause):
                pause = min(max(2 * pause, _FIRST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)
                try:
                    self._client.reconnect()
                except (OSError, UnicodeError) as error:
                    self._report(str(error))
                    continue
                if self._stopped.is_set():
                    self._client.disconnect()
                if self._serve():
                    pause = _FIRST_RETRY_SECONDS

    def _serve(self) -> bool:
        """Read and write until the connection ends. Says whether the broker had accepted it."""
        client, accepted = self._client, False
        while (connection := client.socket()) is not None:
            poll = select.poll()
            poll.register(self._woken, select.POLLIN)
            poll.register(connection, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
            # TLS may hold bytes that it has read from the socket already.
            pending = isinstance(connection, ssl.SSLSocket) and connection.pending()
            events = dict(poll.poll(0 if pending else _IDLE_MS))
            if self._woken.fileno() in events:
                self._woken.recv(4096)
            if pending or events.get(connection.fileno(), 0) & ~select.POLLOUT:
                client.loop_read()
            if client.want_write():
                client.loop_write()
            client.loop_misc()
            accepted |= client.is_connected()
        return accepted
