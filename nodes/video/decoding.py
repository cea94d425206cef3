"""From FFmpeg's packets to `Frame`s: what files, folders and live streams share."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal, cast

import av
import numpy as np
from av.codec.hwaccel import HWAccel, hwdevices_available
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.stream import Disposition
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes.video.frame import BIDIRECTIONAL, INTRA, PREDICTED, UNCODED, Frame

Layout = Literal["yuv420p", "yuv422p", "yuv444p", "rgb24"]

MAX_PIXELS = 7680 * 4320
# By AVColorSpace. Untagged video counts as BT.601, as it does in FFmpeg, which wrote most of it.
_MATRICES: dict[int, Literal["bt601", "bt709", "bt2020"]] = {1: "bt709", 7: "bt709", 9: "bt2020", 10: "bt2020"}
# By AVPictureType: I, P, B, and the rarer S, SI, SP and BI.
_CODINGS = {1: INTRA, 2: PREDICTED, 3: BIDIRECTIONAL, 4: PREDICTED, 5: INTRA, 6: PREDICTED, 7: BIDIRECTIONAL}
# FFmpeg plays any text file as a video of a terminal.
_TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}


@dataclass(frozen=True)
class Decoding:
    """How to decode. One thread costs the least CPU, and each further one holds back a frame."""

    hardware: str | None = None
    threads: int = 1

    def check(self) -> None:
        """Refuse hardware that is not there, which would otherwise look like a fault of the video."""
        if self.hardware is None:
            return
        if self.hardware not in (available := hwdevices_available()):
            raise UsageError(f"this build of PyAV cannot decode on {self.hardware}; it has {', '.join(available)}")
        try:
            av.CodecContext.create("h264", "r", self.accelerator())
        except av.FFmpegError as error:
            raise RunError(f"cannot decode on {self.hardware}: no such device could be opened") from error

    def accelerator(self) -> HWAccel | None:
        return HWAccel(self.hardware, allow_software_fallback=True) if self.hardware else None


class Decoder:
    """Decodes the main video stream of an open container."""

    def __init__(self, container: InputContainer, name: str, decoding: Decoding) -> None:
        self.stream = _main_video(container, name)
        self._name = name
        self._context = self.stream.codec_context
        self.codec, self.extradata = self._context.name, self._context.extradata or b""
        self._check_size(self._context.width, self._context.height)
        if decoding.hardware and not self._context.is_hwaccel:
            raise RunError(f"{name} is {self._context.name}, which cannot be decoded on {decoding.hardware}")
        self._context.thread_count = decoding.threads
        self._context.thread_type = "AUTO"
        # AVI stores frames in decoding order with no time of display, so FFmpeg's guess at one is out of order.
        self._stamped_in_order = container.format.name == "avi"
        self._seconds_per_tick = float(self.stream.time_base or 0)
        self._lossy = self._context.codec.lossy
        self._rotation: int | None = None
        self._quarter_turns = 0

    def decode(self, packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        """The pictures that this packet completes, in display order. None drains the decoder."""
        return self._context.decode(packet)

    def forget(self) -> None:
        """Drop the pictures held for reference, before going on from a later keyframe."""
        self._context.flush_buffers()

    def stamp(self, picture: av.VideoFrame) -> float | None:
        """The picture's own timestamp in seconds."""
        ticks = picture.dts if self._stamped_in_order else picture.pts
        return None if ticks is None else ticks * self._seconds_per_tick

    def frame(self, picture: av.VideoFrame) -> Frame:
        """Wrap a picture without copying it. Only a pixel format that `Frame` lacks is converted."""
        self._check_size(picture.width, picture.height)
        if picture.rotation != self._rotation:
            self._rotation, self._quarter_turns = picture.rotation, _quarter_turns(picture)
        pixel_format = picture.format.name
        layout = _nearest_layout(pixel_format)
        full_range = layout == "rgb24" or picture.color_range == ColorRange.JPEG or pixel_format.startswith("yuvj")
        matrix = _MATRICES.get(picture.colorspace, "bt601")
        coding = (INTRA if picture.key_frame else _CODINGS.get(picture.pict_type, UNCODED)) if self._lossy else UNCODED
        if pixel_format.replace("yuvj", "yuv") != layout:
            picture = picture.reformat(format=layout, threads=1)
        planes = tuple(map(_view, picture.planes))
        size = picture.width, picture.height
        return Frame(planes, layout, *size, matrix, full_range, self._quarter_turns, coding=coding)

    def _check_size(self, width: int, height: int) -> None:
        if width * height > MAX_PIXELS:
            raise RunError(f"{self._name} has frames of {width}x{height}; the limit is the area of 7680x4320")


def picture_format(frame: Frame) -> tuple[object, ...]:
    """What has to stay the same within an epoch."""
    return frame.width, frame.height, frame.quarter_turns, frame.matrix, frame.full_range


def _main_video(container: InputContainer, name: str) -> av.VideoStream:
    # An album cover is a video stream of one picture.
    streams = [stream for stream in container.streams.video if Disposition.attached_pic not in stream.disposition]
    if not streams:
        raise RunError(f"{name} has no video" + (", only audio" if container.streams.audio else ""))
    stream = max(streams, key=lambda stream: Disposition.default in stream.disposition)
    if stream.codec_context is None:
        raise RunError(f"{name} is in a video codec that this build of PyAV cannot decode")
    if stream.codec_context.name in _TEXT_CODECS:
        raise RunError(f"{name} is not a video")
    return stream


@cache
def _nearest_layout(pixel_format: str) -> Layout:
    described = av.VideoFormat(pixel_format, 4, 4)
    if described.is_rgb or described.has_palette or len(described.components) < 3:
        return "rgb24"
    if described.chroma_width() == 4:
        return "yuv444p"
    return "yuv422p" if described.chroma_height() == 4 else "yuv420p"


def _view(plane: VideoPlane) -> NDArray[np.uint8]:
    rows = np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, -1)
    return rows if plane.line_size > 0 else rows[::-1].copy()


def _quarter_turns(picture: av.VideoFrame) -> int:
    """From where the display matrix sends "down". `picture.rotation` would turn a mirrored selfie on its head."""
    # `picture.side_data` would tie the picture into a reference cycle, and so keep its memory.
    tag = SideDataContainer(picture).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if tag is None:
        return 0
    matrix = np.frombuffer(cast(bytes, tag), np.int32)
    return round(math.atan2(-matrix[1], matrix[4]) / (math.pi / 2)) % 4
