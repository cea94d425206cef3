"""A live camera as one unbroken stream of captures: frames while it has them, and the reason while it has none."""

import math
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import NamedTuple

import av

from rppg_engine.engine import Capture, RunContext
from rppg_engine.engine.context import Clock
from rppg_engine.engine.runtime.overload import longest_backlog
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.video.decoding import Decoding, picture_format
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.live.camera_clock import BREAKING_CHANGE
from rppg_engine.nodes.video.live.cameras import Camera
from rppg_engine.nodes.video.live.h264 import FrameNumbers
from rppg_engine.nodes.video.live.media_clock import MediaClock
from rppg_engine.nodes.video.live.publisher_clock import PublisherClock
from rppg_engine.nodes.video.live.receiver import Received, Receiver, RefusedError
from rppg_engine.nodes.video.live.segments import LONGEST_WAIT_SECONDS
from rppg_engine.nodes.video.live.soundtrack import Soundtrack
from rppg_engine.nodes.video.timeline import Timeline

_SKIP_SECONDS = 0.25
# A shorter silence is a gap for the window to judge. A longer one breaks the stream.
_BREAK_SECONDS = 1.0
# A backlog that lasts this long will not drain, and only a new connection gets rid of it. The check of the
# camera's clock needs less, so it can first tell a backlog from stamps that lag.
_BEHIND_SECONDS = 5.0
# Delays before the data reached this machine, in latency bounds: up to which a frame is on time, and is still of use.
_PUNCTUAL, _STALE = 0.85, 2.0
_USUAL_STEP = 1 / 30


class _Wait(NamedTuple):
    """Why frames are passed over until a keyframe comes."""

    status: str
    counter: str


_AT_START = _Wait(Status.WARMING_UP, "frames_before_keyframe")
_AFTER_DAMAGE = _Wait(Status.GAP, "frames_damaged")
_AFTER_JUMP = _Wait(Status.OVERLOADED, "shed_keyframe_jump")


def read_camera(
    camera: Camera, decoding: Decoding, max_latency: float, context: RunContext, check_clock: bool
) -> Generator[Capture]:
    """Read for ever, through any number of reconnects."""
    receiver = Receiver(camera, decoding, longest_backlog(max_latency), context.counters, check_clock)
    try:
        yield from play(receiver, max_latency, context)
    finally:
        receiver.stop()


def play(receiver: Receiver, max_latency: float, context: RunContext) -> Iterator[Capture]:
    playout = Playout(context.counters, context.clock)
    connection: Connection | None = None
    try:
        while True:
            if received := receiver.take(_SKIP_SECONDS / 4):
                if connection is None or connection.decoder is not received.decoder:
                    connection = Connection(received, max_latency, context.counters)
                    playout.interrupt()
                if connection.follow(received.rate):
                    playout.interrupt()
                with context.working(received.arrival):
                    for frame, stamp, arrival in connection.decode(received):
                        yield from playout.frames(frame, stamp, arrival)
                if connection.hopelessly_behind():
                    receiver.reconnect()
            wait = connection.longest_wait() if connection and receiver.connected else _BREAK_SECONDS
            if playout.clock.skip_is_due(wait, _SKIP_SECONDS):
                yield playout.clock.skip(_silence(receiver, connection, context.clock()))
    except RefusedError:
        # It lasts until the next record is due, so that one says why the stream ends.
        yield playout.clock.skip(Status.PASSWORD_REFUSED)._replace(duration=1.0)
        raise


def _silence(receiver: Receiver, connection: "Connection | None", now: float) -> str:
    """The status that explains why no frame comes."""
    if not receiver.connected:
        return Status.PASSWORD_REFUSED if receiver.refusals else Status.DISCONNECTED
    if status := connection and connection.withholding(now):
        return status
    return Status.WARMING_UP if receiver.is_filling or not connection else Status.DISCONNECTED


