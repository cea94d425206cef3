"""The classic pulse extractors.

Each takes colour levels (..., 3, samples) and their rate in Hz, and returns (..., samples) with blood volume up.
More blood absorbs more light, so most of the published formulas are negated.
"""

from collections.abc import Callable
from functools import wraps

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pulse.blood import BLOOD_RGB
from rppg_engine.nodes.signal.arrays import TINY, Array, constant, floating, mean, namespace, transform, transpose
from rppg_engine.nodes.signal.filters import band_pass, cosine_basis, detrend, hann_segments, log_change, normalise

_SEGMENT_SECONDS = 1.6
_ICA_ITERATIONS = 12

Method = Callable[[Array, float], Array]


def _on_colours(method: Method) -> Method:
    @wraps(method)
    def checked(rgb: Array, rate_hz: float) -> Array:
        rgb = floating(rgb)
        if rgb.shape[-2:-1] != (3,):
            raise ValueError(f"{method.__name__} takes colours of shape (..., 3, samples), not {rgb.shape}")
        return method(rgb, rate_hz)

    return checked


@_on_colours
def green(rgb: Array, rate_hz: float) -> Array:
    """The green channel over its mean. Verkruysse et al. 2008, Opt. Express 16(26)."""
    return -normalise(rgb[..., 1, :])


@_on_colours
def chrom(rgb: Array, rate_hz: float) -> Array:
    """Two band-passed chrominance signals, balanced in half-overlapping Hann segments of 1.6 s.

    De Haan and Jeanne 2013, IEEE Trans. Biomed. Eng. 60(10).
    """
    xp = namespace(rgb)
    r, g, b = _channels(normalise(rgb))
    x, y = band_pass(3 * r - 2 * g, rate_hz), band_pass(1.5 * r + g - 1.5 * b, rate_hz)
    tapers = constant(rgb, hann_segments, rgb.shape[-1], round(_SEGMENT_SECONDS * rate_hz / 2))
    balance = xp.sqrt(transform(x * x, tapers) / (transform(y * y, tapers) + TINY))
    return x - transform(balance, transpose(tapers)) * y


@_on_colours
def pos(rgb: Array, rate_hz: float) -> Array:
    """The plane orthogonal to the skin, balanced in segments of 1.6 s that are added up at a stride of one sample.

    Wang et al. 2017, IEEE Trans. Biomed. Eng. 64(7). Logarithms stand in for the division by each segment's mean:
    the two agree to first order, and all segments then take a few matrix products.
    """
    xp = namespace(rgb)
    samples = rgb.shape[-1]
    length = min(round(_SEGMENT_SECONDS * rate_hz), samples)
    gather, spread = constant(rgb, _sliding_means, samples, length), constant(rgb, _overlap_means, samples, length)
    r, g, b = _channels(log_change(rgb))
    s1, s2 = g - b, g + b - 2 * r
    mean1, mean2 = transform(s1, gather), transform(s2, gather)
    variance1 = xp.maximum(transform(s1 * s1, gather) - mean1 * mean1, 0.0)
    variance2 = xp.maximum(transform(s2 * s2, gather) - mean2 * mean2, 1e-12)
    balance = xp.sqrt(variance1 / variance2)
    return transform(mean1 + balance * mean2, spread) - s1 - transform(balance, spread) * s2


@_on_colours
def pbv(rgb: Array, rate_hz: float) -> Array:
    """The mix of channels with the least variance that passes the colour of blood unchanged.

    De Haan and van Leest 2014, Physiol. Meas. 35(9).
    """
    xp = namespace(rgb)
    traces = band_pass(normalise(rgb), rate_hz)
    covariance = traces @ transpose(traces)
    identity = xp.eye(3, dtype=rgb.dtype)
    size = xp.sum(covariance * identity, axis=(-2, -1), keepdims=True) + TINY
    blood = constant(rgb, _blood_column)
    mix = xp.linalg.solve(covariance / size + 1e-5 * identity, xp.broadcast_to(blood, (*rgb.shape[:-1], 1)))
    return -(transpose(mix / xp.sum(mix * blood, axis=-2, keepdims=True)) @ traces)[..., 0, :]


