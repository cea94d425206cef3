"""A thread that keeps a camera connected and its socket empty, so that any backlog sits where it can be seen."""

import logging
import threading
import time
from collections import Counter, deque
from typing import Any, NamedTuple

import av

from rppg_engine.engine import RunError
from rppg_engine.nodes.video.decoding import Decoder, Decoding
from rppg_engine.nodes.video.live.cameras import SILENT, Camera, explain

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 1.0
# Cameras lock an account after a few quick failures.
_REFUSED_RETRY_SECONDS = 30.0


class Received(NamedTuple):
    packet: "av.Packet[Any]"
    arrival: float
    decoder: Decoder
    """One per connection."""
    after_jump: bool
    """Packets were dropped just before this one."""
    audio_decoder: av.AudioCodecContext | None
    """For a packet of sound. The packet's own stream may have been closed by now."""


class Receiver:
    """Stamps each packet as it arrives. Packets that wait longer than `longest_wait` seconds are all dropped."""

    def __init__(self, camera: Camera, decoding: Decoding, longest_wait: float, counters: Counter[str]) -> None:
        self._camera = camera
        self._decoding = decoding
        self._longest_wait = longest_wait
        self._counters = counters
        self._queue: deque[Received] = deque()
        self._changed = threading.Condition()
        self._hang_up = False
        self._failure: Exception | None = None
        self._connections = 0
        self._reported: str | None = None
        self.connected = False
        self._heard = time.monotonic()
        self._abandoned: threading.Thread | None = None
        self._start_thread()

    def take(self, timeout: float) -> Received | None:
        """The oldest packet, if one comes in time. Raises what retrying cannot cure."""
        if time.monotonic() - self._heard > 2 * self._camera.timeout + _LONGEST_RETRY_SECONDS and not self._is_wary():
            self._replace_thread()
        with self._changed:
            if not self._queue and not self._failure:
                self._changed.wait(timeout)
            if self._failure:
                raise self._failure
            return self._queue.popleft() if self._queue else None

    def reconnect(self) -> None:
        """Drop the connection, and the backlog in it."""
        self._hang_up = True

    def stop(self) -> None:
        self._stopped.set()
        # A silent camera holds the thread until its timeout. It then ends by itself.
        self._thread.join(0.3)

    def _start_thread(self) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(self._stopped,), name="camera", daemon=True)
        self._thread.start()

    def _replace_thread(self) -> None:
        """A camera that sends reports and no video holds a read for ever. Leave that one, and let no other hang."""
        self._stopped.set()
        self._abandoned, self.connected = self._thread, False
        self._report(SILENT)
        self._start_thread()

    def _is_wary(self) -> bool:
        return self._abandoned is not None and self._abandoned.is_alive()

    def _run(self, stopped: threading.Event) -> None:
        try:
            self._keep_connected(stopped)
        except Exception as error:
            with self._changed:
                self._failure = error
                self._changed.notify()

    def _keep_connected(self, stopped: threading.Event) -> None:
        pause = 0.0
        while not stopped.wait(pause):
            self._heard = began = time.monotonic()
            try:
                cause, refused = self._receive(stopped), False
            except av.FFmpegError as error:
                cause, refused = explain(error), isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError)
            if stopped.is_set():
                return
            if refused and not self._connections:
                raise RunError(f"{self._camera.name}: {cause}")
            if self.connected and time.monotonic() - began > _LONGEST_RETRY_SECONDS:
                pause = 0.0
            pause = min(max(2 * pause, _FIRST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)
            pause = _REFUSED_RETRY_SECONDS if refused else pause
            self.connected, self._heard = False, time.monotonic() + pause
            self._report(cause)

    def _receive(self, stopped: threading.Event) -> str:
        """Queue the packets of one connection, and say why it ended."""
        self._hang_up = False
        with self._camera.connect(self._decoding, self._is_wary()) as container:
            decoder = Decoder(container, self._camera.name, self._decoding)
            for packet in container.demux(decoder.stream, *container.streams.audio[:1]):
                if stopped.is_set() or self._hang_up:
                    return "its stream has fallen behind its own clock"
                # When a read times out, FFmpeg first hands over the frame that it was holding, whole or not.
                if self.connected and time.monotonic() - self._heard >= self._camera.timeout:
                    return SILENT
                if packet.size:
                    self._note_connection()
                    self._put(packet, decoder)
        return "the stream stopped"

    def _report(self, cause: str) -> None:
        if cause != self._reported:
            log.warning("%s: %s; retrying", self._camera.name, cause, extra={"event": "disconnected"})
        self._reported = cause

    def _note_connection(self) -> None:
        if self.connected:
            return
        if self._reported:
            log.info("%s: connected", self._camera.name, extra={"event": "connected"})
        self._counters["reconnects"] += self._connections > 0
        self._connections += 1
        self.connected, self._reported = True, None

    def _put(self, packet: "av.Packet[Any]", decoder: Decoder) -> None:
        self._heard = now = time.monotonic()
        self._counters["bytes_received"] += packet.size
        audio_decoder = packet.stream.codec_context if packet.stream.type == "audio" else None
        with self._changed:
            jump = bool(self._queue) and now - self._queue[0].arrival > self._longest_wait
            if jump:
                self._counters["shed_keyframe_jump"] += len(self._queue)
                self._queue.clear()
            self._queue.append(Received(packet, now, decoder, jump, audio_decoder))
            self._changed.notify()