class Connection:
    """Decodes the packets of one connection, and keeps back frames that are damaged or stale."""

    def __init__(self, first: Received, max_latency: float, counters: Counter[str]) -> None:
        self.decoder, self._segmented = first.decoder, first.segmented
        self._max_latency = max_latency
        self._counters = counters
        self._clock = PublisherClock()
        self._rate, self._offset, self._stamp = 1.0, 0.0, 0.0
        self._soundtrack = Soundtrack()
        self._arrival = self._last_punctual = first.arrival
        self._frame_numbers = FrameNumbers(self.decoder.extradata) if self.decoder.codec == "h264" else None
        self._awaiting_keyframe: _Wait | None = _AT_START

    def longest_wait(self) -> float:
        """Seconds of silence that break the stream. Until then, the next frame may still come and be of use."""
        if self._awaiting_keyframe:
            return _BREAK_SECONDS
        useful = math.inf if self._segmented else _STALE * self._max_latency
        return min(max(useful, _BREAK_SECONDS), LONGEST_WAIT_SECONDS)

    def withholding(self, now: float) -> str | None:
        """Why the packets that come give no frames, or None if none come."""
        if now - self._arrival > _BREAK_SECONDS / 2:
            return None
        return self._awaiting_keyframe.status if self._awaiting_keyframe else Status.GAP

    def follow(self, rate: float) -> bool:
        """Go on at `rate` real seconds to a stamped one. Says whether the frames so far were timed too wrongly."""
        earlier, self._rate = self._rate, rate
        if rate != earlier:
            self._offset += self._stamp * (earlier - rate)
            self._clock, self._last_punctual = PublisherClock(), self._arrival
        return abs(rate / earlier - 1) > BREAKING_CHANGE

    def hopelessly_behind(self) -> bool:
        return self._arrival - self._last_punctual > _BEHIND_SECONDS

    def decode(self, received: Received) -> Iterator[tuple[Frame, float | None, float]]:
        """Yield each sound frame with its stamp, and the time at which it would have arrived with no backlog."""
        if received.after_jump:
            self._awaiting_keyframe = _AFTER_JUMP
        if received.audio_decoder:
            self._soundtrack.add(received.packet, received.audio_decoder)
            return
        # Neither a silence nor a wait for a keyframe is time spent behind.
        if self._awaiting_keyframe or received.arrival - self._arrival > _BREAK_SECONDS:
            self._last_punctual += received.arrival - self._arrival
        self._arrival = received.arrival
        follows_loss = self._frame_numbers and self._frame_numbers.follows_loss(memoryview(received.packet))
        if follows_loss and not self._awaiting_keyframe:
            self._awaiting_keyframe = _AFTER_DAMAGE
        if self._awaiting_keyframe:
            if not received.packet.is_keyframe:
                self._counters[self._awaiting_keyframe.counter] += 1
                return
            self._awaiting_keyframe = None
            self.decoder.forget()
        packet_is_corrupt = received.packet.is_corrupt
        try:
            pictures = self.decoder.decode(received.packet)
        except av.FFmpegError:
            self._note_damage()
            return
        for picture in pictures:
            if picture.is_corrupt or packet_is_corrupt:
                self._note_damage()
                return
            own = received.arrival if self.decoder.unstamped else self.decoder.stamp(picture)
            self._stamp = self._stamp if own is None else own
            stamp = None if own is None else self._offset + own * self._rate
            # A late segment puts all that follows back for good. That is no backlog, and no new connection cures it.
            delay = 0.0 if self._segmented else self._clock.delay(stamp, received.arrival)
            if delay < _PUNCTUAL * self._max_latency:
                self._last_punctual = received.arrival
            if delay > _STALE * self._max_latency:
                self._counters["frames_stale"] += 1
            else:
                frame = self._soundtrack.attach(self.decoder.frame(picture), own, received.sound_channels)
                yield frame, stamp, received.arrival - delay

    def _note_damage(self) -> None:
        """Every frame up to the next keyframe is predicted from the damaged one."""
        self._awaiting_keyframe = _AFTER_DAMAGE
        self._counters[_AFTER_DAMAGE.counter] += 1


class Playout:
    """Gives a camera's frames and their sound a media time."""

    def __init__(self, counters: Counter[str], now: Clock) -> None:
        self._counters = counters
        self._timeline: Timeline[tuple[Frame, float]] | None = None
        self._start = 0.0
        self._format: tuple[object, ...] | None = None
        self.clock = MediaClock(counters, now)

    def interrupt(self) -> None:
        self._timeline = None

    def frames(self, frame: Frame, stamp: float | None, arrival: float) -> Iterator[Capture]:
        if self._timeline is None or self.clock.silent:
            self._timeline = Timeline(_USUAL_STEP, _BREAK_SECONDS, self._counters)
            self._start, self._format = self.clock.time_at(arrival), None
            self.clock.silent = False
        for placed in self._timeline.place((frame, arrival), stamp):
            (frame, arrival), seconds = placed.item, self._start + placed.time
            previous_format, self._format = self._format, picture_format(frame)
            sound = tuple(replace(sound, time=seconds + sound.time) for sound in frame.sound)
            frame = replace(frame, time=seconds, duration=placed.duration, sound=sound)
            broke = placed.new_epoch or previous_format != self._format
            yield self.clock.capture(frame, seconds, placed.duration, arrival, broke)
            # Time that the graph took over this frame is no silence of the camera's.
            self.clock.listen()
