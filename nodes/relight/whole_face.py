"""Correcting a moving face as a whole, where the rounds that go place by place fall short.

Movement fills each place's room with changes of its own, which lets part of the old pulse through. Over a whole face
those changes mostly average out, and the pulse does not. A face that turns also brings other skin into view, under
other light. No place changes colour for that, yet a reader of green alone takes it for a pulse.
"""

import numpy as np

from rppg_engine.nodes.relight.baseline import Traces
from rppg_engine.nodes.relight.meter import level_of
from rppg_engine.nodes.relight.optical import AXES, FROM_RGB
from rppg_engine.nodes.relight.pyramid import weighted
from rppg_engine.nodes.relight.skin import polygons
from rppg_engine.nodes.signal.arrays import Floats

# The most relative change along each of `AXES`. Brightness along the flow is left: it holds little of a pulse.
_MOST_ALONG_AXES = np.array([0.02, 0, 0.01])
# The most that evens out the mean brightness. More would show at the mask's edge.
_MOST_BRIGHTNESS = 0.06
# The swing in brightness that is kept, in units of the target's RMS. At 1 no line of it could be as tall as the
# target's; half leaves room for a reader whose mask is not this one.
_KEPT = 0.5
# With less bare skin than this in the outline, as behind a hand, the correction is not pressed on what there is.
_LEAST_SKIN = 0.7


class WholeFace:
    """Two traces inside one face's outline: its colour along the flow, and its plain mean green."""

    def __init__(self, ahead_seconds: float) -> None:
        self._traces = Traces(ahead_seconds)
        self._green = 1.0

    def add(self, time: float, picture: Floats, step: Floats, outline: Floats, cut: bool) -> None:
        """Take a thumbnail, and the meter's step in colour to it."""
        level = level_of(picture)
        mean, change = _means(outline, level, step * level)
        steps = np.append(change / mean, np.log(mean[1] / self._green))
        self._traces.add(time, np.float32(not cut) * steps.astype(np.float32), cut)
        self._green = mean[1]

    def change(self, time: float, level: Floats, done: Floats, outline: Floats, skin: Floats, target: float) -> Floats:
        """What to add to a thumbnail on `skin`, after the change `done`, for a `target` of this RMS.

        It takes out what is left of the face's colour in the pulse band, and keeps the swing of its brightness under
        the target's. Call it in order of time.
        """
        lit = weighted(level, skin)
        mean, applied, reached = _means(outline, level, done, lit)
        fast = self._traces.fast_part(time)
        gain = -AXES @ np.clip(FROM_RGB @ (fast[:3] + applied / mean), -_MOST_ALONG_AXES, _MOST_ALONG_AXES)
        # Taken after all cancelling, so that it holds nothing of the old pulse.
        swing, kept = fast[3] + applied[1] / mean[1] + gain[1], _KEPT * target
        gain += np.clip(np.clip(swing, -kept, kept) - swing, -_MOST_BRIGHTNESS, _MOST_BRIGHTNESS)
        return np.asarray(lit * (gain / max(reached[1] / mean[1], _LEAST_SKIN)), np.float32)


def _means(outline: Floats, *pictures: Floats) -> Floats:
    """(pictures, 3): the mean of each inside the outline. An outline that holds no pixel gives the whole mean."""
    # With a soft edge, or a mean would jump each time that the outline crosses a pixel.
    weights = polygons(pictures[0], outline, soft=True).ravel() + np.float32(1e-6)
    return np.array([weights @ picture.reshape(-1, 3) / weights.sum() for picture in pictures])
