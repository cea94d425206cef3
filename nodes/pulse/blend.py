"""The default extractor: a small net chooses, from a window's own statistics, how to blend its traces into a pulse.

1. It mutes the steps that a keyframe, a change of exposure or a lost face puts into all traces.
2. It makes two waveforms, each with its own shares for the patches at each moment. Darkness has the least sensor
   noise and survives compression. Redness survives motion and changing light.
3. From each it takes what a kernel ridge regression finds there of the differences between patches, the head's
   motion and the light. The net sets how far each of those is trusted.
4. It blends the two, moment by moment, by how much each looks like a pulse. Quiet moments count more.

The result is linear in the traces, so it keeps the pulse's shape, and the net cannot draw a pulse that is not there.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pulse import band, changes
from rppg_engine.nodes.pulse.changes import BLOOD_ON_AXES, DARKNESS, LIGHTS, REDNESS, UNIT, WARMTH
from rppg_engine.nodes.pulse.layers import Sizes, Weights, dense, hidden, rectified, side_by_side, sigmoid
from rppg_engine.nodes.signal.arrays import Array, constant, mean, namespace, transform, transpose
from rppg_engine.nodes.signal.filters import cosine_basis

if TYPE_CHECKING:  # The GPU check runs this where the engine's other libraries are not installed.
    from rppg_engine.nodes.signal.payloads import Window

_REFERENCES = 3 + 6 + 3 * LIGHTS
SIZES: Sizes = {
    "blend.step": (13, 12),
    "blend.step.out": (12, 2),
    "blend.patch": (22, 24),
    "blend.face": (9, 24),
    "blend.patch.deep": (24, 24),
    "blend.face.deep": (48, 24),
    "blend.patch.out": (24, 8),
    "blend.reference": (9, 24),
    "blend.reference.kind": (_REFERENCES, 24),
    "blend.reference.deep": (72, 24),
    "blend.reference.out": (24, 1),
    "blend.reference.view": (2, 24),
    "blend.views": (18, 24),
    "blend.views.face": (24, 24),
    "blend.views.deep": (24, 24),
    "blend.views.out": (24, 3),
}
_HOP_SECONDS = 1.7  # between the moments at which the mix is chosen
_LOCAL_SECONDS = 1.5  # over which the regression's coefficients may change
_QUIET = 1e-3  # a power, in thousandths squared, below that of any pulse
_TINY = 1e-9


class Blend(NamedTuple):
    """Blood volume is up."""

    traces: Array
    """(..., patches, samples)"""
    shares: Array
    """(..., patches, samples): they sum to 1 over the patches."""
    views: Array
    """(..., 2, samples): the pulse as darkness alone shows it, and as redness does."""


def blend(window: "Window", weights: Weights) -> Blend:
    """`window` may have leading axes."""
    samples, (traces, shares, views) = window.weight.shape[-1], narrow_blend(window, weights)
    widening = constant(traces, band.widening, samples, window.rate_hz)
    shares = transform(shares, constant(traces, band.stretching, shares.shape[-1], samples))
    return Blend(transform(traces, widening), shares, transform(views, widening))


def narrow_blend(window: "Window", weights: Weights) -> Blend:
    """The same as `band.narrowed` gives traces."""
    xp = namespace(window.rgb)
    steps, (light, _) = changes.colour_steps(window.rgb), changes.light_steps(window)
    # A patch with little skin, or with wild changes, says little about what the face as a whole does.
    squares = steps[..., :2, :] ** 2
    trust = mean(window.weight) / (xp.sum(mean(squares), axis=-2) + 0.3) + _TINY
    trust = (trust / xp.sum(trust, axis=-2, keepdims=True))[..., None]
    keep = _kept_steps(_over_patches(trust, steps), _over_patches(trust, squares), window, weights)
    colours = band.narrowed(steps * keep[..., None, :, :], window.rate_hz)
    others = [changes.differences(window.motion) * (keep[..., :1, :] / UNIT), _rows(light * keep[..., None, :, :])]
    common = _over_patches(trust, colours)
    references = xp.concat([common, band.narrowed(xp.concat(others, axis=-2), window.rate_hz)], axis=-2)

    # From here on, arrays have an axis for the two views before that of the patches.
    moments = max(round(colours.shape[-1] / band.WORKING_HZ / _HOP_SECONDS), 1) + 1
    spread = constant(steps, band.spreading, moments, colours.shape[-1])
    visible = transform(window.weight, constant(steps, band.moment_means, window.weight.shape[-1], moments))
    leaks, shares, gains, face = _judge_patches(colours, common, trust, visible, weights)
    leaks, shares = transform(leaks, spread), transform(shares, spread)
    darkness, redness, warmth = (colours[..., axis, :] for axis in (DARKNESS, REDNESS, WARMTH))
    redness = redness + leaks[..., 0, :] * darkness + leaks[..., 1, :] * warmth
    pulses = xp.stack([darkness / BLOOD_ON_AXES[DARKNESS], redness / BLOOD_ON_AXES[REDNESS]], axis=-3)
    raw = xp.sum(shares * pulses, axis=-2, keepdims=True)

    contrasts = (colours - common[..., None, :, :])[..., None, :, :2, :]
    contrasts = _rows(contrasts * transform(gains / xp.sqrt(mean(raw * raw) + _QUIET)[..., None], spread))
    trusted = _trusted(references[..., None, :, :], raw, face[..., None, :, :], weights)
    clean = _without(xp.concat([contrasts, trusted], axis=-2), raw)
    views = clean[..., 0, :]
    mix, gain = (transform(each, spread) for each in _judge_views(views, raw[..., 0, :], face, moments, weights))
    shares = mix[..., None, :] * shares
    share = xp.sum(shares, axis=-3)
    return Blend(xp.sum(shares * (pulses + (clean - raw)), axis=-3) * (gain / share), share, views * gain)


def _kept_steps(common: Array, energy: Array, window: "Window", weights: Weights) -> Array:
    """(..., 3, steps): 0 to 1 for each colour axis, from the patches' mean step and their mean squared step."""
    xp = namespace(common)
    size = xp.abs(common)
    relative = size / (mean(size) + 0.02)
    coding = changes.coding_of(window)
    coding = coding - mean(coding)
    beside = xp.concat([relative[..., :2, :1], relative[..., :2, :], relative[..., :2, -1:]], axis=-1)
    logged = [relative, beside[..., 2:] + beside[..., :-2], energy / (mean(energy) + 1e-3), size[..., :2, :]]
    features = xp.concat([xp.log(xp.concat(logged, axis=-2) + 0.3), coding[..., 1:], coding[..., :-1]], axis=-2)
    logits = transpose(dense(hidden(transpose(features), weights, "blend.step"), weights, "blend.step.out"))
    seen = xp.sum(window.weight, axis=-2, keepdims=True)
    seen = xp.minimum(4 * seen[..., 1:] / (mean(seen) + _TINY), 1.0)
    keep = sigmoid(logits + 5 - relative[..., :2, :] ** 2 / 12) * seen
    return xp.concat([keep, keep[..., 1:, :]], axis=-2)


