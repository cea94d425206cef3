"""The `video_writer` node."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

import av
from av.container import OutputContainer
from pydantic import Field

from rppg_engine.engine import Node, RunError, Tick, UsageError
from rppg_engine.engine.files.output import Output
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.network import explain
from rppg_engine.nodes.video.urls import is_url, public_name, spellings
from rppg_engine.nodes.video.write.encoding import Encoder, Settings
from rppg_engine.nodes.video.write.readback import ReadBack

# In fragments until it is closed, so that even a killed run leaves something that plays.
_MP4 = {"movflags": "hybrid_fragmented+delay_moov", "frag_duration": "1000000"}
_FORMATS = {".mp4": ("mp4", _MP4), ".m4v": ("mp4", _MP4), ".mov": ("mov", _MP4), ".mkv": ("matroska", {})}
_SERVER_SECONDS = 2.0
_FRAMES_AHEAD = 4

log = logging.getLogger(__name__)


class VideoWriter(Node):
    """Frame in: an H.264 file or RTSP stream with the source's size, timing, orientation and sound.

    The defaults keep changes of less than one 8-bit step, such as a pulse, at under three times the source's bit rate.
    A file is called NAME.partial.EXT until its source has truly ended, and `relight`'s check has passed.
    """

    path: str | None = None
    """A .mp4, .m4v, .mov or .mkv file, or an rtsp:// address to publish to. `-o` sets it."""
    crf: Annotated[float, Field(ge=0, le=51)] = 12
    """x264's rate factor: 0 is lossless, and 6 more is about half the size."""
    preset: Literal["ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow"] = "superfast"
    """x264's trade of speed for size."""
    max_mbps: Annotated[float, Field(ge=0, le=1000)] | None = None
    """A cap on the picture's Mbit/s; 0 is none. Unset: 2.5 times a source file's, or else 0.2 bit a pixel, from 0.5."""
    keyframe_seconds: Annotated[float, Field(gt=0, le=600)] | None = None
    """The longest time between keyframes. Unset: 10 in a file, and 2 in a stream."""
    keep_tags: bool = False
    """Copy a source file's tags, which may name the place, the time and the device."""

    def __post_init__(self) -> None:
        if self.path and is_url(self.path):
            if not self.path.lower().startswith(("rtsp://", "rtsps://")):
                raise ValueError(f"{public_name(self.path)}: a stream's address starts with rtsp:// or rtsps://")
        elif self.path and Path(self.path).suffix.lower() not in _FORMATS:
            raise ValueError(f"{self.path}: a video's name ends in one of {', '.join(_FORMATS)}")

    def writes(self) -> Iterable[Path]:
        return [Path(self.path)] if self.path and not is_url(self.path) else []

    def open(self) -> None:
        if not self.path:
            raise UsageError("this graph writes a video: give -o FILE.mp4 or -o rtsp://...")
        settings = Settings(self.crf, self.preset, self.max_mbps, self.keyframe_seconds, self.keep_tags)
        beside = self.run_context.cores > 1
        self._output = _Stream(self.path, settings) if is_url(self.path) else _File(Path(self.path), settings, beside)

    def process(self, frame: Frame, tick: Tick) -> None:
        if not self._output.write(frame, tick.live):
            self.counters["frames_unpublished"] += 1

    def finish(self, complete: bool) -> None:
        self._output.finish(complete)

    def close(self) -> None:
        if hasattr(self, "_output"):
            self._output.close()


class _Output:
    def __init__(self, name: str, settings: Settings) -> None:
        self._name, self._settings = name, settings
        self._open: tuple[OutputContainer, Encoder] | None = None

    @property
    def started(self) -> bool:
        return self._open is not None

    def _connect(self) -> OutputContainer:
        raise NotImplementedError

    def _encode(self, frame: Frame, live: bool) -> None:
        if self._open is None:
            container, stream = self._connect(), isinstance(self, _Stream)
            self._read_back = ReadBack(self._name, live or stream, upright=stream)
            self._open = container, Encoder(container, frame, self._settings, stream, self._read_back)
        self._open[1].write(frame)

    def _end(self, complete: bool) -> None:
        if self._open:
            (container, encoder), self._open = self._open, None
            try:
                with container:
                    encoder.finish(complete)
            finally:
                encoder.close()

    def close(self) -> None:
        with suppress(av.FFmpegError, OSError):
            self._end(complete=False)


class _File(_Output):
    def __init__(self, path: Path, settings: Settings, beside: bool) -> None:
        """`beside` encodes on a thread of its own, while the nodes make the next frames."""
        super().__init__(str(path), settings)
        if path.exists() and not path.is_file():
            raise RunError(f"cannot write {path}: it is not a plain file")
        self._path = path
        self._file = Output(path, private=False, keep_unfinished=True)
        self._thread = ThreadPoolExecutor(1, "rppg-encoder") if beside else None
        self._queued: deque[Future[None]] = deque()

    def write(self, frame: Frame, live: bool) -> bool:
        with self._naming_errors():
            if self._thread:
                self._queued.append(self._thread.submit(self._encode, frame, live))
                self._wait(_FRAMES_AHEAD)
            else:
                self._encode(frame, live)
        return True

    def finish(self, complete: bool) -> None:
        with self._naming_errors():
            self._wait(0)
            whole = complete and self.started
            self._end(complete)
            if whole:
                self._read_back.conclude()
                self._file.publish()

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown(cancel_futures=True)
        super().close()
        self._file.close()

    def _wait(self, left: int) -> None:
        while len(self._queued) > left:
            self._queued.popleft().result()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise RunError(f"cannot write {self._path}: {error.strerror}") from None

    def _connect(self) -> OutputContainer:
        name, options = _FORMATS[self._path.suffix.lower()]
        options = options | {"fflags": "+bitexact+flush_packets"}
        if self._settings.keep_tags and "movflags" in options:
            options["movflags"] += "+use_metadata_tags"  # Or MP4 takes only the few tags that FFmpeg knows.
        return av.open(f"file:{self._file.draft}", "w", format=name, container_options=options)


class _Stream(_Output):
    def __init__(self, url: str, settings: Settings) -> None:
        super().__init__(public_name(url), settings)
        self._url = url
        self._retry_at: float | None = None
        """None until the server has taken the stream once."""
        self._zero: float | None = None

    def write(self, frame: Frame, live: bool) -> bool:
        if not live:
            self._zero = self._zero or time.monotonic() - frame.time
            time.sleep(max(0, self._zero + frame.time - time.monotonic()))
        if time.monotonic() < (self._retry_at or 0):
            return False
        was_started = self.started
        try:
            self._encode(frame, live)
        except (av.FFmpegError, OSError) as error:
            self.close()
            cause = explain(error) if isinstance(error, av.FFmpegError) else error.strerror
            message = f"cannot publish to {public_name(self._url)}: {cause}"
            if self._retry_at is None or not live:
                raise RunError(message) from None
            if was_started:
                log.warning("%s; trying again", message)
            self._retry_at = time.monotonic() + _SERVER_SECONDS
            return False
        self._retry_at = 0
        return True

    def finish(self, complete: bool) -> None:
        self.close()

    def _connect(self) -> OutputContainer:
        # Left alone, FFmpeg holds the picture back for up to 10 s while it waits for sound.
        options = {
            "rtsp_transport": "tcp",
            "timeout": str(int(_SERVER_SECONDS * 1e6)),
            "max_interleave_delta": "100000",
        }
        return av.open(spellings(self._url)[0], "w", format="rtsp", container_options=options)
