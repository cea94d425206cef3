"""Frames for training and evaluation, which need no graph."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.source import Video


def frames_of(path: Path) -> Iterator[Frame]:
    """Each frame of a video file or a folder of frames."""
    video = Video(input=str(path))
    video.open()
    with closing(video):
        yield from (capture.value for capture in video.read(0) if isinstance(capture.value, Frame))
