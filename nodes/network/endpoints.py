"""What both ends of a published stream share: addresses, topics and CURVE keys."""

import re
from pathlib import Path
from typing import Annotated

import zmq
import zmq.auth
from pydantic import Field

from rppg_engine.engine import RunError
from rppg_engine.engine.graph import limits
from rppg_engine.nodes.network.addresses import is_loopback

DEFAULT_ADDRESS = "tcp://127.0.0.1:5556"
QUEUED_MESSAGES = 100
Megabytes = Annotated[float, Field(gt=0, le=limits.MESSAGE_BYTES / 1e6)]

_ADDRESS = re.compile(r"tcp://(?P<host>[\w.*-]+|\[[0-9a-fA-F:]+\]):\d{1,5}|ipc://[^@].*")


def check_address(address: str, has_keys: bool, keys: str) -> None:
    parts = _ADDRESS.fullmatch(address)
    if not parts:
        raise ValueError(f"{address!r} is no address such as {DEFAULT_ADDRESS} or ipc:///path")
    if parts["host"] and not is_loopback(parts["host"]) and not has_keys:
        raise ValueError(f"{address} is beyond loopback, so it needs CURVE: set {keys} (see `rppg-engine keygen`)")


def topic_of(source: str) -> bytes:
    """A subscription matches by prefix, so the zero keeps `door` from matching `door2`."""
    return source.encode(errors="replace") + b"\0"


def public_key(path: Path) -> bytes:
    return _certificate(path)[0]


def use_secret_key(socket: "zmq.Socket[bytes]", path: Path) -> None:
    public, secret = _certificate(path)
    if secret is None:
        raise RunError(f"{path} holds no secret key; that is in the .key_secret file")
    socket.curve_publickey, socket.curve_secretkey = public, secret


def _certificate(path: Path) -> tuple[bytes, bytes | None]:
    try:
        keys = zmq.auth.load_certificate(path)
    except (OSError, ValueError, IndexError):
        keys = b"", None
    if len(keys[0]) != 40 or len(keys[1] or keys[0]) != 40:
        raise RunError(f"{path} is not a readable key file, as `rppg-engine keygen` writes them")
    return keys
