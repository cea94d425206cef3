"""CALM-BP's observation: two seconds of the forehead's three colours, cleaned and described.

Sun, Gu and Liu 2026, arXiv:2608.21744. Training and the graph both call `observe`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.signal import filters, vmd

SECONDS = 2.0
CONTEXT_SECONDS = 3.6
"""What `observe` needs: its two seconds, and half of the slowest beat on either side."""
CHANNELS = ("red", "green", "blue")
GREEN = 1
DESCRIPTORS = ("variation", "trend", "reliability", "noise_ratio")
VARIATION, TREND, RELIABILITY, NOISE_RATIO = range(4)
BAND_HZ = (0.3, 12.0)
"""Wider than a heart rate needs: the shape is in the harmonics."""

_MODES = 9
_MODE_BANDWIDTH_HZ = 3.0
_LANCZOS_LOBES = 4
_TINY = 1e-9


class Observed(NamedTuple):
    signals: NDArray[np.float32]
    """(batch, 3, samples): blood volume up, each channel scaled to an RMS of 1."""
    descriptors: NDArray[np.float32]
    """(batch, 3, 4): RMS of the pulse in percent of the colour's level, drift of the level in percent a second,
    correlation with the next beat, and the share of the energy outside the kept modes."""


def observe(
    rgb: NDArray[np.float32], motion: NDArray[np.float32], bpm: NDArray[np.float32], rate_hz: float, samples: int
) -> Observed:
    """Cut `samples` over two seconds, centred on the beat nearest the middle of each context, and clean them.

    `rgb` is (batch, 3, context), `motion` (batch, 6, context) and `bpm` (batch,). The paper centres on a reference
    reading. Centring on a beat spares a net that sees a few hundred people from learning every phase.
    """
    sampling = _sampling_matrix(_beat_centres(rgb[:, GREEN], bpm, rate_hz), rgb.shape[-1], rate_hz, samples)
    level = rgb.mean(axis=-1, keepdims=True)
    raw = (rgb - level) @ sampling + level
    cut_hz = samples / SECONDS

    traces = filters.normalise(filters.detrend(raw, cut_hz, BAND_HZ[0]))
    traces = filters.suppress_motion(traces, motion @ sampling)
    kept = _pulse_modes(traces, bpm, cut_hz)
    noise_ratio = np.sum((traces - kept) ** 2, axis=-1) / (np.sum(traces**2, axis=-1) + _TINY**2)
    # Skin darkens as it fills with blood.
    pulse = -filters.band_pass(kept, cut_hz, *BAND_HZ)

    rms = np.sqrt(np.mean(pulse * pulse, axis=-1))
    signals = pulse / (rms[..., None] + _TINY)
    reliability = _next_beat_correlation(signals, 60 * cut_hz / bpm)
    descriptors = np.stack([100 * rms, 100 * drift_of(raw, cut_hz), reliability, noise_ratio], axis=-1)
    return Observed(signals.astype(np.float32), descriptors.astype(np.float32))


def drift_of(rgb: NDArray[np.float32], rate_hz: float) -> NDArray[np.float64]:
    """The slope of each trace (..., samples), as a share of its level per second."""
    time = (np.arange(rgb.shape[-1]) - (rgb.shape[-1] - 1) / 2) / rate_hz
    return np.asarray(filters.normalise(rgb) @ (time / (time @ time)))


def _pulse_modes(traces: NDArray[np.float32], bpm: NDArray[np.float32], rate_hz: float) -> NDArray[np.float32]:
    """The sum of those modes of each trace (batch, 3, samples) that lie at the heart rate or repeat with it.

    Choosing by frequency, as `vmd.select_modes` must without a rate, drops harmonics by chance in so short a trace.
    """
    modes = vmd.vmd(traces, rate_hz, min(_MODES, int(rate_hz / 2)), _MODE_BANDWIDTH_HZ)
    batch, channels, count, samples = modes.traces.shape
    repeats = _next_beat_correlation(modes.traces.reshape(batch, -1, samples), 60 * rate_hz / bpm) > 0
    above_hz = modes.centres_hz - bpm[:, None, None] / 60
    # The first harmonic's line is 1 / SECONDS wide on either side, and modes that share it need not repeat alone.
    keep = (np.abs(above_hz) < 1 / SECONDS) | (repeats.reshape(batch, channels, count) & (above_hz > 0))
    kept: NDArray[np.float32] = np.sum(modes.traces * keep[..., None], axis=-2)
    return kept


def _beat_centres(green: NDArray[np.float32], bpm: NDArray[np.float32], rate_hz: float) -> NDArray[np.float64]:
    """Where the pulse's first harmonic peaks nearest the middle, in samples, (batch,)."""
    middle = (green.shape[-1] - 1) / 2
    time = (np.arange(green.shape[-1]) - middle) / rate_hz
    angular = 2 * np.pi * bpm / 60
    pulse = -filters.normalise(filters.detrend(green, rate_hz, BAND_HZ[0])) * np.hanning(time.size)
    phase = np.angle(np.sum(pulse * np.exp(-1j * angular[:, None] * time), axis=-1))
    slack = max(middle - SECONDS * rate_hz / 2, 0.0)
    centres: NDArray[np.float64] = middle + np.clip(-phase / angular * rate_hz, -slack, slack)
    return centres


def _sampling_matrix(centres: NDArray[np.float64], context: int, rate_hz: float, samples: int) -> NDArray[np.float32]:
    """Lanczos resampling, (batch, context, samples). Linear interpolation would blur by the centre's fraction."""
    step = SECONDS * rate_hz / samples
    positions = (centres[:, None] + (np.arange(samples) - (samples - 1) / 2) * step).astype(np.float32)
    distance = (np.arange(context, dtype=np.float32)[:, None] - positions[:, None]) / max(step, 1.0)
    near = np.abs(distance) < _LANCZOS_LOBES
    kernel = np.zeros_like(distance)
    kernel[near] = np.sinc(distance[near]) * np.sinc(distance[near] / _LANCZOS_LOBES)
    weights: NDArray[np.float32] = kernel / kernel.sum(axis=1, keepdims=True)
    return weights


def _next_beat_correlation(signals: NDArray[np.float32], period: NDArray[np.floating]) -> NDArray[np.float32]:
    """The correlation of each trace (batch, 3, samples) with itself `period` (batch,) samples later."""
    samples = signals.shape[-1]
    later = np.arange(samples) + np.rint(period).astype(int)[:, None, None]
    overlap = later < samples
    first, second = signals * overlap, np.take_along_axis(signals, later % samples, axis=-1) * overlap
    energy = np.sum(first * first, axis=-1) * np.sum(second * second, axis=-1)
    correlation: NDArray[np.float32] = np.sum(first * second, axis=-1) / (np.sqrt(energy) + _TINY**2)
    return correlation
