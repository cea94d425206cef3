"""BlazeFace (Bazarevsky et al. 2019, arXiv:1907.05047): where the faces in a part of a frame are."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from rppg_engine.nodes.face.models import Model, Network
from rppg_engine.nodes.video import sampling
from rppg_engine.nodes.video.frame import Frame

# Per layer of anchors: cells a side, anchors a cell.
_ANCHOR_LAYERS = {Model.NEAR_DETECTOR: ((16, 2), (8, 6)), Model.FAR_DETECTOR: ((48, 1),)}
_MAX_OVERLAP = 0.3


class Square(NamedTuple):
    """A square of the upright frame: centre and side in pixels, and its clockwise turn in radians."""

    x: float
    y: float
    side: float
    angle: float = 0.0


def whole_frame(size: tuple[int, int], model: Model) -> Square:
    """The square in which `model` searches a whole frame. The near one needs room around a face that fills it."""
    side = max(*size, 1.3 * min(size)) if model is Model.NEAR_DETECTOR else max(size)
    return Square((size[0] - 1) / 2, (size[1] - 1) / 2, side)


class Detector:
    """The near model sees faces from about a sixth of the searched square up, the far one from a twentieth."""

    def __init__(self, model: Model) -> None:
        self._network = Network(model)
        side = self._network.side
        self._anchors = np.concatenate(
            [
                np.repeat((np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5) * side / cells - 0.5, count, axis=0)
                for cells, count in _ANCHOR_LAYERS[model]
            ]
        )

    def __call__(self, frame: Frame, area: Square) -> list[Square]:
        """The faces in `area`, the surest first, each turned so that its eyes are level."""
        side = self._network.side
        placement = sampling.square(*area, side)
        boxes, logits = self._network(sampling.crop(frame, placement, (side, side)) * np.float32(2 / 255) - 1)
        likely = np.flatnonzero(logits > 0)
        boxes, logits = boxes[0, likely], logits.ravel()[likely]
        centres = boxes[:, :2] + self._anchors[likely]
        rectangles = np.hstack([centres - boxes[:, 2:4] / 2, boxes[:, 2:4]])
        faces = []
        for index in cv2.dnn.NMSBoxes(rectangles.tolist(), logits.tolist(), 0, _MAX_OVERLAP):
            x, y = placement @ [*centres[index], 1]
            across, down = boxes[index, 6:8] - boxes[index, 4:6]
            size = float(boxes[index, 2:4].max()) * area.side / side
            faces.append(Square(x, y, size, area.angle + math.atan2(down, across)))
        return faces
