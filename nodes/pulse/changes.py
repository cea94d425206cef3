"""A window's traces as steps from sample to sample, in thousandths, on colour axes that tell blood from light."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pulse.blood import BLOOD_RGB
from rppg_engine.nodes.signal.arrays import Array, constant, namespace
from rppg_engine.nodes.signal.filters import log_change

if TYPE_CHECKING:  # The GPU check runs this where the engine's other libraries are not installed.
    from rppg_engine.nodes.signal.payloads import Window

UNIT = 1e-3
DARKNESS, REDNESS, WARMTH = range(3)
# Redness is zero for a white lamp, and leans on red because blue is the noisiest in coded video.
_AXES = np.array([[-0.3, -0.6, -0.1], [0.8, -1.0, 0.2], [1.0, 0.0, -1.0]])
BLOOD_ON_AXES: list[float] = (-_AXES @ BLOOD_RGB).tolist()
"""The darkness, redness and warmth of a pulse of the usual colour, for each unit in green."""
LIGHTS = 5
"""The background, then the four parts of `Window.nearby`."""
_BLACK = 2.0  # 8-bit steps. A darker reference holds only noise


def differences(traces: Array) -> Array:
    return traces[..., 1:] - traces[..., :-1]


def colour_steps(rgb: Array) -> Array:
    """(..., 3, samples - 1): darkness, redness and warmth, from levels (..., 3, samples)."""
    return on_axes(differences(log_change(rgb)))


def on_axes(changes: Array) -> Array:
    """The same from relative changes (..., 3, steps) of red, green and blue."""
    return constant(changes, _axes_in_thousandths) @ changes


def light_steps(window: "Window") -> tuple[Array, Array]:
    """`colour_steps` (..., LIGHTS, 3, samples - 1) of what has no pulse, and (..., LIGHTS, 1, 1): 1 if in view."""
    xp = namespace(window.background)
    background = window.background[..., None, :, :]
    nearby = xp.concat([0 * background] * (LIGHTS - 1), axis=-3) if window.nearby is None else window.nearby
    levels = xp.concat([background, nearby], axis=-3)
    present = xp.astype(xp.min(levels[..., 1:2, :], axis=-1, keepdims=True) > _BLACK, levels.dtype)
    return colour_steps(levels + _BLACK) * present, present


def coding_of(window: "Window") -> Array:
    """`window.coding`, or zeros where that is not known."""
    return 0 * window.background[..., :2, :] if window.coding is None else window.coding


def _axes_in_thousandths() -> NDArray[np.float64]:
    return np.asarray(_AXES / UNIT)
