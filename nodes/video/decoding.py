"""From FFmpeg's packets to `Frame`s: what files, folders and live streams share."""

import math
from collections import deque
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, cast

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.stream import Discard, Disposition
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes.video.depth import Depth
from rppg_engine.nodes.video.frame import BIDIRECTIONAL, INTRA, PREDICTED, UNCODED, Frame
from rppg_engine.nodes.video.h265 import StrictH265

Layout = Literal["yuv420p", "yuv422p", "yuv444p", "rgb24"]

MAX_PIXELS = 7680 * 4320
# By AVColorSpace. Untagged video counts as BT.601, as it does in FFmpeg, which wrote most of it.
_MATRICES: dict[int, Literal["bt601", "bt709", "bt2020"]] = {1: "bt709", 7: "bt709", 9: "bt2020", 10: "bt2020"}
# By AVPictureType: I, P, B, and the rarer S, SI, SP and BI.
_CODINGS = {1: INTRA, 2: PREDICTED, 3: BIDIRECTIONAL, 4: PREDICTED, 5: INTRA, 6: PREDICTED, 7: BIDIRECTIONAL}
# With this many, 4K video is decoded about as fast as one thread runs the nodes.
_MOST_THREADS = 8
# FFmpeg plays any text file as a video of a terminal.
_TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}


@dataclass(frozen=True)
class Decoding:
    """How to decode. One thread costs the least CPU, and each further one holds back a frame."""

    hardware: str | None = None
    threads: int = 1
    rotate: int = 0
    """Degrees clockwise, after the video's own rotation tag."""
    cores: int = 1
    """Up to this many threads are used instead, where they cannot change the result."""

    def check(self) -> None:
        """Refuse hardware that is not there, which would otherwise look like a fault of the video."""
        if self.hardware is None:
            return
        offered = [each.device_type.name for each in av.Codec("h264").hardware_configs if each.is_supported]
        if self.hardware not in offered:
            raise UsageError(
                f"this build of PyAV cannot decode on {self.hardware}; it has {', '.join(offered) or 'none'}"
            )
        try:
            av.CodecContext.create("h264", "r", self.accelerator())
        except av.FFmpegError as error:
            raise RunError(f"cannot decode on {self.hardware}: no such device could be opened") from error

    def accelerator(self) -> HWAccel | None:
        return HWAccel(self.hardware, allow_software_fallback=False) if self.hardware else None


def open_input(
    source: Any,
    name: str,
    decoding: Decoding,
    options: dict[str, str],
    demuxer: str | None = None,
    timeouts: tuple[float, float | None] | None = None,
) -> InputContainer:
    """`av.open` for reading. `timeouts` are the seconds to open, and to read a packet."""
    # Probing decodes a few frames, so the size limit has to hold there already.
    options = options | {"max_pixels": str(MAX_PIXELS), "threads": "1"}
    try:
        container: InputContainer = av.open(
            source, "r", demuxer, options, metadata_errors="replace", timeout=timeouts, hwaccel=decoding.accelerator()
        )
    except RuntimeError as error:
        if not decoding.hardware or isinstance(error, av.FFmpegError):
            raise
        raise RunError(f"{name} has no video that can be decoded on {decoding.hardware}") from None
    return container


