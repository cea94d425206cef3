"""What the window itself says about a rhythm in the pulse: whether it has blood's colour, or the light's or the
head's rate. A lamp or a nod makes as clean a line as a heart does, so the spectrum alone cannot tell them apart.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pulse.blend import LIGHT_FLOOR, away_from_jumps, integrate, light_change
from rppg_engine.nodes.pulse.fusion import Fusion
from rppg_engine.nodes.pulse.spectrum import BPM, BPM_RANGE, Spectrum, nearest_bin
from rppg_engine.nodes.signal.arrays import mean
from rppg_engine.nodes.signal.filters import suppress_motion
from rppg_engine.nodes.signal.payloads import Window

# Redness is zero for any lamp from warm to cold, whose green lies between its red and its blue.
_REDNESS, _DARKNESS = (0.6, -1.0, 0.4), (-0.3, -0.6, -0.1)
_LIGHT, _MOTION = slice(3, 6), slice(6, 12)  # the rows that follow the three colours
_SHADING_FLOOR = 0.01  # RMS. Darkness that changes this much is shading or a lamp, and leaks into the colours


class Line(NamedTuple):
    """One trace at one rate, as RMS. The real part is in phase with the pulse."""

    amplitude: complex
    noise: float
    """The amplitude at the rates around it."""

    @property
    def size(self) -> float:
        return abs(self.amplitude)

    @property
    def contrast(self) -> float:
        return self.size / self.noise

    @property
    def support(self) -> float:
        """The part in phase with the pulse, over the noise. Negative where it opposes the pulse."""
        return self.amplitude.real / self.noise


class Slower(NamedTuple):
    """At half the rate."""

    redness: Line
    raw_redness: Line
    """Before the light was taken out, which also takes a pulse that keeps step with it."""
    light: Line
    motion: Line


class Witnesses(NamedTuple):
    redness: Line
    flush: Line
    """Red less green in levels, over green's level. Blood raises it, dimming lowers it, and a codec may freeze it."""
    darkness: Line
    light: Line | None
    """None where no background is in view."""
    motion: Line
    """The head's most rhythmic coordinate."""
    slower: Slower | None
    """None where half the rate is too slow for a heart."""


def question(window: Window, fusion: Fusion, spectrum: Spectrum, peak: int) -> Witnesses:
    """Measure the skin's colour, weighted as in `fusion`, and the references, at the rate of the bin `peak`."""
    level = np.maximum(mean(window.rgb), 1)
    steps = np.einsum("pn,pcn->cn", fusion.weights[:, 1:], np.diff(window.rgb) / level)
    keep = away_from_jumps(steps)
    light = np.diff(light_change(window.background)) * keep
    red, green, _ = fusion.weights.sum(axis=1) @ level[..., 0]
    axes = np.array([_REDNESS, (red / green, -1, 0), _DARKNESS], np.float32)
    traces = integrate(np.concatenate([axes @ steps * keep, light, np.diff(window.motion)]), window.rate_hz)
    colours = suppress_motion(traces[:3], traces[_LIGHT], LIGHT_FLOOR)
    colours[:2] = suppress_motion(colours[:2], colours[2:], _SHADING_FLOOR)
    amplitudes = spectrum.of(np.concatenate([traces, colours], dtype=np.float32), peak)

    slower = None
    if BPM[peak] / 2 >= BPM_RANGE[0]:
        *raw, redness, _, _ = _lines(amplitudes, spectrum, nearest_bin(BPM[peak] / 2))
        slower = Slower(redness, raw[0], _clearest(raw[_LIGHT]), _clearest(raw[_MOTION]))
    *raw, redness, flush, darkness = _lines(amplitudes, spectrum, peak)
    lit = _clearest(raw[_LIGHT]) if light.any() else None
    return Witnesses(redness, flush, darkness, lit, _clearest(raw[_MOTION]), slower)


def _lines(amplitudes: NDArray[np.complex64], spectrum: Spectrum, peak: int) -> list[Line]:
    around = amplitudes[:, spectrum.surroundings(BPM[peak])]
    noise = np.sqrt((np.abs(around) ** 2).mean(axis=1)) + 1e-6
    return list(map(Line, amplitudes[:, peak].tolist(), noise.tolist()))


def _clearest(lines: list[Line]) -> Line:
    return max(lines, key=lambda line: line.contrast)
