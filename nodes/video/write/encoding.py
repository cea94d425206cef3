"""From `Frame`s and their sound to packets in a container: what written files and published streams share."""

import math
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, cast

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, VideoReformatter

from rppg_engine.nodes.video.files import VideoFile
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.write.dubbing import Dubbing, FileSound, audio_frame, decoded
from rppg_engine.nodes.video.write.readback import CheckedFrame, ReadBack

_COLORSPACES = {"bt709": 1, "bt601": 6, "bt2020": 9}
_FINEST_CLOCK_HZ = 90_000
# A pulse is a small, smooth change of colour, which is the first thing that x264 drops when left to itself.
_X264 = "chroma-qp-offset=-12:fast-pskip=0:dct-decimate=0:deadzone-inter=6:psy=0:aq-mode=0:mbtree=0:ipratio=1:bframes=0"
# The default cap on the bit rate: a multiple of a file's own, and for a source that has none, bits for each pixel.
_TIMES_THE_SOURCE, _BITS_PER_PIXEL, _LEAST_BIT_RATE = 2.5, 0.2, 500_000
_KEYFRAME_SECONDS, _STREAM_KEYFRAME_SECONDS = 10.0, 2.0
# Tags that describe a container, and would be untrue of the new one.
_CONTAINER_TAGS = {"major_brand", "minor_version", "compatible_brands", "encoder", "duration"}


class Settings(NamedTuple):
    """As the parameters of `video_writer`."""

    crf: float
    preset: str
    max_mbps: float | None
    keyframe_seconds: float | None
    keep_tags: bool


