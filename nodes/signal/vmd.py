"""Variational mode decomposition, and the choice of the modes that make up a pulse.

Dragomiretskiy and Zosso 2014, IEEE Trans. Signal Process. 62(3), without the multiplier that forces the modes to
sum to the input, as they advise for noisy signals. Two facts make it cheap. The spectrum of a mirrored trace is its
cosine transform, so all numbers are real. And for given centres the modes have a closed form, so an iteration
updates all of them at once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.signal import vmd_kernel
from rppg_engine.nodes.signal.arrays import (
    TINY,
    Array,
    constant,
    floating,
    mean,
    namespace,
    on_cuda,
    transform,
    transpose,
)
from rppg_engine.nodes.signal.filters import cosine_basis

PULSE_BAND_HZ = (0.6, 3.3)
_SOFTENING = 1e-3  # keeps a mode's gain finite at its own centre
_HARMONIC_TOLERANCE = 0.25  # in multiples of the fundamental
_HIGHEST_HARMONIC = 4
_FUNDAMENTAL_SHARE = 0.3  # of the strongest mode's energy: a second harmonic may outweigh the first


class Modes(NamedTuple):
    traces: Array
    """(..., modes, samples)"""
    centres_hz: Array
    """(..., modes)"""


class Selection(NamedTuple):
    traces: Array
    """(..., samples): the sum of the kept modes, with mean zero."""
    noise_ratio: Array
    """(...): the share of the input's energy outside the kept modes, 0 to 1. It is 1 for a constant trace."""
    fundamental_hz: Array
    """(...): the frequency of the first harmonic, or 0 where no mode lies in the pulse band."""


def vmd(traces: Array, rate_hz: float, modes: int = 5, bandwidth_hz: float = 0.6, iterations: int = 12) -> Modes:
    """Split each trace (..., samples) into narrow bands, whose centres start 1 Hz apart.

    A mode alone has a gain of one half at `bandwidth_hz` from its centre. The count of iterations is fixed, so a
    trace's result does not depend on the others in its batch.
    """
    traces = floating(traces)
    basis = constant(traces, cosine_basis, traces.shape[-1])
    _, spectra, centres_hz = _decompose(traces, basis, rate_hz, modes, bandwidth_hz, iterations)
    return Modes(transform(spectra, transpose(basis)), centres_hz)


def select_modes(
    traces: Array, rate_hz: float, modes: int = 5, bandwidth_hz: float = 0.6, iterations: int = 12
) -> Selection:
    """Keep, of the `vmd` of each trace (..., samples), the lowest strong mode in the pulse band and its harmonics."""
    traces = floating(traces)
    xp = namespace(traces)
    basis = constant(traces, cosine_basis, traces.shape[-1])
    spectrum, spectra, centres_hz = _decompose(traces, basis, rate_hz, modes, bandwidth_hz, iterations)

    energy = xp.sum(spectra * spectra, axis=-1)
    in_band = xp.where((centres_hz >= PULSE_BAND_HZ[0]) & (centres_hz <= PULSE_BAND_HZ[1]), energy, 0.0)
    strong = in_band > _FUNDAMENTAL_SHARE * xp.max(in_band, axis=-1, keepdims=True)
    lowest_hz = xp.min(xp.where(strong, centres_hz, xp.inf), axis=-1, keepdims=True)
    # A short trace has wide spectral lines, which several modes may share.
    line_hz = 1.2 * rate_hz / traces.shape[-1]
    on_line = xp.abs(centres_hz - lowest_hz) < xp.minimum(0.8 * lowest_hz, line_hz)
    line = xp.where(on_line, energy, 0.0)
    fundamental_hz = xp.sum(line * centres_hz, axis=-1) / (xp.sum(line, axis=-1) + TINY)
    multiple = centres_hz / xp.maximum(fundamental_hz[..., None], 1e-3)
    harmonic = xp.clip(xp.round(multiple), 1.0, _HIGHEST_HARMONIC)
    keep = on_line | (xp.abs(multiple - harmonic) < _HARMONIC_TOLERANCE)

    kept = xp.sum(xp.where(keep[..., None], spectra, 0.0), axis=-2)
    rest = spectrum - kept
    noise_ratio = (xp.sum(rest * rest, axis=-1) + TINY) / (xp.sum(spectrum * spectrum, axis=-1) + TINY)
    return Selection(transform(kept, transpose(basis)), noise_ratio, fundamental_hz)


def _decompose(
    traces: Array, basis: Array, rate_hz: float, modes: int, bandwidth_hz: float, iterations: int
) -> tuple[Array, Array, Array]:
    """The cosine spectrum of each trace, those of its modes, and their centres in Hz."""
    spectrum = transform(traces - mean(traces), basis)
    samples = traces.shape[-1]
    bins = constant(traces, _ramp, 0.0, rate_hz / (2 * samples) / bandwidth_hz, samples)
    start = constant(traces, _ramp, 1 / bandwidth_hz, 1 / bandwidth_hz, modes)
    power = spectrum * spectrum
    power = power / (mean(power) + TINY)
    if on_cuda(traces):
        centres = vmd_kernel.find_centres(power, bins, start, iterations, _SOFTENING)
    else:
        centres = find_centres(power, bins, start, iterations, _SOFTENING)
    return spectrum, _gains(bins, centres, _SOFTENING) * spectrum[..., None, :], centres * bandwidth_hz


def find_centres(power: Array, bins: Array, start: Array, iterations: int, softening: float) -> Array:
    """Move each centre to its mode's mean frequency, over and over. Frequencies are in bandwidths.

    `power` is (..., bins) and `start` (modes,); the result is (..., modes).
    """
    xp = namespace(power)
    centres = xp.broadcast_to(start, (*power.shape[:-1], start.shape[0]))
    weights = xp.stack([power, power * bins], axis=-1)
    for _ in range(iterations):
        gains = _gains(bins, centres, softening)
        moments = (gains * gains) @ weights
        centres = moments[..., 1] / (moments[..., 0] + TINY)
    return centres


def _gains(bins: Array, centres: Array, softening: float) -> Array:
    """The share of each bin that goes to each mode, (..., modes, bins)."""
    distance = bins - centres[..., None]
    nearness = 1 / (distance * distance + softening)
    return nearness / (1 + namespace(bins).sum(nearness, axis=-2, keepdims=True))


def _ramp(first: float, step: float, count: int) -> NDArray[np.float64]:
    return first + step * np.arange(count, dtype=np.float64)
