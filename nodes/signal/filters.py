"""Filters over time, the last axis, batched over all others. Each keeps the device and a floating-point type."""

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.signal.arrays import Array, constant, floating, mean, namespace, transform, transpose


def detrend(traces: Array, rate_hz: float, cutoff_hz: float = 0.4) -> Array:
    """Remove drift slower than `cutoff_hz`, where the gain is one half, and keep each trace's mean.

    Smoothness priors: Tarvainen et al. 2002, IEEE Trans. Biomed. Eng. 49(2). Shape (..., samples).
    """
    traces = floating(traces)
    level = mean(traces)
    return transform(traces - level, constant(traces, detrend_matrix, traces.shape[-1], rate_hz, cutoff_hz)) + level


def detrend_matrix(samples: int, rate_hz: float, cutoff_hz: float) -> NDArray[np.float64]:
    identity = np.eye(samples)
    curvature = np.diff(identity, n=2, axis=0) / (2 * np.sin(np.pi * cutoff_hz / rate_hz)) ** 2
    return identity - np.linalg.inv(identity + curvature.T @ curvature)


def normalise(traces: Array) -> Array:
    """Each trace's change relative to its own mean, which cancels the light's level and the skin's tone.

    Shape (..., samples). The result has mean zero, and a black trace gives zeros.
    """
    traces = floating(traces)
    level = mean(traces)
    return (traces - level) / namespace(traces).maximum(level, 1e-3)


def log_change(rgb: Array) -> Array:
    """The logarithm of each level over its mean: relative change, in which gains add."""
    rgb = floating(rgb)
    xp = namespace(rgb)
    levels = xp.maximum(rgb, 1e-3)
    return xp.log(levels / mean(levels))


def suppress_motion(traces: Array, motion: Array, floor: float = 0.01) -> Array:
    """Subtract what a ridge regression on `motion` explains, and keep each trace's mean.

    `traces` is (..., traces, samples) and `motion` (..., references, samples), with leading axes that broadcast.
    A reference whose RMS is well under `floor`, in its own unit, removes nothing: a still head also nods with
    each beat, and regressing on that would remove the pulse.
    """
    traces, motion = floating(traces), floating(motion)
    xp = namespace(traces)
    references, samples = motion.shape[-2:]
    motion = motion - mean(motion)
    gram = motion @ transpose(motion) + samples * floor**2 * xp.eye(references, dtype=motion.dtype)
    return traces - ((traces - mean(traces)) @ transpose(motion)) @ xp.linalg.solve(gram, motion)


def band_pass(traces: Array, rate_hz: float, low_hz: float = 0.6, high_hz: float = 4.0, seconds: float = 4.0) -> Array:
    """A zero-phase FIR band-pass: a Hamming-windowed sinc, `seconds` long, with a gain of one half at each edge.

    Shape (..., samples). The trace is mirrored at its ends as often as needed, so it may be shorter than the filter.
    """
    traces = floating(traces)
    matrix = constant(traces, band_pass_matrix, traces.shape[-1], rate_hz, low_hz, high_hz, seconds)
    return transform(traces - mean(traces), matrix)


def band_pass_matrix(
    samples: int, rate_hz: float, low_hz: float, high_hz: float, seconds: float
) -> NDArray[np.float64]:
    if not 0 <= low_hz < min(high_hz, rate_hz / 2):
        raise ValueError(f"{low_hz:g} to {high_hz:g} Hz is no band that samples at {rate_hz:g} Hz can hold")
    half = round(seconds * rate_hz / 2)
    lags = np.arange(-half, half + 1)
    low, high = 2 * low_hz / rate_hz, min(2 * high_hz / rate_hz, 1.0)
    taps = (high * np.sinc(high * lags) - low * np.sinc(low * lags)) * np.hamming(lags.size)
    outputs = np.arange(samples)[:, None]
    inputs = np.pad(np.arange(samples), half, mode="symmetric")[outputs + lags + half]
    matrix = np.zeros((samples, samples))
    np.add.at(matrix, (inputs, outputs), taps)
    return matrix


def local_mean(traces: Array, rate_hz: float, seconds: float) -> Array:
    """A smooth running mean over about `seconds`: means of overlapping Hann segments, blended by the same tapers."""
    traces = floating(traces)
    shape = traces.shape[-1], round(seconds * rate_hz / 3)
    means = transform(traces, constant(traces, segment_means, *shape))
    return transform(means, transpose(constant(traces, hann_segments, *shape)))


def hann_segments(samples: int, hop: float) -> NDArray[np.float64]:
    """(samples, segments): tapers that sum to one at every sample."""
    offsets = (np.arange(samples)[:, None] - np.arange(0, samples + hop - 1, hop)) / hop
    return np.where(np.abs(offsets) < 1, np.cos(np.pi * offsets / 2) ** 2, 0.0)


def segment_means(samples: int, hop: float) -> NDArray[np.float64]:
    tapers = hann_segments(samples, hop)
    return np.asarray(tapers / tapers.sum(axis=0))


def cosine_basis(samples: int) -> NDArray[np.float64]:
    """The orthonormal DCT-II as (samples, bins). Bin k lies at k / (2 samples) cycles a sample."""
    basis: NDArray[np.float64] = np.cos(np.pi * np.outer(np.arange(samples) + 0.5, np.arange(samples)) / samples)
    basis[:, 0] /= np.sqrt(2)
    basis *= np.sqrt(2 / samples)
    return basis
