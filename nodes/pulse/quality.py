"""How likely a line in the spectrum is the heart's, and the causes that rule it out."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pulse.fusion import Fusion
from rppg_engine.nodes.pulse.spectrum import BPM, Spectrum, nearest_bin
from rppg_engine.nodes.pulse.witnesses import Line, Witnesses

_LINE = 3.0  # the contrast from which a trace has a line of its own at the rate
_STEADY, _VISIBLE = 5.0, 0.003  # a contrast, and an RMS above that of the nod which each beat gives the head
_BLOOD_REDNESS = 0.25  # of the darkness. Blood has about 0.55, and no white lamp more than 0.15
_BLOOD_FLUSH = 0.08  # of the darkness. Blood has about 0.5, of which a codec may leave a fifth
_FAINTEST_PULSE = 1e-4  # RMS, relative to the level, as are the next two
_COLOURLESS_PULSE = (6e-4, 3.2e-3)  # codecs leave fainter rhythms, and lamps stronger ones
_FEW_PATCHES = 6


class Evidence(NamedTuple):
    """The terms of a logistic model of whether the rate is within 5 bpm of the truth."""

    peak: float
    """Log of the line's power over the mean of all that is not its harmonics."""
    contrast: float
    """Log of the line's power over its surroundings, which are higher at slow rates."""
    agreement: float
    """Log of the line's power over the patches' disagreement about its phase."""
    redness: float
    flush: float
    """With `redness`: how clearly the skin's colour follows the line, as blood would make it."""
    prominence: float
    """As `peak`, for the clearer of two harmonics, and against the worse of flat noise and drifting light."""

    def log_odds(self) -> float:
        """Weights rounded from a regression on rendered clips of the tuning people, with and without a pulse."""
        line = 1.3 * self.peak + 0.7 * self.contrast + 0.9 * self.agreement
        fitted = line + 0.8 * self.redness + 0.9 * self.flush - 11.5
        # Noise that all patches share agrees with itself and can be red, so the line must also stand on its own.
        return min(fitted, 2.5 * self.prominence - 4.3)


def weigh(fusion: Fusion, spectrum: Spectrum, peak: int, witnesses: Witnesses) -> Evidence:
    power, others = spectrum.power[peak], ~spectrum.harmonics(BPM[peak])
    height = min(math.log(power / spectrum.power[others].mean()), 6.0)
    shares = fusion.weights.sum(axis=1)
    if len(fusion.parts) == 1 or shares.sum() ** 2 < _FEW_PATCHES * (shares @ shares):
        agreement = height + 0.7  # what noise alone gives
    else:
        scatter = spectrum.of(fusion.parts, peak, np.s_[peak : peak + 1])[:, 0].imag
        agreement = math.log(power / (scatter @ scatter + 1e-3 * power))
    return Evidence(
        peak=height,
        contrast=min(math.log(spectrum.contrast(peak)), 5.0),
        agreement=agreement,
        redness=min(max(witnesses.redness.support, -1.0), 4.0),
        flush=min(max(witnesses.flush.support, -2.0), 3.0),
        prominence=max(_prominence(spectrum, line, others) for line in (peak, nearest_bin(2 * spectrum.rate(peak)))),
    )


def _prominence(spectrum: Spectrum, line: int, others: NDArray[np.bool_]) -> float:
    flat = spectrum.power[line] / spectrum.power[others].mean()
    whitened = spectrum.power * BPM**2
    return math.log(min(flat, whitened[line] / whitened[others & (np.abs(BPM - BPM[line]) <= 60)].mean()))


def objection(spectrum: Spectrum, peak: int, witnesses: Witnesses, vouched: bool) -> str | None:
    """The status for a line that is something other than a pulse, however clean it is.

    A line that is `vouched` for by an earlier sure reading need not prove its colour again.
    """
    redness, flush, darkness, light, motion, slower = witnesses
    size = math.sqrt(spectrum.power[peak])
    darkens = darkness.contrast > _LINE
    flushes = flush.support > 2 and flush.amplitude.real > _BLOOD_FLUSH * darkness.size
    least_redness = (_BLOOD_REDNESS / 2 if flushes else _BLOOD_REDNESS) * darkness.size
    reddens = redness.support > 1.5 and (not darkens or redness.amplitude.real > least_redness)
    if _swings(motion):
        return "motion"
    # The line may be the harmonic of a disturbance at half its rate, or of a pulse that was removed along with it.
    if slower:
        if _swings(slower.motion) and (not reddens or _outweighs(slower.redness, redness)):
            return "motion"
        if _swings(slower.light) and (not reddens or _outweighs(slower.raw_redness, redness)):
            return "flicker"
    if not reddens and light and light.contrast > _LINE and light.size > 0.5 * size:
        return "flicker"
    if redness.support > 2 and darkness.amplitude.real + 3 * darkness.noise < 0.3 * redness.amplitude.real:
        return "low_quality"  # blood darkens the skin as it reddens it
    if reddens or not darkens:
        return None if size > _FAINTEST_PULSE else "low_quality"

    # The line is in brightness alone: a pulse in grey or compressed video, or a lamp. Only a steady background can
    # speak for the pulse, and then only if the colour does not dim along and no other line competes.
    dims = flush.amplitude.real + 2 * flush.noise < -0.1 * darkness.size
    rivalled = spectrum.power[~spectrum.harmonics(BPM[peak])].max() > 0.4 * spectrum.power[peak]
    if dims or darkness.size > _COLOURLESS_PULSE[1]:
        return "low_quality"
    return None if vouched or (light and darkness.size > _COLOURLESS_PULSE[0] and not rivalled) else "low_quality"


def _outweighs(line: Line, other: Line) -> bool:
    return line.contrast > _LINE and line.size > other.size


def _swings(reference: Line) -> bool:
    return reference.contrast > _STEADY and reference.size > _VISIBLE
