"""The one policy by which every command and node writes a file.

1. An output has one writer at a time. A second is refused at once.
2. New content is written to a draft, which takes the output's name in one step once it is on the disk.
3. What the name held before stays beside it as NAME.earlier.TIME.EXT, unless the new content is the same.
4. The new file has the permissions of the old one. With no old one, only its owner can read it.
"""

import errno
import filecmp
import itertools
import logging
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Self, TypeVar

from rppg_engine.engine.errors import OutputClosedError, RunError
from rppg_engine.engine.files.locks import Lock

logger = logging.getLogger(__name__)

EARLIER = "earlier."
TIME_PATTERN = f"{'[0-9]' * 8}T{'[0-9]' * 6}.{'[0-9]' * 6}Z"
"""Matches, as a glob, the time in the name of a file that was set aside."""
_COPY = re.compile(rf"\b(earlier)\.{TIME_PATTERN}|\.(partial)(?:-\d+)?\.\w+$")

Name = TypeVar("Name", str, Path)


class Output:
    """Sole use of the file `path`. Make it before the long work, so that a name that cannot be written fails early.

        with Output(path) as output:
            output.draft.write_bytes(content)

    Leaving the block publishes the draft, or after an error drops it; an `OSError` becomes a `RunError`. A node calls
    `publish` in its `finish` and `close` in its `close`. A link is followed, and a pipe or device is written directly.

    - `private=False` gives a new file the usual permissions: for what says nothing about a person.
    - `keep_unfinished` shows the draft as NAME.partial.EXT and leaves it there if it is never published.
    - `keep_earlier=False` is for the program's own working files, such as checkpoints.
    """

    def __init__(
        self, path: Path, *, private: bool = True, keep_unfinished: bool = False, keep_earlier: bool = True
    ) -> None:
        self.path = path
        self._new_mode = 0o600 if private else 0o666
        self._keep_unfinished, self._keep_earlier = keep_unfinished, keep_earlier
        self._draft: Path | None = None
        with writing(path):
            with suppress(FileNotFoundError):
                path.stat()  # `exists` would hide a loop of links.
            if path.is_dir():
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
            if path.exists() and not os.access(path, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            self.is_stream = path.exists() and not path.is_file()
            self.file = Path(os.path.realpath(path)) if path.is_symlink() and not self.is_stream else path
            """`path`, or what it links to."""
            self._lock = None if self.is_stream else Lock(self.file.with_name(f".{self.file.name}.lock"), path)

    @property
    def draft(self) -> Path:
        """The file to write the new content to. It has the output's extension, and is empty at first."""
        if self.is_stream:
            return self.file
        if self._draft is None:
            with writing(self.path):
                self._draft = self._draft_name()
                os.close(self._create(self._draft, like=self.file))
        return self._draft

    def publish(self, *, keep_earlier: bool = True) -> None:
        """Give the draft, if there is one, the output's name."""
        if self._draft is not None:
            with writing(self.path):
                _sync(self._draft)
                if keep_earlier and self._keep_earlier and self._would_lose():
                    _keep(self.file, earlier := self._dated(EARLIER))
                    logger.warning("what %s held before is kept in %s", self.path, earlier)
                self._draft.replace(self.file)
            self._draft = None

    def open_log(self) -> int:
        """A descriptor that appends under the output's own name: for a live stream, which is never finished."""
        with writing(self.path):
            return os.open(self.file, os.O_RDWR | os.O_CREAT | os.O_APPEND, self._new_mode)

    def set_aside(self, mark: str = EARLIER) -> None:
        """Rename what the output holds to NAME.earlier.TIME.EXT, or with no `mark` NAME.TIME.EXT, and start afresh."""
        with writing(self.path):
            if _has_content(self.file):
                aside = self.file.rename(self._dated(mark))
                os.close(self._create(self.file, like=aside))
                if mark:
                    logger.warning("what %s held before is kept in %s", self.path, aside)

    def close(self) -> None:
        draft, self._draft = self._draft, None
        if draft and self._keep_unfinished and _has_content(draft):
            logger.warning("%s is unfinished; what there is of it is in %s", self.path, draft)
        elif draft:
            with suppress(OSError):
                draft.unlink()
        if self._lock:
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if error is None:
                self.publish()
            elif isinstance(error, OSError):
                with writing(self.path):
                    raise error
        finally:
            self.close()

    def _would_lose(self) -> bool:
        filecmp.clear_cache()  # It goes by size and time, which two drafts can share.
        return _has_content(self.file) and not filecmp.cmp(self.file, self.draft, shallow=False)

    def _draft_name(self) -> Path:
        stem, suffix = self.file.stem, self.path.suffix
        if not self._keep_unfinished:
            hidden = self.file.with_name(f".{stem}.partial{suffix}")
            hidden.unlink(missing_ok=True)  # Left by a run that was killed.
            return hidden
        names = (partial_name(self.file.with_suffix(suffix), attempt) for attempt in itertools.count(1))
        return next(name for name in names if not os.path.lexists(name))

    def _create(self, path: Path, like: Path) -> int:
        old = like.stat() if like.exists() else None
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else self._new_mode)
        if old:
            with suppress(PermissionError):  # Not everyone may give a file away, and FAT has no owners.
                os.fchown(descriptor, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
            with suppress(PermissionError):
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
        return descriptor

    def _dated(self, mark: str) -> Path:
        return self.file.with_suffix(f".{mark}{_now()}{self.file.suffix}")


class OutputFolder:
    """Sole use of the folder `path`, which is made if need be. Files in it that are not written stay as they are."""

    def __init__(self, path: Path, *, private: bool = True) -> None:
        self.path, self._private = path, private
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
            self._lock = Lock(path / ".rppg-engine.lock", path)

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Files that belong together, by name. None takes its name before all are on the disk.

        If any differs from what was there, the old set stays whole in the subfolder earlier.TIME.
        """
        with writing(self.path), ExitStack() as stack:
            outputs = [
                stack.enter_context(Output(self.path / name, private=self._private, keep_earlier=False))
                for name in contents
            ]
            for output, content in zip(outputs, contents.values(), strict=True):
                output.draft.write_bytes(content)
                _sync(output.draft)
            if any(output._would_lose() for output in outputs):
                (earlier := self.path / f"{EARLIER}{_now()}").mkdir()
                for output in (each for each in outputs if each.file.exists()):
                    _keep(output.file, earlier / output.path.name)
                logger.warning("what %s held before is kept in %s", self.path, earlier)
            for output in outputs:
                output.publish()

    def close(self) -> None:
        self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()


def write_file(path: Path, content: bytes | str, *, private: bool = True, keep_earlier: bool = True) -> None:
    """All of a file at once, by the policy. Text is written as UTF-8."""
    with Output(path, private=private, keep_earlier=keep_earlier) as output:
        output.draft.write_bytes(content.encode() if isinstance(content, str) else content)


def partial_name(path: Path, attempt: int = 1) -> Path:
    """Where an output that keeps its unfinished drafts has them."""
    return path.with_suffix(f".partial{f'-{attempt}' if attempt > 1 else ''}{path.suffix}")


def without_copies(matches: Sequence[Name], pattern: Name) -> list[Name]:
    """`matches` less the kept and unfinished copies of outputs, unless their `pattern` asks for those by name."""
    wanted = []
    for each in matches:
        if (copy := _COPY.search(str(each))) and (copy[1] or copy[2]) not in str(pattern):
            logger.warning("%s is left out, as an earlier or unfinished output; name it to use it", each)
        else:
            wanted.append(each)
    return wanted


@contextmanager
def writing(name: object) -> Iterator[None]:
    """Turn a failure to write into one line that names the output and the cause."""
    try:
        yield
    except BrokenPipeError:
        raise OutputClosedError from None
    except OSError as error:
        raise RunError(f"cannot write {name}: {error.strerror}") from None


def _keep(file: Path, earlier: Path) -> None:
    """A second name takes no room on a full disk, and leaves the first in place until it is replaced."""
    try:
        earlier.hardlink_to(file)
    except OSError:  # FAT and some network drives have no hard links.
        file.rename(earlier)


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _sync(path: Path) -> None:
    """Without this, a power cut can leave the new name on an empty file."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _now() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
