"""The `video` node."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from rppg_engine.engine import Capture, Shed, Source, Tick, UsageError
from rppg_engine.nodes.video.decoding import Decoding
from rppg_engine.nodes.video.files import VideoFile
from rppg_engine.nodes.video.folders import FrameFolder
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.live.cameras import Camera, DeviceCamera, NetworkCamera, is_url, public_name
from rppg_engine.nodes.video.live.stream import read_camera

_DEVICE = re.compile(r"/dev/(video\d+|v4l/.+)")


class Video(Source):
    """Decodes a video file, a folder of frames, an RTSP stream or a camera device into frames.

    With no input it plays the simulated camera in real time. Frames stay in the decoder's own planes, with their
    real timestamps and their rotation and colour tags. A file is read exactly, and ends with an error where it is
    damaged. A live camera is reconnected for ever, and gives up damaged and stale frames to stay current.
    """

    produces = Frame

    fps: Annotated[float, Field(ge=1, le=1000)] | None = None
    """Frames per second: replaces the times of a file or folder, and is asked of a camera device."""
    transport: Literal["tcp", "udp"] = "tcp"
    """How RTSP carries the video. UDP loses packets, and each loss costs the frames up to the next keyframe."""
    timeout: Annotated[float, Field(ge=0.5, le=120)] = 3.0
    """Seconds of silence after which a camera is connected anew."""
    audio: bool = False
    """Also receive an RTSP stream's sound, for a graph that writes video."""
    size: Annotated[str, Field(pattern=r"^\d+x\d+$")] | None = None
    """The picture size to ask of a camera device, in pixels, as in 1280x720."""
    pixel_format: str | None = None
    """The format to ask of a camera device, such as yuyv422 or mjpeg."""
    hardware: str | None = None
    """Decode on this FFmpeg device type, such as cuda or vaapi. Frames are copied back to memory."""
    threads: Annotated[int, Field(ge=1, le=16)] = 1
    """Decoder threads. One costs the least CPU; each further one delays a live stream by a frame."""

    def __post_init__(self) -> None:
        self._recording: VideoFile | FrameFolder | None = None

    @property
    def name(self) -> str:
        return "demo" if self.input is None else public_name(self.input)

    @property
    def live(self) -> bool:
        return self.input is None or is_url(self.input) or bool(_DEVICE.fullmatch(self.input))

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
        elif (path := Path(self.input)).is_dir():
            self._recording = FrameFolder(path, self.fps)
        else:
            self._recording = VideoFile(path, self._decoding(), self.fps)

    def duration(self) -> float | None:
        if self.input is None:
            return self._demo.seconds
        return self._recording.duration() if self._recording else None

    def read(self, max_latency: float) -> Iterator[Capture]:
        if self._recording:
            return self._recording.frames(self.counters)
        if self.input is None:
            return self._play_demo(max_latency)
        return read_camera(self._camera, self._decoding(), max_latency, self.run_context)

    def close(self) -> None:
        if self._recording:
            self._recording.close()

    def _decoding(self) -> Decoding:
        return Decoding(self.hardware, self.threads)

    def _live_camera(self, address: str) -> Camera:
        if not is_url(address):
            return DeviceCamera(address, self.timeout, self.size, self.fps, self.pixel_format)
        return NetworkCamera(address, self.transport, self.timeout, self.audio)

    def _play_demo(self, max_latency: float) -> Iterator[Capture]:
        start, fps = time.monotonic(), self._demo.fps
        for index in range(round(self._demo.seconds * fps)):
            due = start + index / fps
            wait = due - time.monotonic()
            if self.sheds(Shed.FRAME, Tick(arrival=due, max_latency=max_latency)):
                continue
            time.sleep(max(wait, 0))
            frame = replace(self._demo.frame(index / fps), time=index / fps, duration=1 / fps)
            yield Capture(frame, frame.time, frame.duration, due)
