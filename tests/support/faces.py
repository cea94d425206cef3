"""Running the face nodes directly on pictures."""

from collections import defaultdict
from typing import Any, NamedTuple

import cv2

from rppg_engine.engine import Skip, Tick
from rppg_engine.nodes.face.roi import FaceRoi
from rppg_engine.nodes.face.skin import SkinMask
from rppg_engine.nodes.face.tracker import FaceTracker
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.training.datasets.portraits import people
from support.clips import scene


class Seen(NamedTuple):
    time: float
    face: Any
    skin: Any
    sample: Any


def opened(node):
    node.open()
    node.reset()
    return node


def follow(pictures, fps=30, roi=None, tracker=None):
    """{track number: [Seen]} for RGB pictures or frames."""
    tracker = tracker or opened(FaceTracker())
    nodes = defaultdict(lambda: (opened(SkinMask()), opened(FaceRoi(**roi or {}))))
    tracks = defaultdict(list)
    for index, picture in enumerate(pictures):
        tick = Tick(time=index / fps)
        frame = picture if isinstance(picture, Frame) else Frame.from_rgb(picture)
        for number, face in tracker.process(frame, tick).items():
            skin = sample = face
            if not isinstance(face, Skip):
                skin = nodes[number][0].process(face, tick)
                sample = nodes[number][1].process(face, skin, tick)
            tracks[number].append(Seen(tick.time, face, skin, sample))
    return dict(tracks)


def rendered(pulse=None, **settings):
    return [rgb for _, rgb in Renderer(scene(pulse, **{"seconds": 2} | settings)).frames()]


def portraits(data, side=200):
    """The neutral portraits of the tuning people."""
    pictures = (
        cv2.imread(str(person.portraits[0]), cv2.IMREAD_COLOR_RGB) for person in people(data / "faces", "tuning")
    )
    return [cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA) for picture in pictures]
