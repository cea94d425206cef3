"""Real MediaMTX and mosquitto servers that listen on loopback only, and can be killed and started again."""

import base64
import hashlib
import json
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from rppg_engine.engine import RunError

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


class Child:
    """A program whose output goes to `log`. With a `port`, starting it waits until it listens there."""

    def __init__(self, command: Sequence[str | Path], log: Path, port: int = 0) -> None:
        self.command, self.log, self.port = command, log, port
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        if not shutil.which(self.command[0]):
            raise RunError(f"{self.command[0]} is not on PATH")
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        deadline = time.monotonic() + 20
        while self.port and not self._listens():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RunError(f"{self.command[0]} did not start: {self.log.read_text(errors='replace')[-500:]}")
            time.sleep(0.02)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def freeze(self) -> None:
        """Its connections stay open, and nothing comes out of them."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        assert self._process
        self._process.send_signal(signal.SIGCONT)

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0


class MediaServer(Child):
    """An RTSP server on which anyone may publish. With `readers`, only those names and passwords may read."""

    def __init__(self, folder: Path, readers: dict[str, str] | None = None, udp: bool = False) -> None:
        port = free_port()
        anyone = ["publish"] if readers else ["publish", "read"]
        users: list[object] = [{"user": "any", "permissions": [{"action": action} for action in anyone]}]
        users += [
            {"user": user, "pass": _hashed(password), "permissions": [{"action": "read"}]}
            for user, password in (readers or {}).items()
        ]
        # RTP takes an even port, and RTCP the next.
        rtp_port = free_port() & ~1
        settings = {
            "logLevel": "warn",
            "rtspAddress": f"{HOST}:{port}",
            "rtspTransports": ["tcp", "udp"] if udp else ["tcp"],
            "rtpAddress": f"{HOST}:{rtp_port}",
            "rtcpAddress": f"{HOST}:{rtp_port + 1}",
            **dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False),
            "authInternalUsers": users,
            "paths": {"all_others": {}},
        }
        config = folder / "mediamtx.yml"
        config.write_text(json.dumps(settings))
        super().__init__(["mediamtx", config], folder / "mediamtx.log", port)

    def url(self, path: str = "camera") -> str:
        return f"rtsp://{HOST}:{self.port}/{path}"


def _hashed(password: str) -> str:
    """MediaMTX takes few special characters in a plain password."""
    return "sha256:" + base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()


class Broker(Child):
    """An MQTT broker, which forgets its retained messages when it is killed. `settings` are lines of its config."""

    def __init__(self, folder: Path, settings: Sequence[str] = ("allow_anonymous true",)) -> None:
        port = free_port()
        config = folder / "mosquitto.conf"
        config.write_text("\n".join([f"listener {port} {HOST}", *settings, ""]))
        super().__init__(["mosquitto", "-c", config], folder / "mosquitto.log", port)
