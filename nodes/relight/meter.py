"""Measuring how the skin's colour changes, everywhere in the picture and without a face tracker.

The meter compares each thumbnail with the one before it along the optical flow, and keeps only those steps. So a mask
that changes, a track that slips and a face that turns put no jump into its traces.
"""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.relight.baseline import PAST_SECONDS, baseline_weights
from rppg_engine.nodes.video.sampling import Floats

DARK_LEVEL = np.float32(8)
"""Added to a colour before anything is taken relative to it, so that noise in a black channel stays small."""

# Far above the noise: weights that cut into it would shrink the pulse that is measured.
_OUTLIER_SHARE, _OUTLIER_LEVELS = 0.06, 10.0
_STIRRED_LEVELS = 8
_STILL_PIXELS = 0.2
_FLOW_MIN_SIDE = 32
_FILL_LEVELS = 5
_FILL_WEIGHT = 0.02


def weighted(values: Floats, weight: Floats) -> Floats:
    """(rows, columns, 3) times (rows, columns)."""
    return cast("Floats", cv2.multiply(values, cv2.merge([weight] * 3)))


def enlarged(cells: Floats, like: NDArray[np.generic]) -> Floats:
    """One level up the image pyramid, to the size of `like`."""
    return cast("Floats", cv2.pyrUp(cells, dstsize=like.shape[1::-1]))


def halved(picture: Floats) -> Floats:
    """One level down the image pyramid."""
    return cast("Floats", cv2.pyrDown(picture))


def filled_ratio(amount: Floats, total: Floats, levels: int = _FILL_LEVELS) -> Floats:
    """`amount / total`, taken from ever wider surroundings where `total` is near 0 (Gortler et al. 1996)."""
    doubt = np.float32(_FILL_WEIGHT * DARK_LEVEL)
    if not levels:
        return cast("Floats", amount / (total + doubt / 100))
    around = enlarged(filled_ratio(halved(amount), halved(total), levels - 1), total)
    return cast("Floats", (amount + doubt * around) / (total + doubt))


class Motion:
    """Lays each thumbnail over the one before it."""

    def __init__(self, first: Floats) -> None:
        self._solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._solver.setFinestScale(1)
        self._solver.setPatchStride(3)
        self._grid = np.dstack(list(np.indices(first.shape[:2], np.float32)[::-1]))
        self._pictures, self._grey = (first, first), _grey(first)
        self.flow: Floats = np.zeros_like(self._grid)
        """(rows, columns, 2): how far each pixel moved since the thumbnail before, x then y."""
        self.stirred: NDArray[np.bool_] = np.zeros(first.shape[:2], bool)
        """Where the picture changed by much more than noise or a pulse."""

    def advance(self, picture: Floats) -> None:
        grey = _grey(picture)
        if min(grey.shape) >= _FLOW_MIN_SIDE:
            self.flow = self._solver.calc(self._grey, grey, None)  # type: ignore[call-overload]
            # A tremor is better cancelled than followed: the flow errs by as much, and the neck throbs with the pulse.
            speed = cv2.transform(np.square(self.flow), np.ones((2, 2)))
            self.flow *= speed / (speed + _STILL_PIXELS**2)
        self.stirred = cv2.absdiff(grey, self._grey) > _STIRRED_LEVELS
        self._pictures, self._grey = (self._pictures[1], picture), grey

    def step(self, skin: Floats) -> Floats:
        """The relative change in the skin's colour between the last two thumbnails, (rows, columns, 3)."""
        # Both go half way, so that interpolation blurs them alike.
        before, after = (
            cv2.remap(part, self._grid + half * self.flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            for part, half in zip(self._pictures, (-0.5, 0.5), strict=True)
        )
        change, level = after - before, np.maximum(after + before, 0) / 2 + DARK_LEVEL
        surprise = np.square(change[..., 1] / (_OUTLIER_SHARE * level[..., 1] + _OUTLIER_LEVELS))
        weight = skin / (1 + np.square(surprise))
        return filled_ratio(weighted(change, weight), weighted(level, weight))


class Traces:
    """The steps of the last seconds, in a ring whose size follows the frame rate."""

    def __init__(self, ahead_seconds: float) -> None:
        self._ahead = ahead_seconds
        self._times = np.empty(0)
        self._steps = np.empty(0, np.float32)
        self._needed_from = -PAST_SECONDS

    def add(self, time: float, step: Floats) -> None:
        if not len(self._times) or self._times.min() >= self._needed_from:
            more = 16 + len(self._times) // 4
            self._times = np.append(self._times, np.full(more, -np.inf))
            self._steps = np.concatenate([self._steps.reshape(-1, *step.shape), np.zeros((more, *step.shape), "f4")])
        oldest = self._times.argmin()
        self._times[oldest], self._steps[oldest] = time, step

    def fast_part(self, time: float) -> Floats:
        """The trace at the sample at `time`, less its baseline. Ask in order of time."""
        self._needed_from = time - PAST_SECONDS
        slots = self._around(time)
        offsets = self._times[slots] - time
        # The trace is the running sum of the steps, so a step counts with the weights of all samples from it on.
        shares = np.zeros(len(self._times), np.float32)
        shares[slots] = (offsets <= 0) - np.cumsum(baseline_weights(offsets)[::-1])[::-1]
        return np.tensordot(shares, self._steps, 1)

    def _around(self, time: float) -> NDArray[np.intp]:
        order = np.argsort(self._times, kind="stable")
        offsets = self._times[order] - time
        return order[(offsets > 1e-3 - PAST_SECONDS) & (offsets < self._ahead + 1e-3)]


def _grey(picture: Floats) -> NDArray[np.uint8]:
    return cast("NDArray[np.uint8]", cv2.convertScaleAbs(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)))
