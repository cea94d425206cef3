"""A thread that keeps a camera connected and its socket empty, so that any backlog sits where it can be seen."""

import logging
import threading
import time
from collections import Counter, deque
from contextlib import closing
from typing import Any, NamedTuple

import av

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes.video.decoding import Decoder, Decoding
from rppg_engine.nodes.video.live.camera_clock import CameraClock
from rppg_engine.nodes.video.live.cameras import Camera
from rppg_engine.nodes.video.live.segments import Segments
from rppg_engine.nodes.video.live.soundtrack import MOST_HELD
from rppg_engine.nodes.video.network import REFUSALS, SILENT

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 1.0
# For a password that has worked before, since a recorder may refuse it while it starts. Cameras lock an account after
# about five failures, so there are no more tries than these.
_REFUSED_RETRY_SECONDS = (30.0, 120.0)
# More than three of the usual HLS segments. It bounds the memory of a server that sends faster than real time.
_LONGEST_LEAD_SECONDS = 40.0


class RefusedError(UsageError):
    """The camera turns down the login, and trying on would lock the account."""


class Received(NamedTuple):
    packet: "av.Packet[Any]"
    arrival: float
    decoder: Decoder
    """One per connection."""
    rate: float
    """Real seconds in one second of the camera's stamps."""
    after_jump: bool
    """Packets were dropped just before this one."""
    audio_decoder: av.AudioCodecContext | None
    """For a packet of sound. The packet's own stream may have been closed by now."""
    sound_channels: int
    """Of the connection's sound, or 0 if none is received."""
    segmented: bool
    """`arrival` is its turn in the playing of a stream that comes in segments."""