def _judge_patches(
    colours: Array, common: Array, trust: Array, visible: Array, weights: Weights
) -> tuple[Array, Array, Array, Array]:
    """For each moment: how much darkness and warmth to add to redness (..., patches, 2, moments), the shares (..., 2,
    patches, moments), and the gains as references (..., 2, patches, 2, moments). Then the face's summary (..., 1, 24).
    """
    xp = namespace(colours)
    common = common[..., None, :, :]
    means = constant(colours, band.moment_means, colours.shape[-1], visible.shape[-1])
    power, common_power = (transform(each * each, means) + _QUIET for each in (colours, common))
    # Each axis with the next: darkness with redness, redness with warmth, warmth with darkness.
    cross, common_cross = (transform(each * xp.roll(each, -1, axis=-2), means) for each in (colours, common))
    shared = transform(colours * common, means)
    level = xp.log(power)
    own = [
        level / 2,
        mean(level) / 2,
        xp.log(rectified(power - shared * shared / common_power) + _QUIET) / 2,
        cross / xp.sqrt(power * xp.roll(power, -1, axis=-2)),
        shared / xp.sqrt(power * common_power),
        xp.tanh(shared / (2 * common_power)),
        visible[..., None, :],
        xp.reshape(constant(colours, _places, colours.shape[-3]), (*[1] * (colours.ndim - 3), -1, 3, 1)),
    ]
    common_level = xp.log(common_power) / 2
    whole = [
        common_level,
        mean(common_level),
        common_cross / xp.sqrt(common_power * xp.roll(common_power, -1, axis=-2)),
    ]

    first = dense(transpose(side_by_side(own, -2)), weights, "blend.patch")
    first = rectified(first + dense(transpose(side_by_side(whole, -2)), weights, "blend.face"))
    moment = xp.sum(trust * first, axis=-3, keepdims=True)
    face = xp.mean(moment, axis=-2, keepdims=True)
    second = dense(first, weights, "blend.patch.deep") + dense(side_by_side([moment, face]), weights, "blend.face.deep")
    out = transpose(dense(first + rectified(second), weights, "blend.patch.out"))

    # Shading and a warm or cold lamp leak into redness. The slopes are bounded, so that noise cannot blow them up.
    slopes = cross[..., :2, :] / (power[..., ::2, :] + power[..., REDNESS : REDNESS + 1, :])
    leaks = -2 * slopes * sigmoid(2 * out[..., :2, :] - 2)
    logits = xp.moveaxis(out[..., 2:4, :] - 0.7 * level[..., :2, :], -2, -3)
    shares = (visible[..., None, :, :] + 1e-4) * xp.exp(10 * xp.tanh(logits / 10))
    shares = shares / xp.sum(shares, axis=-2, keepdims=True)
    gains = xp.exp(3 * xp.tanh(xp.stack([out[..., 4:6, :], out[..., 6:8, :]], axis=-4) / 2))
    return leaks, shares, gains * xp.sqrt(shares + _TINY)[..., None, :], face[..., 0, :, :]


