"""The `box_roi` node: a fixed part of the frame as a few mean colours."""

from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import Field

from rppg_engine.engine import Node
from rppg_engine.nodes.face.regions import MAX_GRID, averaging_matrix
from rppg_engine.nodes.signal.payloads import Sample
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Cutout, colour_matrix

Share = Annotated[float, Field(ge=0, le=1)]
_PIXELS_ACROSS = 64


class BoxRoi(Node):
    """Frame in, Sample out: the mean colour of each patch of a fixed box, for skin without a face or a fixed subject.

    It needs no model, but takes all in the box for skin and knows nothing of motion or of the light.
    """

    box: tuple[Share, Share, Share, Share] = (0, 0, 1, 1)
    """Left, top, right and bottom, as shares of the upright frame's width and height."""
    grid: Annotated[int, Field(ge=1, le=MAX_GRID)] = 1
    """Patches along each side of the box."""

    def __post_init__(self) -> None:
        left, top, right, bottom = self.box
        if left >= right or top >= bottom:
            raise ValueError("box is [left, top, right, bottom], with left below right and top below bottom")

    def process(self, frame: Frame) -> Sample:
        edges = np.reshape(self.box, (2, 2)).T * np.array(frame.size)[:, None]
        cutout = Cutout(frame, edges, np.ptp(edges, axis=1).min() / _PIXELS_ACROSS)
        stored = cutout.read(frame)
        own_edges = cutout.from_frame[:, :2] @ (edges - 0.5) + cutout.from_frame[:, 2:] + 0.5
        columns, rows = map(self._averaging, np.sort(own_edges), stored.shape[1::-1])
        means = np.rot90(
            columns @ (rows @ stored.reshape(len(stored), -1)).reshape(self.grid, -1, 3), frame.quarter_turns
        )
        colours = colour_matrix(frame)
        rgb = np.clip(means.reshape(-1, 3) @ colours[:, :3].T + colours[:, 3], 0, 255)
        return Sample(rgb, np.ones(len(rgb), np.float32), np.zeros(6, np.float32), np.zeros(3, np.float32))

    def _averaging(self, span: np.ndarray, length: int) -> np.ndarray:
        start = min(max(span[0], 0), length - 0.5)
        cuts = np.linspace(start, min(max(span[1], start + 0.5), length), self.grid + 1) / length
        return averaging_matrix(tuple(pairwise(cuts)), length)
