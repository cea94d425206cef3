"""Connecting to a live camera, over the network or as a device."""

import errno
from dataclasses import dataclass
from typing import Any, Literal, Protocol, cast

import av
from av.container import InputContainer

from rppg_engine.engine import RunError
from rppg_engine.nodes.video.decoding import Decoding, open_input
from rppg_engine.nodes.video.network import Server, explain

# How cameras turn down a transport, besides with RTSP's own 461, which FFmpeg reports as EPROTONOSUPPORT.
_TURNED_DOWN = (av.HTTPBadRequestError, av.HTTPOtherClientError, av.HTTPServerError, av.InvalidDataError)
# RTMP and HTTP name their streams only in the packets. Each microsecond of probing is a backlog to catch up on.
_SHORT_PROBE = {"analyzeduration": "500000", "fpsprobesize": "0"}


class Camera(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def timeout(self) -> float:
        """Seconds of silence that count as a stall."""

    @property
    def patience(self) -> float:
        """Seconds that it may take to answer."""

    @property
    def audio(self) -> bool: ...

    def connect(self, decoding: Decoding, wary: bool) -> InputContainer:
        """If `wary`, reading gives up by itself when no video comes."""

    def keep(self, packet: "av.Packet[Any]") -> "av.Packet[Any]":
        """The packet in a form that may outlive its container."""

    def explain(self, error: av.FFmpegError) -> str: ...


class NetworkCamera:
    def __init__(self, server: Server, transport: Literal["auto", "tcp", "udp"], timeout: float, audio: bool) -> None:
        self.name, self.patience, self.timeout, self.audio = server.name, server.patience, timeout, audio
        self._server, self._transport = server, transport
        # An RTSP stream's description mostly names the codec, so probing would only pile up stale packets.
        self._probe = {"probesize": "32"} if server.family == "rtsp" else _SHORT_PROBE

    def connect(self, decoding: Decoding, wary: bool) -> InputContainer:
        container = self._open(decoding, wary)
        if self._probe and not any(stream.codec_context for stream in container.streams.video):
            container.close()
            self._probe = {}
            container = self._open(decoding, wary)
        if container.format.name == "hls" and container.duration:
            container.close()
            raise RunError(f"{self.name} has ended")
        return container

    def keep(self, packet: "av.Packet[Any]") -> "av.Packet[Any]":
        return packet

    def explain(self, error: av.FFmpegError) -> str:
        return self._server.explain(error)

    def _open(self, decoding: Decoding, wary: bool) -> InputContainer:
        if self._server.family != "rtsp":
            return self._server.open(decoding, self._probe, max(self.patience, self.timeout))
        # PyAV's timeout for reading takes the interpreter's lock six times for each RTP packet.
        timeout = self.timeout if wary else None
        options = self._probe | {"allowed_media_types": "video+audio" if self.audio else "video"}
        over_udp = options | {"rtsp_transport": "udp+udp_multicast"}
        if self._transport == "udp":
            return self._server.open(decoding, over_udp, timeout)
        try:
            return self._server.open(decoding, options | {"rtsp_transport": "tcp"}, timeout)
        except av.FFmpegError as error:
            if self._transport == "tcp" or not (
                isinstance(error, _TURNED_DOWN) or error.errno == errno.EPROTONOSUPPORT
            ):
                raise
        return self._server.open(decoding, over_udp, timeout)


@dataclass(frozen=True)
class DeviceCamera:
    """A Video4Linux device. What is left as None stays as the driver has it."""

    name: str
    timeout: float
    patience: float
    size: str | None = None
    fps: float | None = None
    pixel_format: str | None = None
    audio: bool = False

    def connect(self, decoding: Decoding, wary: bool) -> InputContainer:
        settings = {"video_size": self.size, "framerate": self.fps, "input_format": self.pixel_format}
        options = {option: str(value) for option, value in settings.items() if value} | {"probesize": "32"}
        return open_input(self.name, self.name, decoding, options, "v4l2")

    def keep(self, packet: "av.Packet[Any]") -> "av.Packet[Any]":
        """A device's packet is the driver's own memory, which is unmapped when the container closes."""
        copy: av.Packet[Any] = av.Packet(packet.size)
        if packet.size:
            copy.update(cast(bytes, packet))
        copy.stream, copy.pts, copy.dts = packet.stream, packet.pts, packet.dts
        copy.is_keyframe, copy.is_corrupt = packet.is_keyframe, packet.is_corrupt
        return copy

    def explain(self, error: av.FFmpegError) -> str:
        match error.errno:
            case errno.EACCES:
                return "permission denied; this user has to be in the group `video`"
            case errno.EBUSY:
                return "another program is using it"
            case errno.EINVAL:
                return "it does not offer that size, rate or format; `v4l2-ctl --list-formats-ext` lists its modes"
        return explain(error)
