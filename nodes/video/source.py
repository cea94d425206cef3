"""The `video` node."""

import logging
import math
import re
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from rppg_engine.engine import Capture, Shed, Skip, Source, Tick, UsageError
from rppg_engine.engine.transport.handover import from_thread
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.video.containers import STDIN, is_endless
from rppg_engine.nodes.video.decoding import Decoding
from rppg_engine.nodes.video.files import VideoFile
from rppg_engine.nodes.video.folders import FrameFolder
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.live.cameras import Camera, DeviceCamera, NetworkCamera
from rppg_engine.nodes.video.live.stream import read_camera
from rppg_engine.nodes.video.network import Server
from rppg_engine.nodes.video.recorded import ASK_FOR_FPS, Span
from rppg_engine.nodes.video.urls import is_url, public_name, scheme_of

log = logging.getLogger(__name__)

_DEVICE = re.compile(r"/dev/(video\d+|v4l/.+)")
# Decoded while the nodes work on a batch of windows. They take 22 MB at 720p.
_FRAMES_AHEAD = 16


class Video(Source):
    """Decodes a video file, a folder of frames, stdin, a URL (RTSP, RTMP, HTTP, HLS) or a camera device into frames.

    With no input it plays the simulated camera in real time. Frames stay in the decoder's own planes, with their
    real timestamps and their rotation and colour tags. A file is read exactly, and ends with an error where it is
    damaged. A live camera is reconnected for ever, and gives up damaged and stale frames to stay current.
    """

    produces = Frame

    start: Annotated[float, Field(ge=0, le=1e9)] = 0.0
    """Seconds of the source to pass over. `t` still counts from its first frame."""
    end: Annotated[float, Field(gt=0)] | None = None
    """The second at which to stop, on the same count."""
    rotate: Literal[0, 90, 180, 270, -90] = 0
    """Degrees by which to turn the picture clockwise, after any rotation tag."""
    fps: Annotated[float, Field(ge=1, le=1000)] | None = None
    """Frames per second: replaces the times of a file or folder, and is asked of a camera device."""
    timestamps: Path | None = None
    """The file with the times of a folder's pictures. By default its `timestamps.csv` or `timestamps.txt`."""
    check_clock: bool = True
    """Check the timestamps against a file's other clocks or a camera's arrivals. False takes them as they are."""
    kind: Literal["auto", "live", "recording"] = "auto"
    """What an HTTP address is. `auto` asks the server at the start, and fails if that is down."""
    transport: Literal["auto", "tcp", "udp"] = "auto"
    """How RTSP carries the video. `auto` is TCP unless the camera turns that down, since UDP loses packets."""
    timeout: Annotated[float, Field(ge=0.5, le=120)] = 3.0
    """Seconds of silence after which a camera is connected anew."""
    connect_timeout: Annotated[float, Field(ge=0.5, le=120)] = 15.0
    """Seconds that a camera or server may take to answer."""
    verify_tls: bool = True
    """Check the certificate of an HTTPS or RTMPS server."""
    audio: bool = False
    """Also receive the sound, for a graph that writes video."""
    size: Annotated[str, Field(pattern=r"^\d+x\d+$")] | None = None
    """The picture size to ask of a camera device, in pixels, as in 1280x720."""
    pixel_format: str | None = None
    """The format to ask of a camera device, such as yuyv422 or mjpeg."""
    hardware: str | None = None
    """Decode on this FFmpeg device type or fail. PyAV's wheels have only cuda. Frames are copied back to memory."""
    threads: Annotated[int, Field(ge=1, le=16)] | None = None
    """FFmpeg's threads. Unset, a camera has one, and a file uses spare cores as far as that is exact."""

    def __post_init__(self) -> None:
        self._span = Span(self.start, math.inf if self.end is None else self.end)
        if self._span.end <= self.start:
            raise ValueError(f"the end, {self.end:g} s, has to come after the start, {self.start:g} s")
        self._recording: VideoFile | FrameFolder | None = None

    @property
    def name(self) -> str:
        return "demo" if self.input is None else "stdin" if self.input == "-" else public_name(self.input)

    @property
    def live(self) -> bool:
        if self.input is None or not scheme_of(self.input).startswith("http"):
            return self.input is None or is_url(self.input) or bool(_DEVICE.fullmatch(self.input))
        # Kept in the parameter, so that every copy of this node agrees, whatever the server says later.
        if self.kind == "auto":
            self.kind = "live" if is_endless(self._server(self.input)) else "recording"
        return self.kind == "live"

    @property
    def buffers(self) -> bool:
        return self.live and self.input is not None

    def open(self) -> None:
        self._decoding().check()
        if self.input is None:
            from rppg_engine.nodes.simulation.camera import SimulatedCamera

            self._demo = SimulatedCamera()
        elif self.live:
            self._camera = self._live_camera(self.input)
        elif not self.input:
            raise UsageError("the input's name is empty")
        elif not is_url(self.input) and self.input != "-" and Path(self.input).is_dir():
            self._recording = FrameFolder(Path(self.input), self._decoding(), self.fps, self.timestamps)
        else:
            self._recording = self._open_video(self.input)

    def duration(self) -> float | None:
        whole = self._demo.seconds if self.input is None else self._recording and self._recording.duration()
        return min(whole, self._span.end) if whole else None

    def read(self, max_latency: float) -> Iterator[Capture]:
        if self._recording:
            frames = self._recording.frames(self.counters, self._span, self.audio)
            return (
                from_thread(lambda put: all(map(put, frames)), _FRAMES_AHEAD) if self._gains_from_a_thread() else frames
            )
        if self.input is None:
            return self._within_span(self._play_demo(max_latency))
        captures = read_camera(self._camera, self._decoding(), max_latency, self.run_context, self.check_clock)
        return self._within_span(captures)

    def close(self) -> None:
        if self._recording:
            self._recording.close()

    def _decoding(self) -> Decoding:
        cores = 1 if self.live or self.threads else self.run_context.cores
        return Decoding(self.hardware, self.threads or 1, self.rotate, cores)

    def _gains_from_a_thread(self) -> bool:
        """A pipe or a server could hold that thread for ever."""
        path, video = Path(self.input or ""), self._recording
        threaded = isinstance(video, VideoFile) and video.has_frame_threads
        return self._decoding().cores > 1 and not threaded and (path.is_file() or path.is_dir())

    def _server(self, url: str) -> Server:
        return Server(url, self.connect_timeout, self.verify_tls)

    def _open_video(self, address: str) -> VideoFile:
        source = self._server(address) if is_url(address) else STDIN if address == "-" else Path(address)
        video = VideoFile(source, self._decoding(), self.fps)
        settled, clocks = (self.check_clock and video.check_clock()) or (True, "")
        # A graph that takes the sound writes the video again, and reads no rate that could be wrong.
        if not settled and not self.audio:
            video.close()
            raise UsageError(f"{video.name} has clocks that disagree ({clocks}), so no rate is read: {ASK_FOR_FPS}")
        if clocks:
            log.warning("%s: %s; going by %.4g", video.name, clocks, video.frame_rate(), extra={"event": "clock"})
        return video

    def _live_camera(self, address: str) -> Camera:
        if not is_url(address):
            return DeviceCamera(address, self.timeout, self.connect_timeout, self.size, self.fps, self.pixel_format)
        return NetworkCamera(self._server(address), self.transport, self.timeout, self.audio)

    def _within_span(self, captures: Generator[Capture]) -> Iterator[Capture]:
        with closing(captures):
            for capture in captures:
                if capture.time >= self._span.end:
                    return
                early = capture.time < self.start and not isinstance(capture.value, Skip)
                yield capture._replace(value=Skip(Status.WARMING_UP)) if early else capture

    def _play_demo(self, max_latency: float) -> Generator[Capture]:
        start, fps = time.monotonic(), self._demo.fps
        for index in range(round(self._demo.seconds * fps)):
            due = start + index / fps
            wait = due - time.monotonic()
            if self.sheds(Shed.FRAME, Tick(arrival=due, max_latency=max_latency)):
                continue
            time.sleep(max(wait, 0))
            frame = replace(self._demo.frame(index / fps), time=index / fps, duration=1 / fps)
            yield Capture(frame, frame.time, frame.duration, due)
