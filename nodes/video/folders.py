"""Reading a folder of pictures as a video."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rppg_engine.engine import Capture, RunError, UsageError
from rppg_engine.nodes.video.files import ASK_FOR_FPS, VideoFile, in_time
from rppg_engine.nodes.video.frame import Frame

_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
# Unix time in seconds with a fraction, or in whole milli-, micro- or nanoseconds.
_UNIX_TIME = re.compile(r"(?<!\d)(1\d{9})(?:\.(\d{1,9})|((?:\d{3}){1,3}))(?!\d)")


def natural_key(name: str) -> list[str | int]:
    """Sorts `frame2` before `frame10`."""
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(re.split(r"(\d+)", name))]


def nanoseconds_in(name: str) -> int | None:
    """The Unix time in a name such as `Image1392643993642815000`."""
    match = _UNIX_TIME.search(name)
    return int(match[1] + (match[2] or match[3]).ljust(9, "0")) if match else None


class FrameFolder:
    """The pictures in a folder, timed by the Unix times in their names, or else by `fps` in natural order."""

    def __init__(self, folder: Path, fps: float | None = None) -> None:
        try:
            # Hidden files include the "._" twin that macOS leaves beside each picture.
            paths = [path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES and path.name[0] != "."]
        except OSError as error:
            raise RunError(f"cannot read {folder}: {error.strerror}") from None
        if not paths:
            hint = f"for the videos in it, give a quoted pattern, as in -i '{folder}/**/*.mp4'"
            raise RunError(f"{folder} holds no pictures ({', '.join(sorted(_SUFFIXES))}); {hint}")
        paths.sort(key=lambda path: (natural_key(path.name), path.name))
        stamped = sorted((stamp, path) for path in paths if (stamp := nanoseconds_in(path.stem)) is not None)
        if fps:
            self._timed = [(path, index / fps) for index, path in enumerate(paths)]
            self._step = 1 / fps
        elif len(stamped) == len(paths) and stamped[-1][0] > stamped[0][0]:
            self._timed = [(path, (stamp - stamped[0][0]) / 1e9) for stamp, path in stamped]
            self._step = min(self._timed[-1][1] / (len(paths) - 1), 1.0)
        else:
            # A guess at the frame rate would scale every heart rate by its error.
            untimed = next((path for path in paths if nanoseconds_in(path.stem) is None), paths[0])
            raise UsageError(f"{folder} has no timestamps in names such as {untimed.name}: {ASK_FOR_FPS}")

    def duration(self) -> float:
        return self._timed[-1][1] + self._step

    def frames(self, counters: Counter[str]) -> Iterator[Capture]:
        return in_time(((_read_picture(path), stamp) for path, stamp in self._timed), self._step, counters)

    def close(self) -> None:
        """Each picture is closed as soon as it is read."""


def _read_picture(path: Path) -> Frame:
    with VideoFile(path) as picture:
        return picture.first_frame()
