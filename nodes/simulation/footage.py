"""The faces in real video, frame by frame."""

import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from rppg_engine.engine import Tick
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.face.tracker import FaceTracker
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.source import Video


def tracked_frames(video: Path, max_fps: float = math.inf) -> Iterator[tuple[Frame, dict[int, Face]]]:
    """Each frame, or as many as `max_fps` allows, with the faces in it by track number."""
    tracker = FaceTracker()
    tracker.open()
    source, due = Video(input=str(video.absolute())), 0.0
    source.open()
    with closing(source):
        for frame, time, *_ in source.read(math.inf):
            if isinstance(frame, Frame) and time >= due:
                due = time + 1 / max_fps
                faces = tracker.process(frame, Tick(time=time))
                yield frame, {number: face for number, face in faces.items() if isinstance(face, Face)}