class Encoder:
    """Writes H.264 and the source's sound into `container`. The first frame fixes size and colour format.

    A `stream` holds no frame back, and is upright, since RTSP has no rotation tag.
    """

    def __init__(
        self,
        container: OutputContainer,
        first: Frame,
        settings: Settings,
        stream: bool,
        read_back: ReadBack,
    ) -> None:
        self._container, self._upright, self._settings, self._read_back = container, stream, settings, read_back
        self._scaler = VideoReformatter()
        self._last_pts = -1
        self._start = first.time
        self._video = self._add_video(first, stream)
        channels = first.sound_channels or (len(first.sound[0].samples) if first.sound else 0)
        self._dubbing = Dubbing(container, channels) if channels else None
        self._file_sound: FileSound | None = None
        if first.origin:
            self._follow_file(first, Path(first.origin), stream)
        self._cap(_TIMES_THE_SOURCE * first.bit_rate or max(_BITS_PER_PIXEL * self._pixel_rate(), _LEAST_BIT_RATE))
        if first.comment:
            container.metadata["title" if stream else "comment"] = first.comment

    def write(self, frame: Frame) -> None:
        context, time = self._video.codec_context, frame.time - self._start
        picture = _picture(frame, self._upright, full_chroma=context.pix_fmt == "yuv444p")
        if (picture.width, picture.height, picture.format.name) != (context.width, context.height, context.pix_fmt):
            shape = context.width, context.height, context.pix_fmt
            picture = self._scaler.reformat(picture, *shape, dst_color_range=context.color_range, threads=1)
        picture.pts = self._last_pts = max(round(time / context.time_base), self._last_pts + 1)
        picture.time_base, picture.duration = context.time_base, round(frame.duration / context.time_base)
        if isinstance(frame, CheckedFrame):
            self._read_back.expect(picture.pts, frame)
        self._encode(picture)
        if self._dubbing:
            for sound in frame.sound:
                self._dubbing.add(audio_frame(sound), sound.time - self._start)
            self._dubbing.keep_up(time)
        if self._file_sound:
            self._file_sound.write_until(time)

    def finish(self, complete: bool) -> None:
        """Write what the encoders still hold and, if `complete`, the sound that outlasts the picture."""
        self._encode(None)
        if complete and self._file_sound:
            self._file_sound.write_until(math.inf)
        if self._dubbing:
            self._dubbing.finish()

    def close(self) -> None:
        if self._file_sound:
            self._file_sound.close()

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._video.encode(picture):
            self._read_back.take(packet, self._video.codec_context)
            self._container.mux(packet)

    def _pixel_rate(self) -> float:
        context = self._video.codec_context
        return float(context.width * context.height * context.framerate)

    def _cap(self, default_bit_rate: float) -> None:
        asked = self._settings.max_mbps
        bit_rate = round(default_bit_rate if asked is None else asked * 1e6)
        if bit_rate and self._settings.crf:
            # x264 counts in whole kilobits. A buffer of one second keeps even a short clip near the cap.
            self._video.codec_context.options |= dict.fromkeys(("maxrate", "bufsize"), str(max(bit_rate, 1000)))

    def _add_video(self, first: Frame, stream: bool) -> Any:
        quality = self._settings
        width, height = first.size if stream else (first.width, first.height)
        layout: str = first.layout
        if stream or (layout == "rgb24" and quality.crf):
            layout = "yuv420p"
        if (width % 2 or height % 2) and layout != "rgb24":
            layout = "yuv444p"
        rate = Fraction(1 / (first.duration or 1 / 30)).limit_denominator(1001)
        options = {"crf": f"{quality.crf:g}", "preset": quality.preset, "x264-params": _X264}
        keyframe_seconds = quality.keyframe_seconds or (_STREAM_KEYFRAME_SECONDS if stream else _KEYFRAME_SECONDS)
        options["g"] = str(max(round(keyframe_seconds * rate), 1))
        if stream:
            options["tune"] = "zerolatency"
        video: Any = self._container.add_stream("libx264rgb" if layout == "rgb24" else "libx264", rate, options)
        context = video.codec_context
        context.width, context.height, context.pix_fmt, context.thread_count = width, height, layout, 1
        context.time_base = Fraction(1, _FINEST_CLOCK_HZ)
        if layout != "rgb24":
            context.colorspace = _COLORSPACES[first.matrix]
            context.color_range = ColorRange.JPEG if first.full_range and len(first.planes) > 1 else ColorRange.MPEG
        if first.quarter_turns and not stream:
            video.set_display_rotation(90 * first.quarter_turns)
        return video

    def _follow_file(self, first: Frame, origin: Path, stream: bool) -> None:
        """Take over what a `Frame` does not carry: the file's clock, pixel shape, colour tags, mirroring and sound."""
        context = self._video.codec_context
        with VideoFile(origin) as video:
            source = video.stream.codec_context
            clock_hz = (video.stream.time_base or context.time_base).denominator
            context.time_base = Fraction(1, clock_hz * max(1, _FINEST_CLOCK_HZ // clock_hz))
            context.color_primaries, context.color_trc = source.color_primaries, source.color_trc
            if video.stream.sample_aspect_ratio:
                context.sample_aspect_ratio = video.stream.sample_aspect_ratio
            if self._settings.keep_tags:
                tags = video.container.metadata.items()
                self._container.metadata.update({key: text for key, text in tags if key.lower() not in _CONTAINER_TAGS})
            picture = next(picture for packet in video.container.demux(video.stream) for picture in decoded(packet))
            if not stream and (tag := picture.side_data.get("DISPLAYMATRIX")):
                self._video.set_display_matrix(np.frombuffer(cast(bytes, tag), np.int32).tolist())
        self._file_sound = FileSound(origin, self._container, copy=not stream)
        self._start = min(self._file_sound.start - first.origin_start, first.time)


def _picture(frame: Frame, upright: bool, full_chroma: bool) -> av.VideoFrame:
    planes, layout = frame.pixels(), frame.layout
    if full_chroma and layout in ("yuv420p", "yuv422p"):
        # FFmpeg's scaler would stretch the chroma of an odd size by half a sample.
        chroma: Any = (cv2.resize(plane, None, fx=2, fy=2 if layout == "yuv420p" else 1) for plane in planes[1:])
        planes, layout = (planes[0], *(plane[: frame.height, : frame.width] for plane in chroma)), "yuv444p"
    if upright and frame.quarter_turns:
        if layout == "yuv422p":
            planes, layout = (planes[0], planes[1][::2], planes[2][::2]), "yuv420p"
        planes = tuple(np.rot90(plane, frame.quarter_turns) for plane in planes)
    picture = av.VideoFrame(planes[0].shape[1], planes[0].shape[0], layout)
    for plane, pixels in zip(picture.planes, planes, strict=True):
        rows = np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, -1)
        rows[:, : pixels[0].size] = pixels.reshape(len(pixels), -1)
    picture.colorspace = _COLORSPACES[frame.matrix]
    picture.color_range = ColorRange.JPEG if frame.full_range else ColorRange.MPEG
    return picture
