"""The default extractor: colour, which survives motion and changing light, blended with brightness, which has less
sensor noise and survives compression. Whichever is quieter at a moment counts more.
"""

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.signal.arrays import Array, constant, mean, namespace, transform, transpose
from rppg_engine.nodes.signal.filters import (
    band_pass,
    band_pass_matrix,
    hann_segments,
    local_mean,
    log_change,
    suppress_motion,
)

BAND_HZ = (0.5, 4.0)
LIGHT_FLOOR = 6e-4  # RMS. A background steadier than this may hold only noise, or the pulse of an ear
_STEP_SIZE, _STEP_FLOOR = 6.0, 5e-4  # a jump is this many times the mean change between samples, plus this
_MOTION_FLOOR = 5e-3
_SEGMENT_SECONDS = 8.0
_POWER_SECONDS = 6.0
# How much of a change in brightness, and in red against blue, may plausibly leak into the pulse's colour.
_BRIGHTNESS_LEAK, _WARMTH_LEAK = 0.07, 0.4
_BRIGHTNESS_DISTRUST = 0.6
_USUAL_PULSE = 1e-3  # RMS. A colour quieter than this has not less noise but less pulse: a codec has frozen it
_FLOOR = 1e-12


def blend(rgb: Array, rate_hz: float, weight: Array, motion: Array, background: Array) -> Array:
    """Pulse traces (..., patches, samples), blood volume up, from the fields of a window.

    `rgb` is (..., patches, 3, samples), `weight` (..., patches, samples), `motion` (..., 6, samples) and
    `background` (..., 3, samples).
    """
    xp = namespace(rgb)
    share = mean(weight) / (xp.sum(mean(weight), axis=-2, keepdims=True) + _FLOOR)
    axes = constant(rgb, _colour_axes)
    steps = _differences(axes @ log_change(rgb))
    keep = away_from_jumps(xp.sum(share[..., None] * steps, axis=-3))
    changes = integrate(steps * keep[..., None, :, :], rate_hz)
    light = integrate(_differences(light_change(background)) * keep, rate_hz)

    redness = suppress_motion(changes[..., 0, :], (axes @ light)[..., :1, :], LIGHT_FLOOR)
    colour = _without_leaks(redness, changes[..., 1, :], changes[..., 2, :], rate_hz)
    references = _stack_rows(light * (_MOTION_FLOOR / LIGHT_FLOOR), band_pass(motion, rate_hz, *BAND_HZ))
    darkness = suppress_motion(changes[..., 1, :], references, _MOTION_FLOOR)

    return colour + (darkness - colour) * _darkness_share(colour, darkness, weight, rate_hz)


def _darkness_share(colour: Array, darkness: Array, weight: Array, rate_hz: float) -> Array:
    """0 to 1 for each patch and moment: high where darkness is about as quiet as colour, and as a pulse."""
    xp = namespace(colour)

    def power(traces: Array) -> Array:
        return local_mean(traces * traces, rate_hz, _POWER_SECONDS)

    colour_power = power(colour) + _USUAL_PULSE**2
    own_excess = 0.5 * power(darkness) / colour_power
    # What the patches share, as a lamp, does not average out in fusion, so their means are compared too.
    trust = weight / colour_power
    trust = trust / (xp.sum(trust, axis=-2, keepdims=True) + _FLOOR)
    mean_colour, mean_darkness = (power(xp.sum(trust * part, axis=-2, keepdims=True)) for part in (colour, darkness))
    shared_excess = mean_darkness / (xp.minimum(mean_colour, 3 * _USUAL_PULSE**2) + _USUAL_PULSE**2)
    return 1 / (1 + (_BRIGHTNESS_DISTRUST * xp.maximum(own_excess, shared_excess)) ** 2)


def light_change(background: Array) -> Array:
    """The relative change of the background (..., 3, samples), or zeros where it is black or absent at any time."""
    xp = namespace(background)
    return xp.where(xp.min(background, axis=-1, keepdims=True) > 2, log_change(background), 0.0)


def integrate(steps: Array, rate_hz: float) -> Array:
    """The band-passed traces (..., samples) that have these differences (..., samples - 1)."""
    return transform(steps, constant(steps, _integrating_band_pass, steps.shape[-1] + 1, rate_hz))


def _colour_axes() -> NDArray[np.float64]:
    """Redness, darkness and warmth from R, G and B. Redness leans on red: blue is the noisiest in coded video."""
    return np.array([[0.8, -1.0, 0.2], [-0.3, -0.6, -0.1], [1.0, 0.0, -1.0]])


def _stack_rows(upper: Array, lower: Array) -> Array:
    """`concat` along the rows, which CuPy 13 lacks under that name."""
    rows = [part[..., row, :] for part in (upper, lower) for row in range(part.shape[-2])]
    return namespace(upper).stack(rows, axis=-2)


def _differences(traces: Array) -> Array:
    return traces[..., 1:] - traces[..., :-1]


def away_from_jumps(steps: Array) -> Array:
    """(..., 1, steps): 0 at and beside a jump of exposure, white balance or a keyframe in any axis, otherwise 1."""
    xp = namespace(steps)
    size = xp.abs(steps)
    jumps = xp.where(size > _STEP_SIZE * mean(size) + _STEP_FLOOR, xp.ones_like(size), 0.0)
    near = transform(xp.sum(jumps, axis=-2, keepdims=True), constant(steps, _neighbours, steps.shape[-1]))
    return 1 - xp.minimum(near, 1.0)


def _neighbours(count: int) -> NDArray[np.float64]:
    return np.eye(count, k=-1) + np.eye(count) + np.eye(count, k=1)


def _integrating_band_pass(samples: int, rate_hz: float) -> NDArray[np.float64]:
    """(samples - 1, samples): sums differences up again, and band-passes the result."""
    ramps = np.triu(np.ones((samples - 1, samples)), k=1)
    return np.asarray((ramps - mean(ramps)) @ band_pass_matrix(samples, rate_hz, *BAND_HZ, 4.0))


def _without_leaks(redness: Array, darkness: Array, warmth: Array, rate_hz: float) -> Array:
    """Redness, less its ridge regression on darkness and warmth in overlapping segments.

    The pulse is in all three. The ridge grows with what is left of redness, so only a disturbance much stronger
    than the pulse earns a large coefficient, and the pulse does not cancel itself.
    """
    xp = namespace(redness)
    tapers = constant(redness, hann_segments, redness.shape[-1], round(_SEGMENT_SECONDS * rate_hz / 2))
    pairs = (redness, redness), (redness, darkness), (redness, warmth), (darkness, darkness), (darkness, warmth)
    rr, rd, rw, dd, dw, ww = (transform(a * b, tapers) for a, b in (*pairs, (warmth, warmth)))
    left = rr
    for _ in range(3):
        d, w = dd + left / _BRIGHTNESS_LEAK**2 + _FLOOR, ww + left / _WARMTH_LEAK**2 + _FLOOR
        by_warmth = (rw - dw * rd / d) / xp.maximum(w - dw * dw / d, 1e-5 * w)
        by_darkness = (rd - dw * by_warmth) / d
        explained = by_darkness * (2 * rd - by_darkness * dd - 2 * by_warmth * dw)
        explained = explained + by_warmth * (2 * rw - by_warmth * ww)
        left = xp.maximum(rr - explained, 0.0)
    spread = transpose(tapers)
    return redness - transform(by_darkness, spread) * darkness - transform(by_warmth, spread) * warmth
