"""Opening a recording from a file, a pipe or the web. Whatever it holds, FFmpeg can open no other file for it."""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes.video.decoding import Decoding, open_input
from rppg_engine.nodes.video.network import REFUSALS, Server

STDIN = Path("/dev/stdin")
_PLAYLISTS = (b"#EXTM3U", b"ffconcat")
_INDEXED_SUFFIXES = (".avi", ".m4v", ".mov", ".mp4")
_HEAD_BYTES, _CHUNK_BYTES = 512, 1 << 16


def name_of(source: Path | Server) -> str:
    return source.name if isinstance(source, Server) else "stdin" if source == STDIN else str(source)


@contextmanager
def opened(source: Path | Server, decoding: Decoding) -> Iterator[InputContainer]:
    if isinstance(source, Server):
        with _open_web(source, decoding) as container:
            yield container
        return
    with _open_file(source) as file, _open_local(file, name_of(source), decoding) as container:
        yield container


def open_container(path: Path) -> InputContainer:
    """Open a regular file."""
    with _open_file(path) as file:
        return _open_seekable(file, str(path), Decoding())


def is_endless(server: Server) -> bool:
    """Whether a web address is a live stream, which is one that states neither a duration nor a size."""
    if urlsplit(server.name).path.lower().endswith(_INDEXED_SUFFIXES):
        return False
    try:
        with server.open(Decoding(), {"analyzeduration": "1"}) as container:
            kind = container.format.name
            # A playlist has a size of its own, and some Motion JPEG cameras make one up.
            return not container.duration and (kind in ("hls", "mpjpeg") or not container.size)
    except (av.FFmpegError, RunError):
        # Opening it as a recording will name the cause.
        return False


def _open_file(path: Path) -> IO[bytes]:
    try:
        return open(0 if path == STDIN else path, "rb", buffering=0, closefd=path != STDIN)
    except FileNotFoundError:
        raise RunError(f"{path} does not exist") from None
    except OSError as error:
        raise RunError(f"cannot read {name_of(path)}: {error.strerror}") from None


def _open_local(file: IO[bytes], name: str, decoding: Decoding) -> InputContainer:
    if file.isatty():
        raise UsageError(f"{name} is a terminal; pipe a video into it")
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        return _open_seekable(file, name, decoding)
    head = b""
    while len(head) < _HEAD_BYTES and (more := file.read(_HEAD_BYTES - len(head))):
        head += more
    if head[4:8] == b"ftyp" and b"moov" not in head:
        return _open_copy(chain([head], iter(partial(file.read, _CHUNK_BYTES), b"")), name, decoding)
    with _named_failure(name, head):
        return open_input(_Pipe(head, file), name, decoding, {"protocol_whitelist": "none"})


def _open_seekable(file: IO[bytes], name: str, decoding: Decoding) -> InputContainer:
    # FFmpeg duplicates the descriptor. Its `fd` protocol takes no name, so a playlist has nothing to refer to.
    with _named_failure(name, os.pread(file.fileno(), _HEAD_BYTES, 0)):
        return open_input("fd:", name, decoding, {"fd": str(file.fileno()), "protocol_whitelist": "fd"})


def _open_web(server: Server, decoding: Decoding) -> InputContainer:
    try:
        container = server.open(decoding, {"reconnect": "1", "reconnect_delay_max": "3"})
        if "mov" not in container.format.name or all(stream.format for stream in container.streams.video[:1]):
            return container
        # The index is at the end, and the server cannot go back to the frames.
        container.close()
        with server.open(Decoding(), {}, demuxer="data") as download:
            return _open_copy(map(bytes, download.demux()), server.name, decoding)
    except av.FFmpegError as error:
        kind = UsageError if isinstance(error, REFUSALS) else RunError
        failure = kind(f"{server.name}: {server.explain(error)}")
    # Raised out here, it holds no reference to FFmpeg's error and the password in that.
    raise failure


def _open_copy(chunks: Iterable[bytes], name: str, decoding: Decoding) -> InputContainer:
    """For an MP4 whose index comes last. The copy has no name on disk, and is gone when the container closes."""
    with tempfile.TemporaryFile() as copy:
        try:
            copy.writelines(chunks)
            copy.seek(0)
        except av.FFmpegError:
            raise RunError(f"{name} is cut short") from None
        except OSError as error:
            raise RunError(f"{name} has its index at the end, and cannot be held whole: {error.strerror}") from None
        return _open_seekable(copy, name, decoding)


@contextmanager
def _named_failure(name: str, head: bytes) -> Iterator[None]:
    if not head:
        raise RunError(f"{name} is empty")
    if head.startswith(_PLAYLISTS):
        remedy = "give its http(s) address, or join its parts with `ffmpeg -i PLAYLIST -c copy VIDEO.mkv`"
        raise RunError(f"{name} is a playlist, which may not open other files; {remedy}")
    try:
        yield
    except (av.FFmpegError, OSError):
        raise RunError(f"{name} is not a video, or its recording was cut off before the index was written") from None


class _Pipe:
    """A pipe whose first bytes have been read already."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = head, rest

    def read(self, size: int) -> bytes:
        part, self._head = self._head[:size], self._head[size:]
        return part or self._rest.read(size)
