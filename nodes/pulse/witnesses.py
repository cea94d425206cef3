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
    traces[:3] = suppress_motion(traces[:3], traces[3:6], LIGHT_FLOOR)
    traces[:2] = suppress_motion(traces[:2], traces[2:3], _SHADING_FLOOR)
    amplitudes = spectrum.of(traces.astype(np.float32, copy=False), peak)
    lines = _lines(amplitudes, spectrum, peak)
    slower = None
    if BPM[peak] / 2 >= BPM_RANGE[0]:
        half = _lines(amplitudes, spectrum, nearest_bin(BPM[peak] / 2))
        slower = Slower(half[0], _clearest(half[3:6]), _clearest(half[6:]))
    lit = _clearest(lines[3:6]) if light.any() else None
    return Witnesses(lines[0], lines[1], lines[2], lit, _clearest(lines[6:]), slower)


def _lines(amplitudes: NDArray[np.complex64], spectrum: Spectrum, peak: int) -> list[Line]:
    around = amplitudes[:, spectrum.surroundings(BPM[peak])]
    noise = np.sqrt((np.abs(around) ** 2).mean(axis=1)) + 1e-6
    return list(map(Line, amplitudes[:, peak].tolist(), noise.tolist()))


def _clearest(lines: list[Line]) -> Line:
    return max(lines, key=lambda line: line.contrast)
