"""The `face_crop` node: a small picture of each face, for extractors that work on pixels."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from rppg_engine.engine import Node
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.signal.payloads import Sample
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import crop, square, to_bytes


class FaceCrop(Node):
    """Frame, Face and Sample in, and out the Sample with a picture of the face, upright and centred.

    `sliding_window` passes the pictures on to a node such as `onnx`. They show who is in view, which traces do not.
    """

    size: Annotated[int, Field(ge=8, le=128)] = 72
    """The picture's side in pixels."""
    span: Annotated[float, Field(ge=0.25, le=4)] = 1.5
    """The picture's side in face widths."""

    def process(self, frame: Frame, face: Face, sample: Sample) -> Sample:
        x, y, _ = face.landmarks.mean(axis=0).tolist()
        placement = square(x, y, self.span * face.width, face.motion[-1], self.size)
        return replace(sample, picture=to_bytes(crop(frame, placement, (self.size, self.size))))
