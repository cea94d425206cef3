"""The mean beat of a long stretch. One beat of face video rarely shows a pulse's shape, and sixty often do.

A beat is kept as its Fourier harmonics, so that beats of different lengths add up. Training calls these functions too.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pressure.observation import BAND_HZ, CONTEXT_SECONDS
from rppg_engine.nodes.pulse.blood import BLOOD_RGB
from rppg_engine.nodes.signal import filters
from rppg_engine.nodes.signal.arrays import Doubles, Floats, mean
from rppg_engine.nodes.signal.rows import at_places, median, places_of

Harmonics: TypeAlias = NDArray[np.complex128]
ORDERS = np.arange(1, 11)
"""Of the harmonics that are kept: up to 12 Hz at `CONTEXT_BPM`."""
FEWEST_BEATS = 4
CONTEXT_HZ, CONTEXT_BPM = 30.0, 72.0
"""A mean beat is replayed at one tempo, so that a sample is the same part of a beat in everybody."""
_POINTS = np.linspace(-0.5, 0.5, 33)  # where a beat is sampled, in beats from its middle
_ANALYSIS = np.exp(-2j * np.pi * np.outer(_POINTS[:-1], ORDERS)) * 2 / (_POINTS.size - 1)
_SHAPE = np.where((ORDERS >= 2) & (ORDERS <= 5), ORDERS**2, 0)  # the slope's power, less the sine that any pulse has
_PHASE_BANDWIDTH = 0.4  # of the rate: wide enough to follow breathing's sway of it, and clear of the second harmonic
_EDGE_BEATS = 0.5  # at a trace's ends, the phase is unsure
_GREY = 1 - BLOOD_RGB * BLOOD_RGB.sum() / (BLOOD_RGB @ BLOOD_RGB)  # the colour nearest to grey that holds no pulse
_RIDGE = 0.05


class MeanBeat(NamedTuple):
    halves: Harmonics
    """(..., 2, channels, harmonics): the mean of the even beats, and of the odd ones."""
    clarity: Doubles
    """(..., channels), 0 to 1: the share of the power of the whole mean's shape that is no noise."""


def steady(rgb: Floats, motion: Floats, rate_hz: float) -> Floats:
    """The relative change of `rgb` (..., 3, samples), less its drift and what `motion` (..., 6, samples) explains."""
    traces = filters.normalise(filters.detrend(rgb, rate_hz, BAND_HZ[0]))
    return np.asarray(filters.suppress_motion(traces, motion), np.float32)


