"""Measuring how each place in the picture moves and changes colour, with no face tracker and no notion of skin.

The meter compares each frame with the one before it along the optical flow, and gives only those steps. So a track
that slips and a face that turns put no jump into their sum.
"""

from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.relight.pyramid import enlarged, filled_ratio, halved, sampled_at, slope_along, weighted
from rppg_engine.nodes.relight.thumbnail import Canvas
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.frame import Frame

DARK_LEVEL = np.float32(8)
"""Added to a colour before anything is taken relative to it, so that noise in a black channel stays small."""

# Far above the noise: weights that cut into it would shrink the pulse that is measured.
_OUTLIER_SHARE, _OUTLIER_LEVELS = 0.06, 10.0
_FILL_LEVEL = 0.16
# A cut is where this share of the picture is an outlier even along the flow.
_CUT_SHARE = 0.3
# The coarse flow errs by about this many thumbnail pixels, so less than that is left to the fine one.
_STILL_PIXELS = 0.2
_FLOW_MIN_SIDE = 32
# The five-point derivative. The usual three-point one would overstate motion by about 8%.
_DERIVATIVE, _SAME = np.array([1, -8, 0, 8, -1], np.float32) / 12, np.ones(1, np.float32)
# Squared slope in 8-bit steps a pixel, below which a place is taken to move with its surroundings.
_FLAT = np.float32(0.15)


class Step(NamedTuple):
    """What happened between two frames."""

    colour: Floats
    """(rows, columns, 3) on the thumbnail: the relative change in RGB."""
    shift: Floats
    """(rows / 2, columns / 2, 2): the movement in thumbnail pixels, x then y."""
    texture: Floats
    """(rows / 2, columns / 2): the mean squared slope of the picture, which says how well `shift` is known."""
    cut: bool
    """The frames have too little in common. The steps are then 0."""


def level_of(picture: Floats) -> Floats:
    """What a change in `picture` is relative to."""
    return np.maximum(picture, 0) + DARK_LEVEL


class Meter:
    def __init__(self) -> None:
        self._solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._solver.setFinestScale(1)
        self._solver.setPatchStride(3)
        self._last: tuple[Floats, NDArray[np.uint8], Floats] | None = None

    def __call__(self, frame: Frame) -> tuple[Floats, Step]:
        """The frame's thumbnail, and the step to it. The first frame, and one of another size, count as cuts."""
        canvas = Canvas(frame)
        picture = canvas.thumbnail()
        grey = cast("NDArray[np.uint8]", cv2.convertScaleAbs(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)))
        now = picture, grey, _detail(canvas.grey())
        last, self._last = self._last if self._last and self._last[0].shape == picture.shape else now, now
        flow = self._coarse_flow(last[1], grey)
        # The detail has twice the size, so a flow in thumbnail pixels takes it half way.
        rest, texture = _fine_flow(*_met_half_way(last[2], now[2], enlarged(flow, now[2])))
        before, after = _met_half_way(last[0], picture, flow * np.float32(0.5))
        level = level_of((after + before) / 2)
        change = after - before + slope_along(level, enlarged(rest, level))
        surprise = np.square(change[..., 1] / (_OUTLIER_SHARE * level[..., 1] + _OUTLIER_LEVELS))
        outliers = (surprise > 1).astype(np.float32)
        if last is now or outliers.mean() > _CUT_SHARE:
            return picture, Step(np.zeros_like(picture), np.zeros_like(rest), texture, cut=True)
        weight = np.maximum(1 - np.square(surprise / 2), 0)
        colour = filled_ratio(weighted(change, weight), weighted(level, weight), _FILL_LEVEL, levels=3)
        # Where something has just appeared, even the pixels that happen to be alike say nothing.
        appeared = cv2.dilate((cv2.blur(outliers, (5, 5)) > _CUT_SHARE).view(np.uint8), np.ones((5, 5), np.uint8))
        colour[appeared > 0] = 0
        return picture, Step(colour, halved(flow) + rest, texture, cut=False)

    def _coarse_flow(self, before: NDArray[np.uint8], after: NDArray[np.uint8]) -> Floats:
        if min(after.shape) < _FLOW_MIN_SIDE:
            return np.zeros((*after.shape, 2), np.float32)
        flow = self._solver.calc(before, after, None)  # type: ignore[call-overload]
        speed = cv2.transform(np.square(flow), np.ones((2, 2)))
        return cast("Floats", flow * (speed / (speed + _STILL_PIXELS**2)))


def _detail(grey: Floats) -> Floats:
    """Without its coarse part, a picture whose skin darkens no longer seems to slide along its shading."""
    return cast("Floats", cv2.GaussianBlur(grey, (3, 3), 0) - cv2.blur(grey, (7, 7)))


def _met_half_way(before: Floats, after: Floats, half: Floats) -> tuple[Floats, Floats]:
    """Both pictures move, so that interpolation blurs them alike."""
    return sampled_at(before, -half), sampled_at(after, half)


def _fine_flow(before: Floats, after: Floats) -> tuple[Floats, Floats]:
    """The small movement left between two pictures of `_detail`, in thumbnail pixels, and their texture.

    This is one step of Lucas and Kanade (1981), in which a coarser solution stands in where the picture is flat.
    """
    middle, change = (before + after) / 2, before - after
    x, y = cv2.sepFilter2D(middle, -1, _DERIVATIVE, _SAME), cv2.sepFilter2D(middle, -1, _SAME, _DERIVATIVE)
    products = (a * b for a, b in ((x, x), (x, y), (y, y), (x, change), (y, change)))
    near = [halved(cv2.resize(each, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)) for each in products]  # type: ignore[arg-type]
    wide = [halved(each, 2) for each in near]
    around = _solved(wide, _FLAT / 100, np.zeros((*wide[0].shape, 2), np.float32))
    return np.clip(_solved(near, _FLAT, enlarged(around, near[0])), -1, 1) * np.float32(0.5), near[0] + near[2]


def _solved(sums: list[Floats], doubt: np.float32, prior: Floats) -> Floats:
    xx, xy, yy, xt, yt = sums
    # Along an edge nothing can be seen to move, however sharp the edge is.
    pull = doubt + (xx + yy) / 200
    xx, yy, xt, yt = xx + pull, yy + pull, xt + pull * prior[..., 0], yt + pull * prior[..., 1]
    determinant = xx * yy - xy * xy
    return cast("Floats", cv2.merge([(yy * xt - xy * yt) / determinant, (xx * yt - xy * xt) / determinant]))
