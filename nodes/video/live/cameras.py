"""Connecting to a live camera, by RTSP or as a device, without ever showing its password."""

import re
from dataclasses import dataclass, field
from typing import Literal, Protocol
from urllib.parse import quote, unquote_to_bytes

import av
from av.container import InputContainer

from rppg_engine.engine import UsageError
from rppg_engine.engine.errors import mask_secret_parameters
from rppg_engine.nodes.video.decoding import Decoding

SILENT = "it sent no video in time"

# The last "@" ends the credentials, because passwords hold "@", "#" and "/" unescaped.
_URL = re.compile(r"(?P<scheme>\w+)://(?:(?P<credentials>.*)@)?(?P<rest>.*)", re.DOTALL)


class Camera(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def timeout(self) -> float: ...

    def connect(self, decoding: Decoding, wary: bool) -> InputContainer:
        """Reading gives up after `timeout` seconds of silence, or if `wary`, of anything but video."""


def is_url(address: str) -> bool:
    return bool(_URL.fullmatch(address))


def public_name(url: str) -> str:
    """A URL without its credentials."""
    parts = _URL.fullmatch(url)
    return f"{parts['scheme']}://" + mask_secret_parameters(parts["rest"]) if parts else url


def spellings(url: str) -> list[str]:
    """The URL with its credentials escaped for FFmpeg: once, or twice where `%41` may or may not stand for `A`."""
    parts = _URL.fullmatch(url)
    assert parts is not None
    scheme, credentials, rest = parts["scheme"].lower(), parts["credentials"], parts["rest"]
    if credentials is None:
        return [f"{scheme}://{rest}"]
    escaped = dict.fromkeys([quote(unquote_to_bytes(credentials), safe=":"), quote(credentials, safe=":")])
    return [f"{scheme}://{spelling}@{rest}" for spelling in escaped]


def explain(error: av.FFmpegError) -> str:
    """Why a camera gave no stream. PyAV's own message holds the URL, password included."""
    match error:
        case av.HTTPUnauthorizedError() | av.HTTPForbiddenError():
            return "the user name or password was refused"
        case av.HTTPNotFoundError() | av.HTTPBadRequestError():
            return "the server has no stream at that path"
        case av.ExitError() | TimeoutError() | av.InvalidDataError() | EOFError():
            return SILENT
    return str(error.strerror).lower()


@dataclass(frozen=True)
class NetworkCamera:
    url: str = field(repr=False)
    transport: Literal["tcp", "udp"] = "tcp"
    timeout: float = 3.0
    audio: bool = False

    def __post_init__(self) -> None:
        if not self.url.lower().startswith(("rtsp://", "rtsps://")):
            raise UsageError(f"cannot read {self.name}: a stream's address starts with rtsp:// or rtsps://")

    @property
    def name(self) -> str:
        return public_name(self.url)

    def connect(self, decoding: Decoding, wary: bool) -> InputContainer:
        *earlier, last = spellings(self.url)
        for url in earlier:
            try:
                return self._open(url, decoding, wary)
            except av.HTTPUnauthorizedError:
                continue
        return self._open(last, decoding, wary)

    def _open(self, url: str, decoding: Decoding, wary: bool) -> InputContainer:
        # The stream's description names the codec, so probing would only pile up seconds of stale packets.
        options = {"rtsp_transport": self.transport, "probesize": "32"}
        options["allowed_media_types"] = "video+audio" if self.audio else "video"
        # PyAV's own timeout takes the interpreter's lock six times for each network packet, and FFmpeg's never does.
        options["timeout"] = str(round(self.timeout * 1e6))
        timeouts = (self.timeout, self.timeout if wary else None)
        accelerator = decoding.accelerator()
        return av.open(url, options=options, timeout=timeouts, metadata_errors="replace", hwaccel=accelerator)


@dataclass(frozen=True)
class DeviceCamera:
    """A Video4Linux device. What is left as None stays as the driver has it."""

    name: str
    timeout: float
    size: str | None = None
    fps: float | None = None
    pixel_format: str | None = None

    def connect(self, decoding: Decoding, wary: bool) -> InputContainer:
        settings = {"video_size": self.size, "framerate": self.fps, "input_format": self.pixel_format}
        options = {option: str(value) for option, value in settings.items() if value} | {"probesize": "32"}
        return av.open(self.name, format="v4l2", options=options, hwaccel=decoding.accelerator())
