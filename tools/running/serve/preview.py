"""A small picture from each camera with its zones, its faces numbered and their skin tinted."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Keyed, Shed
from rppg_engine.engine.message import Message
from rppg_engine.engine.runtime.run import Run
from rppg_engine.nodes.face.drawing import draw_caption, draw_skin, draw_zone
from rppg_engine.nodes.face.payloads import Face, Skin
from rppg_engine.nodes.face.tracker import FaceTracker
from rppg_engine.nodes.face.zones import Zone, Zones
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import crop, to_bytes

LONGEST_SIDE = 480
# Each frame is copied here from its worker, at a quarter of the cost of decoding it.
_SECONDS_BETWEEN_PICTURES = 0.2


class Preview:
    def __init__(self, run: Run) -> None:
        self._latest: dict[str, dict[type, Any]] = defaultdict(dict)
        self._late: set[str] = set()
        self.shed: dict[str, int] = defaultdict(int)
        """Pictures not drawn because their source was running late."""
        outputs = {name: step.ports.output for name, step in run.graph.steps.items()}
        self._zones = [
            zone for step in run.graph.steps.values() if isinstance(step.node, FaceTracker) for zone in step.node.zones
        ]
        for kind in (Frame, Face, Skin):
            for name in [name for name, port in outputs.items() if port and port.payload is kind][:1]:
                run.watch(name, partial(self._keep, kind), every=_SECONDS_BETWEEN_PICTURES)

    def jpeg(self, source: str) -> bytes | None:
        """None while the source has no picture, or no time to spare."""
        latest = self._latest[source].copy()
        if source in self._late:
            self.shed[source] += 1
            return None
        if not isinstance(frame := latest.get(Frame), Frame):
            return None
        faces, skins = (each if isinstance(each := latest.get(kind), Keyed) else {} for kind in (Face, Skin))
        zones = Zones(self._zones, source, frame.size)
        picture = draw(frame, faces, skins, zones.read + zones.ignored)
        return cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()

    def _keep(self, kind: type, message: Message) -> None:
        tick, body = message
        self._latest[tick.source][kind] = body
        if kind is Skin:
            (self._late.add if tick.lateness() > Shed.PREVIEW.value else self._late.discard)(tick.source)


def draw(frame: Frame, faces: Mapping[int, Any], skins: Mapping[int, Any], zones: list[Zone]) -> NDArray[np.uint8]:
    """The upright frame in RGB, at most `LONGEST_SIDE` pixels long."""
    step = max(1.0, max(frame.size) / LONGEST_SIDE)
    width, height = (max(1, round(side / step)) for side in frame.size)
    placement = np.array([[step, 0, (step - 1) / 2], [0, step, (step - 1) / 2]])
    picture = to_bytes(crop(frame, placement, (width, height)))
    for zone in zones:
        draw_zone(picture, zone)
    for number, face in faces.items():
        if isinstance(face, Face):
            if isinstance(skin := skins.get(number), Skin):
                draw_skin(picture, face, skin, scale=1 / step)
            draw_caption(picture, face, [f"Face {number}"], scale=1 / step, size=0.6)
    return picture