def _judge_views(views: Array, raw: Array, face: Array, moments: int, weights: Weights) -> tuple[Array, Array]:
    """The share (..., 2, moments) of each of `views` (..., 2, samples), which were `raw` before the regression, and
    how much each moment counts (..., 1, moments).
    """
    xp = namespace(views)
    samples = views.shape[-1]
    means = constant(views, band.moment_means, samples, moments)
    power = transform(views * views, means) + _QUIET
    alike = transform(views[..., :1, :] * views[..., 1:, :], means) / xp.sqrt(power[..., :1, :] * power[..., 1:, :])
    # A pulse keeps its power in a few cosines, and noise spreads it.
    spectrum = transform(
        transform(views, constant(views, cosine_basis, samples)) ** 2, constant(views, _lobes, samples)
    )
    spectrum = (spectrum + _TINY) / mean(spectrum + _TINY)
    level = xp.log(power)
    features = [
        *(level / 2, mean(level) / 2, xp.log(transform(raw * raw, means) + _QUIET) - level, alike, mean(alike)),
        *(xp.log(mean(spectrum**2)), xp.log(mean(spectrum**4)) / 3, mean(xp.log(spectrum))),
        *(mean(spectrum[..., : samples // 6]), xp.log(mean(spectrum[..., samples // 2 :]))),
    ]
    first = dense(transpose(side_by_side(features, -2)), weights, "blend.views")
    first = rectified(first + dense(face, weights, "blend.views.face"))
    out = transpose(dense(first + hidden(first, weights, "blend.views.deep"), weights, "blend.views.out"))
    shares = xp.exp(6 * xp.tanh((out[..., :2, :] - 0.5 * level) / 6))
    shares = shares / xp.sum(shares, axis=-2, keepdims=True)
    gain = xp.exp(2 * xp.tanh(out[..., 2:, :] / 2) - 0.3 * xp.sum(shares * level, axis=-2, keepdims=True))
    return shares, gain / mean(gain)


def _trusted(references: Array, fused: Array, face: Array, weights: Weights) -> Array:
    """`references` (..., 1, references, samples), scaled for each view by how far they may be taken out of it."""
    xp = namespace(references)
    skin = side_by_side([fused, references[..., :2, :]], -2)
    power, skin_power = mean(references * references) + _QUIET, transpose(mean(skin * skin)) + _QUIET
    shared = references @ transpose(skin) / references.shape[-1]
    alike = shared / xp.sqrt(power * skin_power)
    own = [
        xp.log(power) / 3,
        xp.log(skin_power[..., :1]) / 2,
        alike,
        xp.abs(alike[..., :1]),
        xp.tanh(shared / skin_power),
    ]
    kind = weights["blend.reference.kind"][:-1, :] + weights["blend.reference.view"][:-1, None, :]
    first = rectified(dense(side_by_side(own), weights, "blend.reference") + kind)
    context = side_by_side([first, xp.mean(first, axis=-2, keepdims=True), face])
    out = dense(hidden(context, weights, "blend.reference.deep"), weights, "blend.reference.out")
    return references * xp.exp(4 * xp.tanh(out / 2 - 0.3)) / xp.sqrt(power)


def _without(nuisance: Array, fused: Array) -> Array:
    """`fused` (..., 1, samples) less its ridge regression on `nuisance` (..., traces, samples)."""
    xp = namespace(fused)
    samples = fused.shape[-1]
    # The ridge grows with the kernel, or single precision could not solve for it.
    ridge = 1 + 1e-5 * xp.sum(mean(nuisance * nuisance), axis=-2, keepdims=True)
    kernel = (transpose(nuisance) @ nuisance) * constant(fused, _locality, samples)
    return transpose(xp.linalg.solve(kernel + ridge * constant(fused, np.eye, samples), transpose(fused)))


def _over_patches(trust: Array, traces: Array) -> Array:
    """The mean (..., rows, samples) of `traces` (..., patches, rows, samples), weighted by (..., patches, 1, 1)."""
    xp = namespace(traces)
    flat = transpose(trust[..., 0]) @ xp.reshape(traces, (*traces.shape[:-2], -1))
    return xp.reshape(flat, (*traces.shape[:-3], *traces.shape[-2:]))


def _rows(traces: Array) -> Array:
    """(..., a, b, samples) as (..., a * b, samples)."""
    return namespace(traces).reshape(traces, (*traces.shape[:-3], -1, traces.shape[-1]))


def _lobes(cosines: int) -> NDArray[np.float64]:
    """Sums each cosine's power with that of its neighbours, as a line's falls on about three."""
    return np.asarray(np.exp(-(np.subtract.outer(np.arange(cosines), np.arange(cosines)) ** 2) / 4).round(3))


def _locality(samples: int) -> NDArray[np.float64]:
    apart = np.subtract.outer(np.arange(samples), np.arange(samples)) / (_LOCAL_SECONDS * band.WORKING_HZ)
    return np.asarray((1 + np.exp(-(apart**2) / 2)) / (2 * samples))


def _places(patches: int) -> NDArray[np.float64]:
    """(patches, 3): how far each lies to the side and down, and how many there are. A face is its own mirror image."""
    side = math.isqrt(patches)
    down, across = (np.indices((side, side)).reshape(2, -1) + 0.5) / side * 2 - 1
    place = np.column_stack([np.abs(across), down]) if side * side == patches else np.zeros((patches, 2))
    return np.column_stack([place, np.full(patches, math.log(min(patches, 64) / 64) / 3)])
