"""The sink that lets other programs, and graphs on other machines, listen to a stream."""

from contextlib import ExitStack
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from rppg_engine.engine import Payload, RunError, Sink, Skip, Tick
from rppg_engine.engine.message import End, Message
from rppg_engine.engine.transport import codec
from rppg_engine.nodes.network.endpoints import (
    DEFAULT_ADDRESS,
    QUEUED_MESSAGES,
    Megabytes,
    check_address,
    public_key,
    topic_of,
    use_secret_key,
)


class _KnownKeys(frozenset[bytes]):
    def callback(self, _domain: str, key: bytes) -> bool:
        return key in self


class Publish(Sink):
    """Publishes any stream on a ZeroMQ PUB socket: the source's name as the topic, then the message's frames.

    A subscriber gets what is sent while it is connected, and a slow one loses messages instead of holding up the run.
    Beyond loopback the stream is encrypted, and only the listed subscribers are let in.
    """

    address: str = DEFAULT_ADDRESS
    """Where to listen: tcp://HOST:PORT or ipc://PATH."""
    secret_key: Path | None = None
    """This machine's .key_secret file, which turns CURVE on."""
    subscribers: tuple[Path, ...] = ()
    """The .key files of those who may listen."""
    max_message_mb: Megabytes = 16.0
    """Megabytes past which a message ends the run."""

    def __post_init__(self) -> None:
        if bool(self.secret_key) != bool(self.subscribers):
            raise ValueError("CURVE needs both secret_key and subscribers")
        check_address(self.address, bool(self.secret_key), "secret_key and subscribers")

    def open(self) -> None:
        self._last_ticks: dict[str, Tick] = {}
        with ExitStack() as cleanup:
            # A context has one authenticator, so this one is not shared with the graph's edges.
            context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
            cleanup.callback(context.term)
            self._socket = socket = cleanup.enter_context(context.socket(zmq.PUB))
            socket.linger, socket.sndhwm, socket.ipv6 = 200, QUEUED_MESSAGES, "[" in self.address
            # Subscribers send nothing but their topics.
            socket.maxmsgsize = 8192
            if self.secret_key:
                use_secret_key(socket, self.secret_key)
                socket.curve_server = True
                authenticator = ThreadAuthenticator(context)
                authenticator.configure_curve_callback(
                    credentials_provider=_KnownKeys(map(public_key, self.subscribers))
                )
                authenticator.start()
                cleanup.callback(authenticator.stop)
            try:
                socket.bind(self.address.replace("//localhost:", "//127.0.0.1:"))
            except zmq.ZMQError as error:
                raise RunError(f"cannot listen on {self.address}: {zmq.strerror(error.errno or 0)}") from None
            self._cleanup = cleanup.pop_all()

    def process(self, tick: Tick, value: Payload | Skip) -> None:
        self._last_ticks[tick.source] = tick
        self._send(tick, value.exported() if isinstance(value, Payload) else value)

    def finish(self, complete: bool) -> None:
        for tick in self._last_ticks.values():
            self._send(tick, End(complete))

    def close(self) -> None:
        self._cleanup.close()

    def _send(self, tick: Tick, body: object) -> None:
        # A monotonic time means nothing on another machine, so the age goes in its place.
        frames = codec.encode(Message(tick._replace(arrival=tick.age() if tick.live else 0.0), body))
        if (size := sum(map(len, frames)) / 1e6) > self.max_message_mb:
            raise RunError(f"a message of {size:.3g} MB is over max_message_mb, which is {self.max_message_mb:g}")
        self._socket.send_multipart([topic_of(tick.source), *frames])
