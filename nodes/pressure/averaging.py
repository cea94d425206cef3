"""The mean beat of a long stretch. One beat of face video rarely shows a pulse's shape, and sixty often do.

A beat is kept as its Fourier harmonics, so that beats of different lengths add up. Training calls these functions too.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pressure.observation import BAND_HZ, CONTEXT_SECONDS
from rppg_engine.nodes.pulse.blood import BLOOD_RGB
from rppg_engine.nodes.signal import filters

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
    """(2, channels, harmonics): the mean of the even beats, and of the odd ones."""
    clarity: NDArray[np.float64]
    """(channels,), 0 to 1: the share of the power of the whole mean's shape that is no noise."""


def steady(rgb: NDArray[np.float32], motion: NDArray[np.float32], rate_hz: float) -> NDArray[np.float32]:
    """The relative change of `rgb` (3, samples), less its drift and what `motion` (6, samples) explains."""
    traces = filters.normalise(filters.detrend(rgb, rate_hz, BAND_HZ[0]))
    return np.asarray(filters.suppress_motion(traces, motion), np.float32)


def beat_phase(waveform: NDArray[np.floating], rate_hz: float, bpm: float) -> NDArray[np.float64]:
    """Beats elapsed at each sample of a pulse (samples,), whole where its first harmonic peaks.

    `pulse.beats` times each beat by itself, as variability needs. A mean needs only the smooth phase, which is less
    noisy and is defined for a window of any length.
    """
    size = 256 * (waveform.size // 256 + 2)
    distance = (np.fft.rfftfreq(size, 1 / rate_hz) * 60 / bpm - 1) / _PHASE_BANDWIDTH
    analytic = np.fft.ifft(np.fft.rfft(waveform - waveform.mean(), size) * np.exp(-(distance**2)), size)
    return np.maximum.accumulate(np.unwrap(np.angle(analytic[: waveform.size]))) / (2 * np.pi)


def cut_beats(traces: NDArray[np.floating], phase: NDArray[np.float64]) -> tuple[Harmonics, NDArray[np.float64]]:
    """The whole beats of `traces` (channels, samples), as (beats, channels, harmonics), and their bounds in samples."""
    middles = np.arange(np.ceil(phase[0] + 0.5 + _EDGE_BEATS), phase[-1] - 0.5 - _EDGE_BEATS)
    samples = np.arange(phase.size)
    places = np.interp(middles[:, None] + _POINTS, phase, samples)
    beats = np.stack([np.interp(places, samples, trace) for trace in traces], axis=1)
    # Drift within a beat would otherwise be a sawtooth, which has every harmonic.
    level = beats - (beats[..., -1:] - beats[..., :1]) * _POINTS
    return level[..., :-1] @ _ANALYSIS, places[:, [0, -1]]


def without_shading(beats: Harmonics) -> Harmonics:
    """Remove from `beats` (beats, 3, harmonics) what follows the brightness, which is most of a real face's noise.

    How far each colour follows it is learnt from the differences between beats, in which the pulse has no part.
    """
    grey = _GREY @ beats
    scatter, grey_scatter = beats - beats.mean(axis=0), grey - grey.mean(axis=0)
    shared = (scatter * grey_scatter.conj()[:, None]).real.sum(axis=0) @ _SHAPE
    power = (np.abs(grey_scatter) ** 2).sum(axis=0) @ _SHAPE
    return np.asarray(beats - (shared / ((1 + _RIDGE) * power + 1e-30))[:, None] * grey[:, None])


def mean_beat(beats: Harmonics) -> MeanBeat:
    """Average `FEWEST_BEATS` or more (beats, channels, harmonics). One far from the rest counts less."""
    distance = np.abs(beats - beats.mean(axis=0)) ** 2 @ ORDERS**2
    distance = distance.sum(axis=1)
    weights = 1 / np.maximum(distance, 2 * np.median(distance) + 1e-30)
    weights /= weights.sum()
    mean = np.tensordot(weights, beats, 1)
    noise = np.tensordot(weights**2, np.abs(beats - mean) ** 2 @ _SHAPE, 1) / (1 - weights @ weights)
    power = np.abs(mean) ** 2 @ _SHAPE
    halves = [np.average(beats[first::2], axis=0, weights=weights[first::2]) for first in (0, 1)]
    return MeanBeat(np.stack(halves), np.clip(1 - (noise + 1e-30) / (power + 1e-30), 0, 1))


def waves(harmonics: Harmonics, phase: NDArray[np.float64]) -> NDArray[np.float64]:
    """A beat (..., harmonics) repeated over `phase` (samples,), as (..., samples)."""
    turns = np.cumprod(np.broadcast_to(np.exp(2j * np.pi * phase), (ORDERS.size, phase.size)), axis=0)
    return np.asarray((harmonics @ turns).real)


def contexts(halves: Harmonics, drift: NDArray[np.floating]) -> NDArray[np.float32]:
    """What `observe` takes, (2, 3, samples) at `CONTEXT_HZ`: each half in the middle, with the other either side.

    Neighbouring beats thus share no data, so the descriptors measure the noise that is left. `drift` (3,) is the
    colours' relative change in a second.
    """
    samples = round(CONTEXT_SECONDS * CONTEXT_HZ)
    time = (np.arange(samples) - (samples - 1) / 2) / CONTEXT_HZ
    phase = time * CONTEXT_BPM / 60
    both = waves(halves, phase)
    share = np.cos(np.pi * phase / 2) ** 2
    return np.asarray(1 + drift[:, None] * time + share * both + (1 - share) * both[::-1], np.float32)
