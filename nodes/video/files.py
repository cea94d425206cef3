"""Reading a recorded video exactly: every frame, in order, and an error where it breaks."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self, cast

import av

from rppg_engine.engine import Capture, RunError, UsageError
from rppg_engine.nodes.video import file_clock
from rppg_engine.nodes.video.containers import STDIN, name_of, opened
from rppg_engine.nodes.video.decoding import Decoder, Decoding
from rppg_engine.nodes.video.depth import Depth
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.live.soundtrack import Soundtrack
from rppg_engine.nodes.video.network import Server
from rppg_engine.nodes.video.recorded import ASK_FOR_FPS, WHOLE, BrokenFileError, Span, in_time

_SHORTFALL_SECONDS = 0.5
_LOOK_AHEAD_BYTES = 32 << 20
# A container without an index seeks to any frame, and decoding then starts at the next keyframe, which is too late.
_SEEK_MARGINS = (0, 4, 32)

Packets = Iterator["av.Packet[Any]"]


class VideoFile:
    """An open recording. `fps` replaces its timestamps with even ones."""

    def __init__(self, source: Path | Server, decoding: Decoding | None = None, fps: float | None = None) -> None:
        self.name = name_of(source)
        self._source, self._decoding, self._fps = source, decoding or Decoding(), fps
        self._is_file = isinstance(source, Path) and source != STDIN and source.is_file()
        self._stack = ExitStack()
        self._open()
        self._scale = 1.0
        """Real seconds in one second of the stamps."""
        self._rate = fps

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def check_clock(self) -> tuple[bool, str] | None:
        """Before reading: go by the true frame rate. Where clocks disagree, gives whether it was found, and how."""
        if self._fps or self._decoder.unstamped:
            return None
        ahead = [packet for packet in self._look_ahead() if packet.stream_index == self.stream.index]
        ticks = [tick for packet in ahead if (tick := self._decoder.packet_ticks(packet)) is not None]
        clocks = file_clock.clocks_of(self.container, self.stream, ticks)
        if clocks is None or (rate := file_clock.true_rate(clocks)) == clocks.stamps:
            return None
        if rate:
            self._rate, self._scale = rate, clocks.stamps / rate
        return bool(rate), file_clock.describe(clocks)

    @property
    def has_frame_threads(self) -> bool:
        return self._decoder.threads > 1

    def duration(self) -> float | None:
        """The length in seconds that the file declares."""
        if self._fps:
            return self.stream.frames / self._fps or None
        if self.stream.duration and self.stream.time_base:
            return float(self.stream.duration * self.stream.time_base) * self._scale
        return self.container.duration / av.time_base * self._scale if self.container.duration else None

    def frame_rate(self) -> float:
        """The nominal frames per second. Single frames keep their own times."""
        if self._rate:
            return self._rate
        # For a bare stream, FFmpeg's own figure is a default of 25 unless the codec states one.
        stream = self.stream
        rate = stream.codec_context.framerate if self._decoder.unstamped else stream.average_rate or stream.guessed_rate
        if not rate and sum(packet.size > 0 for packet in self._look_ahead()) > 1:
            raise UsageError(f"{self.name} has no timestamps: {ASK_FOR_FPS}")
        # A single picture needs no rate.
        return float(rate or 25)

    def frames(
        self, counters: Counter[str] | None = None, span: Span = WHOLE, sound: bool = False
    ) -> Iterator[Capture]:
        """Each frame in `span` with its media time. Raises `RunError` after the last sound frame of a broken file.

        A writer copies the sound of a whole file from that file. With `sound`, any other travels on the frames.
        """
        step = 1 / self.frame_rate()
        copyable = self._is_file and span == WHOLE and self._scale == 1
        soundtrack = Soundtrack() if sound and not copyable and self._scale == 1 else None
        start = float((self.stream.start_time or 0) * (self.stream.time_base or 0))
        bit_rate = self.stream.bit_rate or self.container.bit_rate or 0
        channels = next((track.channels for track in self.container.streams.audio[:1] if track.codec_context), 0)
        first_time, pictures = self._pictures_from(span.start, soundtrack)

        def stamped() -> Iterator[tuple[Frame, float | None]]:
            for picture in pictures:
                frame = self._decoder.frame(picture)
                if soundtrack:
                    frame = soundtrack.attach(frame, self._decoder.stamp(picture), channels)
                origin = self.name if copyable else None
                yield replace(frame, origin=origin, origin_start=start, bit_rate=bit_rate), self._stamp(picture)

        return in_time(self.name, stamped(), step, Counter() if counters is None else counters, span, first_time)

    def first_frame(self, depth: Depth) -> Frame:
        self._decoder.depth = depth
        return self._decoder.frame(next(self._pictures(None)))

    def _open(self) -> None:
        self._stack.close()
        with ExitStack() as stack:
            self.container = stack.enter_context(opened(self._source, self._decoding))
            self._decoder = Decoder(self.container, self.name, self._decoding)
            self._stack = stack.pop_all()
        self.stream = self._decoder.stream
        self._packets: Packets = self.container.demux()

    def _look_ahead(self) -> list["av.Packet[Any]"]:
        """The first packets, which stay to be read."""
        ahead, size, pictures = [], 0, 0
        try:
            while (
                pictures < file_clock.PACKETS
                and size < _LOOK_AHEAD_BYTES
                and (packet := next(self._packets, None)) is not None
            ):
                ahead.append(packet)
                size, pictures = size + packet.size + 1024, pictures + (packet.stream_index == self.stream.index)
        except av.FFmpegError:
            self._packets = self._break()
        self._packets = chain(ahead, self._packets)
        return ahead

    def _break(self) -> Packets:
        yield from ()
        raise self._broken()

    def _stamp(self, picture: av.VideoFrame) -> float | None:
        stamp = None if self._fps else self._decoder.stamp(picture)
        return stamp and stamp * self._scale

    def _pictures_from(self, start: float, soundtrack: Soundtrack | None) -> tuple[float, Iterator[av.VideoFrame]]:
        """The pictures from the last keyframe at or before `start`, and that keyframe's media time."""
        can_reopen = self._is_file or isinstance(self._source, Server)
        # Frames that are timed by their count have to be counted.
        if not start or self._fps or self._decoder.unstamped or not can_reopen:
            return 0.0, self._pictures(soundtrack)
        zero = self._stamp(next(self._pictures(None)))
        for margin in _SEEK_MARGINS:
            if zero is None or margin >= start or not self.stream.time_base:
                break
            with suppress(av.FFmpegError, RunError):
                ticks = (zero + start - margin) / self._scale / self.stream.time_base
                self.container.seek(int(ticks), stream=self.stream)
                self._decoder.forget()
                self._packets = self.container.demux()
                pictures = self._pictures(soundtrack)
                first = list(islice(pictures, 1))
                if (stamp := self._stamp(first[0])) is not None and 0 <= stamp - zero <= start:
                    return stamp - zero, chain(first, pictures)
        self._open()
        return 0.0, self._pictures(soundtrack)

    def _pictures(self, soundtrack: Soundtrack | None) -> Iterator[av.VideoFrame]:
        started = False
        ends: dict[int, int] = {}
        audio = next(iter(self.container.streams.audio), None) if soundtrack else None
        try:
            for packet in self._packets:
                if packet.pts is not None:
                    end = packet.pts + (packet.duration or 0)
                    ends[packet.stream_index] = max(end, ends.get(packet.stream_index, end))
                if soundtrack and audio and audio.codec_context and packet.stream_index == audio.index:
                    soundtrack.add(packet, audio.codec_context)
                if packet.stream_index != self.stream.index or not packet.size:
                    continue
                try:
                    pictures = self._decoder.decode(packet)
                except av.FFmpegError:
                    # A recording cut from a stream may begin with frames that lack their keyframe.
                    if started:
                        raise
                    continue
                for picture in pictures:
                    if picture.is_corrupt and started:
                        raise self._broken()
                    if not picture.is_corrupt:
                        started = True
                        yield picture
            for picture in self._decoder.decode(None):
                if picture.is_corrupt:
                    raise self._broken()
                started = True
                yield picture
        except av.FFmpegError:
            raise self._broken() from None
        if not started:
            raise RunError(f"{self.name} has no frame that can be decoded within the size limit of 7680x4320")
        if not self._decoder.drained_whole:
            raise self._broken()
        if self._index_outruns_file() or self._ends_early(ends):
            raise BrokenFileError(f"{self.name} is cut short")

    def _broken(self) -> BrokenFileError:
        return BrokenFileError(f"{self.name} is {'cut short' if self._index_outruns_file() else 'damaged'}")

    def _index_outruns_file(self) -> bool:
        index, size = self.stream.index_entries, self.container.size
        return bool(len(index) and size and index[-1].pos + index[-1].size > size)

    def _ends_early(self, ends: dict[int, int]) -> bool:
        """Whether every track ended before the declared length. Sound may well outlast the picture."""
        # Other containers have an index, or their length is only FFmpeg's estimate. A pipe has no size to hold an
        # index against, and whoever writes AVI into one cannot know its length.
        stating = (
            ("matroska,webm", "avi", "hls") if self.container.size else ("matroska,webm", "mov,mp4,m4a,3gp,3g2,mj2")
        )
        if self.container.format.name not in stating or not ends or not self.container.duration:
            return False
        end = max(ticks * (self.container.streams[index].time_base or 0) for index, ticks in ends.items())
        start = self.container.start_time or 0
        start = start if self.container.format.name == "hls" else min(start, 0)
        return end < (start + self.container.duration) / av.time_base - _SHORTFALL_SECONDS


def read_frames(path: Path | str) -> Iterator[Frame]:
    """Each frame of a video file, with its media time in `time`."""
    with VideoFile(Path(path)) as video:
        video.check_clock()
        for capture in video.frames():
            yield cast(Frame, capture.value)