class Decoder:
    """Decodes the main video stream of an open container."""

    def __init__(self, container: InputContainer, name: str, decoding: Decoding) -> None:
        self.stream = _main_video(container, name)
        self._name, self._decoding = name, decoding
        self._context = self.stream.codec_context
        self.codec, self.extradata = self._context.name, self._context.extradata or b""
        self._check_size(self._context.width, self._context.height)
        if decoding.hardware and not self._context.is_hwaccel:
            raise self._not_on_hardware()
        # Frame threads may hand out a reordered picture before it is marked as damaged.
        exact = self.codec == "h264" and not self._context.has_b_frames and not decoding.hardware
        self.threads = max(decoding.threads, min(decoding.cores, _MOST_THREADS) if exact else 1)
        self._context.thread_count, self._context.thread_type = self.threads, "AUTO"
        # Of the packets that frame threads still hold, whether each is to give a picture.
        self._in_threads: deque[bool] = deque(maxlen=self.threads - 1 if exact else 0)
        self.drained_whole = True
        # Most decoders mark a damaged picture as corrupt. These two hide the damage unless told to fail.
        if self.codec == "mjpeg":
            self._context.options = {"err_detect": "explode"}
        try:
            self._h265 = StrictH265(self.stream, decoding.threads) if self.codec == "hevc" else None
        except av.FFmpegError:
            raise RunError(f"{name} is damaged in its H.265 header") from None
        kind = container.format
        self.unstamped = av.format.Flags.no_timestamps in av.format.Flags(kind.flags) or kind.name.endswith("_pipe")
        """Whether the stamps are FFmpeg's invention, as in a bare stream."""
        # AVI stores frames in decoding order with no time of display, so FFmpeg's guess at one is out of order.
        self._stamped_in_order = kind.name == "avi"
        self.seconds_per_tick = float(self.stream.time_base or 0)
        self.depth = Depth()
        self._lossy = self._context.codec.lossy
        self._unproven_hardware = bool(decoding.hardware)
        self._rotation: int | None = None
        self._quarter_turns = 0

    def decode(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        """The pictures that this packet completes, in display order. It may be emptied. None drains the decoder."""
        is_keyframe = packet is not None and packet.is_keyframe
        if packet is not None:
            self._in_threads.append(not packet.is_discard)
        try:
            pictures = (self._h265 or self._context).decode(packet)
        except av.FFmpegError:
            # A device that lacks the stream's profile or size says so only now, and it would look like damage.
            if self._unproven_hardware and is_keyframe:
                raise self._not_on_hardware() from None
            raise
        self._unproven_hardware &= not pictures
        if packet is None:
            # PyAV stops at an error without a word once it has a picture to return. A packet may be only one field.
            self.drained_whole = len(pictures) >= sum(self._in_threads) or any(p.interlaced_frame for p in pictures)
        return pictures

    def forget(self) -> None:
        """Drop the pictures held for reference, before going on from another keyframe."""
        self._context.flush_buffers()
        self._in_threads.clear()
        if self._h265:
            self._h265.forget()

    def stamp(self, picture: av.VideoFrame) -> float | None:
        """The picture's own timestamp in seconds."""
        ticks = picture.dts if self._stamped_in_order else picture.pts
        return None if ticks is None else ticks * self.seconds_per_tick

    def packet_ticks(self, packet: "av.Packet[Any]") -> int | None:
        """The stamp of the picture in a packet, in ticks."""
        return packet.dts if self._stamped_in_order else packet.pts

    def frame(self, picture: av.VideoFrame) -> Frame:
        """Wrap a picture without copying it. Only a pixel format that `Frame` lacks is converted."""
        self._check_size(picture.width, picture.height)
        if picture.rotation != self._rotation:
            self._rotation = picture.rotation
            self._quarter_turns = (_quarter_turns(picture) - self._decoding.rotate // 90) % 4
        pixel_format = picture.format.name
        layout = _nearest_layout(pixel_format)
        full_range = layout == "rgb24" or picture.color_range == ColorRange.JPEG or pixel_format.startswith("yuvj")
        matrix = _MATRICES.get(picture.colorspace, "bt601")
        coding = (INTRA if picture.key_frame else _CODINGS.get(picture.pict_type, UNCODED)) if self._lossy else UNCODED
        shifted = 0
        if pixel_format.replace("yuvj", "yuv") != layout:
            shifted = self.depth.fill_range(picture)
            picture = picture.reformat(format=layout, threads=1)
        planes = tuple(map(_view, picture.planes))
        size = picture.width, picture.height
        return Frame(
            planes, layout, *size, matrix, full_range, self._quarter_turns, coding=coding, shifted_bits=shifted
        )

    def _not_on_hardware(self) -> RunError:
        kind = " ".join(filter(None, [self.codec, self._context.profile]))
        return RunError(f"{self._name} is {kind}, which cannot be decoded on {self._decoding.hardware}")

    def _check_size(self, width: int, height: int) -> None:
        if width * height > MAX_PIXELS:
            raise RunError(f"{self._name} has frames of {width}x{height}; the limit is the area of 7680x4320")


def picture_format(frame: Frame) -> tuple[object, ...]:
    """What has to stay the same within an epoch."""
    return frame.width, frame.height, frame.quarter_turns, frame.matrix, frame.full_range, frame.shifted_bits


def _main_video(container: InputContainer, name: str) -> av.VideoStream:
    # An album cover is a video stream of one picture.
    streams = [stream for stream in container.streams.video if Disposition.attached_pic not in stream.disposition]
    if not streams:
        raise RunError(f"{name} has no video" + (", only audio" if container.streams.audio else ""))
    # HLS offers one video at several bit rates, and fetches those that are not discarded.
    stream = max(streams, key=lambda each: (_variant_bit_rate(each), Disposition.default in each.disposition))
    for other in streams:
        other.discard = Discard.default if other is stream else Discard.all
    if stream.codec_context is None:
        raise RunError(f"{name} is in a video codec that this build of PyAV cannot decode")
    if stream.codec_context.name in _TEXT_CODECS:
        raise RunError(f"{name} is not a video")
    return stream


def _variant_bit_rate(stream: av.VideoStream) -> int:
    stated = stream.metadata.get("variant_bitrate", "")
    return int(stated) if stated.isdecimal() and len(stated) < 20 else 0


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