class Receiver:
    """Stamps each packet as it arrives. Pictures that wait longer than `longest_wait` seconds are all dropped."""

    def __init__(
        self, camera: Camera, decoding: Decoding, longest_wait: float, counters: Counter[str], check_clock: bool
    ) -> None:
        self._camera = camera
        self._decoding = decoding
        self._longest_wait = longest_wait
        self._counters = counters
        self._clock, self._check_clock = CameraClock(camera.name), check_clock
        self._segments = Segments()
        self._queue: deque[Received] = deque()
        self._changed = threading.Condition()
        self._hang_up = False
        self._failure: Exception | None = None
        self._connections = 0
        self._reported: str | None = None
        self.connected = False
        self.refusals = 0
        """Since the last connection."""
        self._abandoned: threading.Thread | None = None
        self._start_thread()

    def take(self, timeout: float) -> Received | None:
        """The oldest packet, if one comes in time. Raises what retrying cannot cure."""
        if time.monotonic() > self._deadline and not self._is_wary():
            self._replace_thread()
        with self._changed:
            early = self._queue[0].arrival - time.monotonic() if self._queue else timeout
            if early > 0 and not self._failure:
                self._changed.wait(min(early, timeout))
            if self._failure:
                raise self._failure
            return self._queue.popleft() if self._queue and self._queue[0].arrival <= time.monotonic() else None

    @property
    def is_filling(self) -> bool:
        """Packets are in hand, and the first has not had its turn."""
        with self._changed:
            return bool(self._queue) and self._queue[0].arrival > time.monotonic()

    def reconnect(self) -> None:
        """Drop the connection, and the backlog in it."""
        self._hang_up = True

    def stop(self) -> None:
        self._stopped.set()
        # A silent camera holds the thread until its timeout. It then ends by itself.
        self._thread.join(0.3)

    def _start_thread(self) -> None:
        self._expect_answer(after=0.0)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(self._stopped,), name="camera", daemon=True)
        self._thread.start()

    def _expect_answer(self, after: float) -> None:
        # Opening and probing have the camera's patience each.
        self._deadline = time.monotonic() + after + 2 * self._camera.patience + _LONGEST_RETRY_SECONDS

    def _replace_thread(self) -> None:
        """Leave a read that has stalled, and let no other hang.

        FFmpeg has one timeout, which is set for a slow answer, and a camera that sends only reports never meets it.
        """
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
            began, refused = time.monotonic(), False
            try:
                cause = self._receive(stopped)
            except av.FFmpegError as error:
                cause, refused = "" if stopped.is_set() else self._camera.explain(error), isinstance(error, REFUSALS)
            except RunError as error:
                if not self._connections:
                    raise
                cause = str(error).replace(self._camera.name, "it")
            if stopped.wait(max(0.0, self._segments.due - time.monotonic())):
                return
            if self.connected and time.monotonic() - began > _LONGEST_RETRY_SECONDS:
                pause = 0.0
            pause = min(max(2 * pause, _FIRST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)
            if refused:
                if not self._connections or self.refusals == len(_REFUSED_RETRY_SECONDS):
                    raise RefusedError(f"{self._camera.name}: {cause}")
                pause = _REFUSED_RETRY_SECONDS[self.refusals]
                self.refusals += 1
            self.connected = False
            self._expect_answer(after=pause)
            self._report(cause)

    def _receive(self, stopped: threading.Event) -> str:
        """Queue the packets of one connection, and say why it ended."""
        self._hang_up = False
        with self._camera.connect(self._decoding, self._is_wary()) as container:
            if stopped.is_set():
                return SILENT
            segmented = container.format.name == "hls"
            self._clock.connect(segmented)
            self._segments.connect()
            decoder = Decoder(container, self._camera.name, self._decoding)
            sound = container.streams.audio[: self._camera.audio]
            channels = next((track.channels or 2 for track in sound if track.codec_context), 0)
            # Closed first, so that no packet of the demuxer's own outlives the container.
            with closing(container.demux(decoder.stream, *sound)) as packets:  # type: ignore[type-var]
                for packet in map(self._camera.keep, packets):
                    if stopped.is_set() or self._hang_up:
                        return "its stream has fallen behind its own clock"
                    # When a read times out, FFmpeg first hands over the frame that it was holding, whole or not.
                    if self.connected and time.monotonic() >= self._deadline:
                        return SILENT
                    if packet.size and (not segmented or self._segments.is_new((packet.pts, packet.size))):
                        self._note_connection()
                        self._put(packet, decoder, segmented, channels)
                    if segmented:
                        stopped.wait(max(0.0, self._segments.due - time.monotonic() - _LONGEST_LEAD_SECONDS))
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
        self.connected, self.refusals, self._reported = True, 0, None

    def _put(self, packet: "av.Packet[Any]", decoder: Decoder, segmented: bool, channels: int) -> None:
        now = time.monotonic()
        self._counters["bytes_received"] += packet.size
        audio_decoder = packet.stream.codec_context if packet.stream.type == "audio" else None
        self._counters["pictures_received"] += not audio_decoder
        ticks = packet.pts if packet.dts is None else packet.dts
        if ticks is not None and not audio_decoder and not decoder.unstamped:
            if self._check_clock:
                self._clock.observe(ticks * decoder.seconds_per_tick, now, packet.size)
            if segmented:
                self._segments.schedule(ticks * decoder.seconds_per_tick, self._clock.rate, now)
        arrival = max(now, self._segments.due)
        # The next segment is asked for, and so has the time of any answer.
        self._deadline = arrival + (self._camera.patience if segmented else self._camera.timeout)
        with self._changed:
            jump = bool(self._queue) and now - self._queue[0].arrival > self._longest_wait
            if jump:
                # Sound costs next to nothing to catch up on.
                kept = [each._replace(arrival=now) for each in self._queue if each.audio_decoder][-MOST_HELD:]
                self._counters["shed_keyframe_jump"] += len(self._queue) - len(kept)
                self._queue = deque(kept)
            self._queue.append(
                Received(packet, arrival, decoder, self._clock.rate, jump, audio_decoder, channels, segmented)
            )
            self._changed.notify()