@_on_colours
def lgi(rgb: Array, rate_hz: float) -> Array:
    """Green, less the first singular vector of the raw colours. Pilz et al. 2018, CVPR Workshops."""
    _, vectors = namespace(rgb).linalg.eigh(rgb @ transpose(rgb))
    return _green_without(rgb, vectors[..., -1:])


@_on_colours
def omit(rgb: Array, rate_hz: float) -> Array:
    """Green, less the first column of Q in the QR decomposition of the raw colours.

    Alvarez Casado and Bordallo Lopez 2023, IEEE J. Biomed. Health Inform. 27(11). That column is the first
    sample's direction, so the rest of the decomposition is not computed.
    """
    xp = namespace(rgb)
    first = rgb[..., :1]
    return _green_without(rgb, first / xp.sqrt(xp.sum(first * first, axis=-2, keepdims=True) + TINY))


@_on_colours
def ica(rgb: Array, rate_hz: float) -> Array:
    """The independent component with the sharpest line in the pulse band. Poh et al. 2010, Opt. Express 18(10).

    Symmetric FastICA (Hyvarinen 1999) starts from the whitened channels, so nothing is random.
    The sign is the one that opposes green, and the size is the component's share in it.
    """
    xp = namespace(rgb)
    samples = rgb.shape[-1]
    changes = normalise(detrend(rgb, rate_hz))
    standard = changes / xp.sqrt(mean(changes * changes) + TINY)
    sources = white = _inverse_root(standard @ transpose(standard) / samples) @ standard
    unmixing = xp.eye(3, dtype=rgb.dtype)
    for _ in range(_ICA_ITERATIONS):
        contrast = xp.tanh(sources)
        unmixing = contrast @ transpose(white) / samples - mean(1 - contrast * contrast) * unmixing
        unmixing = _inverse_root(unmixing @ transpose(unmixing)) @ unmixing
        sources = unmixing @ white

    power = transform(sources, constant(rgb, cosine_basis, samples)) ** 2
    low, high = (round(2 * samples * hz / rate_hz) for hz in (0.65, 3.5))
    line = xp.max(power[..., low : high - 2] + power[..., low + 1 : high - 1] + power[..., low + 2 : high], axis=-1)
    best = xp.argmax(line, axis=-1, keepdims=True) == xp.arange(3)
    pulse = xp.sum(xp.where(best[..., None], sources, 0.0), axis=-2)
    return -mean(pulse * changes[..., 1, :]) * pulse


METHODS: dict[str, Method] = {method.__name__: method for method in (green, chrom, pos, pbv, lgi, ica, omit)}


def _channels(rgb: Array) -> tuple[Array, Array, Array]:
    return rgb[..., 0, :], rgb[..., 1, :], rgb[..., 2, :]


def _green_without(rgb: Array, direction: Array) -> Array:
    level = mean(rgb)
    changes = rgb - level
    projected = changes[..., 1, :] - direction[..., 1, :] * (transpose(direction) @ changes)[..., 0, :]
    return -projected / namespace(rgb).maximum(level[..., 1, :], 1e-3)


def _inverse_root(matrices: Array) -> Array:
    """Of symmetric matrices. A direction without variance, as in grey video, stays near zero."""
    xp = namespace(matrices)
    values, vectors = xp.linalg.eigh(matrices)
    floor = 1e-5 * values[..., -1:] + 1e-12
    return (vectors / xp.sqrt(xp.maximum(values, floor))[..., None, :]) @ transpose(vectors)


def _blood_column() -> NDArray[np.float64]:
    return np.asarray(BLOOD_RGB[:, None])


def _sliding_means(samples: int, length: int) -> NDArray[np.float64]:
    """(samples, segments): takes the mean of each segment."""
    offsets = np.arange(samples)[:, None] - np.arange(samples - length + 1)
    return np.where((offsets >= 0) & (offsets < length), 1 / length, 0.0)


def _overlap_means(samples: int, length: int) -> NDArray[np.float64]:
    """(segments, samples): takes the mean of the segments that cover each sample."""
    cover = _sliding_means(samples, length).T
    return np.asarray(cover / cover.sum(axis=0))
