"""Reading a folder of pictures as a video."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from rppg_engine.engine import Capture, RunError, UsageError
from rppg_engine.nodes.video.decoding import Decoding
from rppg_engine.nodes.video.depth import Depth
from rppg_engine.nodes.video.files import VideoFile
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.frame_times import PICTURE_SUFFIXES, find_times, read_times
from rppg_engine.nodes.video.recorded import ASK_FOR_FPS, Span, in_time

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
    """The pictures in a folder, timed by `fps`, by a file of timestamps, or by the Unix times in their names."""

    def __init__(self, folder: Path, decoding: Decoding, fps: float | None, timestamps: Path | None) -> None:
        self.name = str(folder)
        self._decoding, self._depth = Decoding(rotate=decoding.rotate), Depth()
        try:
            # Hidden files include the "._" twin that macOS leaves beside each picture.
            entries = [path for path in folder.iterdir() if path.name[0] != "."]
        except OSError as error:
            raise RunError(f"cannot read {folder}: {error.strerror}") from None
        paths = [path for path in entries if path.suffix.lower() in PICTURE_SUFFIXES]
        if not paths:
            hint = f"for the videos in it, give a quoted pattern, such as '{folder}/**/*.mp4'"
            raise RunError(f"{folder} holds no pictures ({', '.join(PICTURE_SUFFIXES)}); {hint}")
        paths.sort(key=lambda path: (natural_key(path.name), path.name))
        stamped = sorted((stamp, path) for path in paths if (stamp := nanoseconds_in(path.stem)) is not None)
        if fps:
            self._timed = [(path, index / fps) for index, path in enumerate(paths)]
        elif timestamps := timestamps or find_times(entries):
            self._timed = read_times(timestamps, paths)
        elif len(stamped) == len(paths) and stamped[-1][0] > stamped[0][0]:
            self._timed = [(path, (stamp - stamped[0][0]) / 1e9) for stamp, path in stamped]
        else:
            # A guess at the frame rate would scale every heart rate by its error.
            untimed = next((path for path in paths if nanoseconds_in(path.stem) is None), paths[0])
            raise UsageError(
                f"{folder} has no timestamps.csv, and no times in names like {untimed.name}: {ASK_FOR_FPS}"
            )
        steps = [later - earlier for (_, earlier), (_, later) in pairwise(self._timed) if later > earlier]
        self._step = 1 / fps if fps else min(statistics.median(steps), 1.0)

    def duration(self) -> float:
        return self._timed[-1][1] + self._step

    def frames(self, counters: Counter[str], span: Span, sound: bool = False) -> Iterator[Capture]:
        first = max(index for index, (_, time) in enumerate(self._timed) if time <= span.start)
        timed = self._timed[first if span.start else 0 :]
        stamped = ((self._read_picture(path), stamp) for path, stamp in timed)
        return in_time(self.name, stamped, self._step, counters, span, timed[0][1])

    def close(self) -> None:
        """Each picture is closed as soon as it is read."""

    def _read_picture(self, path: Path) -> Frame:
        with VideoFile(path, self._decoding) as picture:
            return picture.first_frame(self._depth)
