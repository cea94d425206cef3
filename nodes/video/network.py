"""Opening a URL with FFmpeg so that it can reach no local file, and saying why a server gave no video."""

import errno
import re
import socket
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from rppg_engine.engine import UsageError
from rppg_engine.nodes.video.decoding import Decoding, open_input
from rppg_engine.nodes.video.urls import public_name, scheme_of, spellings

SILENT = "it sent no video in time"
REFUSALS = (av.HTTPUnauthorizedError, av.HTTPForbiddenError)

# All that a playlist, a redirect or a session description may lead to. `file`, `fd` and `pipe` are in none.
_PROTOCOLS = {
    "rtsp": "rtp,srtp,udp,tcp,tls",
    "rtmp": "rtmp,rtmps,tcp,tls",
    "http": "http,https,httpproxy,tcp,tls,crypto,data",
}
_DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "rtmp": 1935, "rtmps": 443, "http": 80, "https": 443}
_DIGEST = re.compile(r"^www-authenticate:\s*digest\b(.*)$", re.IGNORECASE | re.MULTILINE)
_ALGORITHM = re.compile(r'\balgorithm="?([\w-]{1,20})', re.IGNORECASE)


@dataclass
class Server:
    """One URL. `patience` is the seconds that it may take to answer."""

    url: str = field(repr=False)
    patience: float = 15.0
    verify: bool = True

    def __post_init__(self) -> None:
        self.name, self.scheme = public_name(self.url), scheme_of(self.url)
        if self.scheme not in _DEFAULT_PORTS:
            raise UsageError(f"cannot read {self.name}: an address starts with {'://, '.join(_DEFAULT_PORTS)}://")
        self.family = self.scheme.removesuffix("s")
        """`rtsp`, `rtmp` or `http`."""
        self._spellings = spellings(self.url)
        try:
            parts = urlsplit(self._spellings[0])
            self._address = parts.hostname or "", parts.port or _DEFAULT_PORTS[self.scheme]
        except ValueError:
            raise UsageError(f"cannot read {self.name}: its host or port is malformed") from None
        if not parts.hostname:
            raise UsageError(f"cannot read {self.name}: it names no host")

    def open(
        self, decoding: Decoding, options: dict[str, str], read_timeout: float | None = None, demuxer: str | None = None
    ) -> InputContainer:
        """Raises FFmpeg's errors, whose text holds the password: show only what `explain` says of them."""
        options, began = dict(options), time.monotonic()
        # To RTMP, `timeout` means "listen for a connection".
        options["timeout" if self.family == "rtsp" else "rw_timeout"] = str(round(self.patience * 1e6))
        options["protocol_whitelist"] = _PROTOCOLS[self.family]
        # Cameras sign their own certificates, so RTSP's are taken as they come.
        options["tls_verify"] = str(int(self.verify and self.family != "rtsp"))
        # The TLS library in PyAV's wheel looks for the system's authorities where its build machine had them.
        if self.family != "rtsp" and (authorities := ssl.get_default_verify_paths().cafile):
            options["ca_file"] = authorities
        for url in self._spellings:
            try:
                container = open_input(url, self.name, decoding, options, demuxer, (self.patience, read_timeout))
            except av.HTTPUnauthorizedError:
                if url is self._spellings[-1]:
                    raise
            except av.FFmpegError:
                # FFmpeg reports a missing answer as a malformed one.
                if time.monotonic() - began >= self.patience:
                    raise av.error.TimeoutError(errno.ETIMEDOUT, SILENT) from None
                raise
            else:
                # A camera counts each wrong spelling towards locking the account.
                self._spellings = [url]
                break
        return container

    def explain(self, error: av.FFmpegError) -> str:
        """Why it gave no stream."""
        if isinstance(error, av.HTTPUnauthorizedError):
            if (digest := self._digest_asked_for()) not in ("MD5", "MD5-SESS", None):
                return f"it asks for {digest} digest authentication, which FFmpeg lacks; set the camera to MD5 alone"
            if "@" not in self.url and "***" not in self.name:
                return f"it asks for a user name and password; write {self.scheme}://USER:PASSWORD@HOST/..."
        # FFmpeg reports each of these as an input/output error.
        if error.errno == errno.EIO and (cause := self._unreachable()):
            return cause
        if error.errno == errno.EPROTONOSUPPORT:
            return "it does not offer that transport; leave camera.transport at auto"
        if isinstance(error, av.InvalidDataError | EOFError) and self.family != "http":
            return f"it hung up, or offers no video by {self.family.upper()}"
        return explain(error)

    def _connect(self, verify: bool) -> socket.socket:
        connection = socket.create_connection(self._address, self.patience)
        if self.scheme == self.family:
            return connection
        context = ssl.create_default_context()
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context.wrap_socket(connection, server_hostname=self._address[0])

    def _unreachable(self) -> str | None:
        try:
            socket.getaddrinfo(*self._address)
            # Cameras take few connections, so one more is made only where it can show something.
            if self.scheme != self.family:
                self._connect(self.verify and self.family != "rtsp").close()
        except socket.gaierror:
            return "its host name is unknown"
        except ssl.SSLCertVerificationError as error:
            remedy = "name its authority in SSL_CERT_FILE, or set camera.verify_tls=false"
            return f"its certificate is not trusted ({error.verify_message.rstrip('.')}); {remedy}"
        except OSError as error:
            return "it does not speak TLS" if isinstance(error, ssl.SSLError) else None
        return None

    def _digest_asked_for(self) -> str | None:
        """The algorithm of the server's last challenge, which is the one that FFmpeg answers. No password is sent."""
        parts = urlsplit(self._spellings[0])
        parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
        if self.family == "rtsp":
            request = f"DESCRIBE {parts.geturl()} RTSP/1.0\r\nCSeq: 1\r\nAccept: application/sdp\r\n\r\n"
        else:
            request = f"GET {parts.path or '/'} HTTP/1.0\r\nHost: {parts.netloc}\r\n\r\n"
        reply = b""
        with suppress(OSError), self._connect(verify=False) as connection:
            connection.sendall(request.encode(errors="replace"))
            while b"\r\n\r\n" not in reply and len(reply) < 16384 and (more := connection.recv(4096)):
                reply += more
        challenges = _DIGEST.findall(reply.decode("latin-1"))
        return named[1].upper() if challenges and (named := _ALGORITHM.search(challenges[-1])) else None


def explain(error: av.FFmpegError) -> str:
    """FFmpeg's error in plain words. Its own message holds the URL, password included."""
    match error:
        case av.HTTPUnauthorizedError() | av.HTTPForbiddenError():
            return "the user name or password was refused"
        case av.HTTPNotFoundError() | av.HTTPBadRequestError():
            return "the server has no stream at that path"
        case av.ExitError() | TimeoutError() | EOFError():
            return SILENT
        case av.InvalidDataError():
            return "what it sent is not a video, or is a playlist whose parts cannot be fetched"
        case av.HTTPServerError():
            return "the server reports a fault of its own, or has too many viewers"
        case OSError(errno=errno.EIO):
            return "the server broke off the connection"
    return str(error.strerror).lower()
