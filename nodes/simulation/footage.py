"""The faces in real video, frame by frame."""

from collections.abc import Iterator
from pathlib import Path

from rppg_engine.engine import Tick
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.face.tracker import FaceTracker
from rppg_engine.nodes.video.files import read_frames
from rppg_engine.nodes.video.frame import Frame


def tracked_frames(video: Path) -> Iterator[tuple[Frame, dict[int, Face]]]:
    """Each frame, with the faces in it by track number."""
    tracker = FaceTracker()
    tracker.open()
    for frame in read_frames(video):
        faces = tracker.process(frame, Tick(time=frame.time))
        yield frame, {number: face for number, face in faces.items() if isinstance(face, Face)}
