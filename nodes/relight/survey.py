"""What the check compares: the meter's steps on a coarse, upright grid, in the original and in the decoded output."""

import cv2
import numpy as np

from rppg_engine.engine import Payload
from rppg_engine.nodes.relight.meter import Step, level_of
from rppg_engine.nodes.relight.pyramid import weighted
from rppg_engine.nodes.relight.steadying import reach_pixels
from rppg_engine.nodes.relight.thumbnail import shrinkage
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import to_stored

SIDE = 16
"""Cells each way."""


class Written(Payload):
    """One person's target in one frame."""

    person: int
    pulse: float
    """The relative fall in green."""
    skin: Floats
    """(SIDE, SIDE): the share of each cell that is this person's skin."""


class Evidence(Payload):
    """What the check needs to know of one frame. It holds the old pulse."""

    cells: Floats
    written: tuple[Written, ...]


def cells(frame: Frame, picture: Floats, step: Step) -> Floats:
    """(SIDE, SIDE, 5): each cell's relative step in red, green and blue, then right and down in units of the reach."""
    level, texture = level_of(picture), step.texture + np.float32(1e-3)
    colour = _means(step.colour * level) / _means(level)
    shift = _means(weighted(step.shift, texture)) / _means(texture)[..., None]
    upright = shift @ to_stored(frame)[:, :2] * (shrinkage(frame) / reach_pixels(frame.width, frame.height))
    return np.rot90(np.dstack([colour, upright]), frame.quarter_turns).astype(np.float32, order="C")


def shares(frame: Frame, mask: Floats) -> Floats:
    """(SIDE, SIDE): the mean of a thumbnail's mask in each cell."""
    return np.ascontiguousarray(np.rot90(_means(mask), frame.quarter_turns))


def _means(picture: Floats) -> Floats:
    return np.asarray(cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.float32)