def beat_phase(waveform: NDArray[np.floating], rate_hz: float, bpm: float | Doubles) -> Doubles:
    """Beats elapsed at each sample of a pulse (..., samples) of `bpm` (..., 1), whole where its first harmonic peaks.

    `pulse.beats` times each beat by itself, as variability needs. A mean needs only the smooth phase, which is less
    noisy and is defined for a window of any length.
    """
    samples = waveform.shape[-1]
    size = 256 * (samples // 256 + 2)
    distance = (np.fft.rfftfreq(size, 1 / rate_hz) * 60 / bpm - 1) / _PHASE_BANDWIDTH
    analytic = np.fft.ifft(np.fft.rfft(waveform - mean(waveform), size) * np.exp(-(distance**2)), size)
    return np.maximum.accumulate(np.unwrap(np.angle(analytic[..., :samples])), axis=-1) / (2 * np.pi)


def cut_beats(traces: NDArray[np.floating], phase: Doubles) -> tuple[Harmonics, Doubles]:
    """The whole beats of `traces` (..., channels, samples) as (..., beats, channels, harmonics), and their bounds in
    samples (..., beats, 2). Where a trace has fewer beats than the others, the last bounds are NaN.
    """
    first = np.ceil(phase[..., :1] + 0.5 + _EDGE_BEATS)
    room = phase[..., -1:] - 0.5 - _EDGE_BEATS - first
    numbers = np.arange(room.max())
    places = places_of(phase, first + (numbers[:, None] + _POINTS).ravel())
    beats = at_places(traces, places[..., None, :]).reshape(*traces.shape[:-1], numbers.size, _POINTS.size)
    # Drift within a beat would otherwise be a sawtooth, which has every harmonic.
    level = beats - (beats[..., -1:] - beats[..., :1]) * _POINTS
    bounds = places.reshape(*phase.shape[:-1], numbers.size, _POINTS.size)[..., [0, -1]]
    return (level[..., :-1] @ _ANALYSIS).swapaxes(-2, -3), np.where((numbers < room)[..., None], bounds, np.nan)


def without_shading(beats: Harmonics, real: NDArray[np.bool_] | None = None) -> Harmonics:
    """Remove from `beats` (..., beats, 3, harmonics) what follows the brightness, which is most of a real face's noise.

    How far each colour follows it is learnt from the differences between beats, in which the pulse has no part. Only
    the `real` ones (..., beats) count.
    """
    shares = _shares(np.ones(beats.shape[:-2]) if real is None else real)
    scatter = beats - _weighted(beats, shares)[..., None, :, :]
    shared = np.vecmat(shares, (scatter * (_GREY @ scatter).conj()[..., None, :]).real @ _SHAPE)
    following = shared / ((1 + _RIDGE) * (shared @ _GREY)[..., None] + 1e-30)
    return np.asarray(beats - following[..., None, :, None] * (_GREY @ beats)[..., None, :])


def mean_beat(beats: Harmonics, real: NDArray[np.bool_] | None = None) -> MeanBeat:
    """Average `FEWEST_BEATS` or more `real` beats (..., beats, channels, harmonics). An outlier counts less."""
    real = np.ones(beats.shape[:-2], bool) if real is None else real

    def squares_about(centre: Harmonics) -> Doubles:
        apart = beats - centre[..., None, :, :]
        return apart.real**2 + apart.imag**2

    distance = (squares_about(_weighted(beats, _shares(real))) @ ORDERS**2).sum(axis=-1)
    shares = _shares(real / np.maximum(distance, 2 * median(distance, real) + 1e-30))
    whole = _weighted(beats, shares)
    noise = np.vecmat(shares**2, squares_about(whole) @ _SHAPE) / (1 - np.vecdot(shares, shares))[..., None]
    power = np.abs(whole) ** 2 @ _SHAPE
    halves = [_weighted(beats[..., first::2, :, :], _shares(shares[..., first::2])) for first in (0, 1)]
    return MeanBeat(np.stack(halves, axis=-3), np.clip(1 - (noise + 1e-30) / (power + 1e-30), 0, 1))


def _shares(weights: NDArray[np.floating | np.bool_]) -> Doubles:
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True), np.float64)


def _weighted(beats: Harmonics, shares: Doubles) -> Harmonics:
    return np.asarray(np.einsum("...b,...bch->...ch", shares, beats))


def waves(harmonics: Harmonics, phase: NDArray[np.float64]) -> NDArray[np.float64]:
    """A beat (..., harmonics) repeated over `phase` (samples,), as (..., samples)."""
    turns = np.cumprod(np.broadcast_to(np.exp(2j * np.pi * phase), (ORDERS.size, phase.size)), axis=0)
    return np.asarray((harmonics @ turns).real)


def contexts(halves: Harmonics, drift: NDArray[np.floating]) -> NDArray[np.float32]:
    """What `observe` takes, (..., 2, 3, samples) at `CONTEXT_HZ`: each half in the middle, and the other either side.

    Neighbouring beats thus share no data, so the descriptors measure the noise that is left. `drift` (..., 3) is the
    colours' relative change in a second.
    """
    samples = round(CONTEXT_SECONDS * CONTEXT_HZ)
    time = (np.arange(samples) - (samples - 1) / 2) / CONTEXT_HZ
    phase = time * CONTEXT_BPM / 60
    both = waves(halves, phase)
    share = np.cos(np.pi * phase / 2) ** 2
    level = 1 + drift[..., None, :, None] * time
    return np.asarray(level + share * both + (1 - share) * both[..., ::-1, :, :], np.float32)
