"""Reading a video file exactly: every frame, in order, and an error where the file breaks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self, cast

import av
from av.container import InputContainer

from rppg_engine.engine import Capture, RunError, UsageError
from rppg_engine.nodes.video.decoding import MAX_PIXELS, Decoder, Decoding, picture_format
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.timeline import Placed, Timeline

ASK_FOR_FPS = "give its frame rate, as in --set camera.fps=30"
# A longer pause is taken for a jump of the clock, and cut out.
_LONGEST_GAP_SECONDS = 60.0
_SHORTFALL_SECONDS = 0.5


def open_container(path: Path, decoding: Decoding | None = None) -> InputContainer:
    """Open a local file, whatever its name holds. A playlist in disguise cannot reach the network."""
    # Probing decodes a few frames, so the size limit has to hold there already.
    options = {"protocol_whitelist": "file", "pattern_type": "none", "max_pixels": str(MAX_PIXELS), "threads": "1"}
    accelerator = decoding.accelerator() if decoding else None
    try:
        if path.is_file() and path.stat().st_size == 0:
            raise RunError(f"{path} is empty")
        return av.open(f"file:{path}", options=options, metadata_errors="replace", hwaccel=accelerator)
    except FileNotFoundError:
        raise RunError(f"{path} does not exist") from None
    except (PermissionError, NotADirectoryError, IsADirectoryError) as error:
        raise RunError(f"cannot read {path}: {error.strerror}") from None
    except (av.FFmpegError, OSError):
        raise RunError(f"{path} is not a video, or its recording was cut off before the index was written") from None


class VideoFile:
    """An open video file. `fps` replaces its timestamps with even ones."""

    def __init__(self, path: Path, decoding: Decoding | None = None, fps: float | None = None) -> None:
        self.path = path
        self._fps = fps
        self.container = open_container(path, decoding)
        try:
            self._decoder = Decoder(self.container, str(path), decoding or Decoding())
        except RunError:
            self.container.close()
            raise
        self.stream = self._decoder.stream

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.container.close()

    def duration(self) -> float | None:
        """The length in seconds that the file declares."""
        if self._fps:
            return self.stream.frames / self._fps or None
        if self.stream.duration and self.stream.time_base:
            return float(self.stream.duration * self.stream.time_base)
        return self.container.duration / av.time_base if self.container.duration else None

    def frame_rate(self) -> float:
        """The nominal frames per second. Single frames keep their own times."""
        if self._fps:
            return self._fps
        # For a bare stream, FFmpeg's own figure is a default of 25 unless the codec states one.
        kind = self.container.format
        bare = av.format.Flags.no_timestamps in av.format.Flags(kind.flags) or kind.name == "jpeg_pipe"
        rate = self.stream.codec_context.framerate if bare else self.stream.average_rate or self.stream.guessed_rate
        if not rate:
            raise UsageError(f"{self.path} has no timestamps: {ASK_FOR_FPS}")
        return float(rate)

    def frames(self, counters: Counter[str] | None = None) -> Iterator[Capture]:
        """Each frame with its media time. Raises `RunError` after the last sound frame of a broken file."""
        stamped = ((self._decoder.frame(picture), self._stamp(picture)) for picture in self._pictures())
        start = float((self.stream.start_time or 0) * (self.stream.time_base or 0))
        counters = Counter() if counters is None else counters
        return in_time(stamped, 1 / self.frame_rate(), counters, str(self.path), start)

    def first_frame(self) -> Frame:
        return self._decoder.frame(next(self._pictures()))

    def _stamp(self, picture: av.VideoFrame) -> float | None:
        return None if self._fps else self._decoder.stamp(picture)

    def _pictures(self) -> Iterator[av.VideoFrame]:
        started = False
        ends: dict[int, int] = {}
        try:
            for packet in self.container.demux():
                if packet.pts is not None:
                    end = packet.pts + (packet.duration or 0)
                    ends[packet.stream_index] = max(end, ends.get(packet.stream_index, end))
                if packet.stream_index != self.stream.index or not packet.size:
                    continue
                try:
                    pictures = self._decoder.decode(packet)  # type: ignore[arg-type]
                except av.InvalidDataError:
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
            raise RunError(f"{self.path} has no frame that can be decoded within the size limit of 7680x4320")
        if self._index_outruns_file() or self._ends_early(ends):
            raise BrokenFileError(f"{self.path} is cut short")

    def _broken(self) -> "BrokenFileError":
        return BrokenFileError(f"{self.path} is {'cut short' if self._index_outruns_file() else 'damaged'}")

    def _index_outruns_file(self) -> bool:
        index, size = self.stream.index_entries, self.container.size
        return bool(len(index) and size and index[-1].pos + index[-1].size > size)

    def _ends_early(self, ends: dict[int, int]) -> bool:
        """Whether every track ended before the declared length. Sound may well outlast the picture."""
        # Other containers have an index, or their length is only FFmpeg's estimate.
        if self.container.format.name not in ("matroska,webm", "avi") or not ends or not self.container.duration:
            return False
        end = max(ticks * (self.container.streams[index].time_base or 0) for index, ticks in ends.items())
        start = min(self.container.start_time or 0, 0)
        return end < (start + self.container.duration) / av.time_base - _SHORTFALL_SECONDS


class BrokenFileError(RunError):
    """A file breaks part of the way through."""


def in_time(
    stamped: Iterable[tuple[Frame, float | None]],
    step: float,
    counters: Counter[str],
    origin: str | None = None,
    origin_start: float = 0.0,
) -> Iterator[Capture]:
    """Repair the stamps of recorded frames, start an epoch where their format changes, and say where they break."""
    timeline = Timeline[Frame](step, _LONGEST_GAP_SECONDS, counters)

    def placed_frames() -> Iterator[Placed[Frame]]:
        for frame, stamp in stamped:
            yield from timeline.place(frame, stamp)
        yield from timeline.flush()

    end, known_format = 0.0, None
    try:
        for frame, time, duration, jumped in placed_frames():
            previous_format, known_format = known_format, picture_format(frame)
            end = time + duration
            frame = replace(frame, time=time, duration=duration, origin=origin, origin_start=origin_start)
            yield Capture(frame, time, duration, new_epoch=jumped or previous_format not in (None, known_format))
    except BrokenFileError as error:
        raise BrokenFileError(f"{error} at {end:.1f} s") from None


def read_frames(path: Path | str) -> Iterator[Frame]:
    """Each frame of a video file, with its media time in `time`."""
    with VideoFile(Path(path)) as video:
        for capture in video.frames():
            yield cast(Frame, capture.value)
