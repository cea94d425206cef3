"""How strongly each kind of trace speaks for each breathing rate."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rppg_engine.nodes.breathing.shoulders import RATE_HZ
from rppg_engine.nodes.signal.arrays import Doubles, Floats, mean, transform

_BINS = np.arange(1.0, 60.1, 0.5)
RATES = _BINS[(_BINS >= 4) & (_BINS <= 46)]
"""Breaths a minute. They reach beyond those that are reported, so that a rate out of range is seen as such."""

_SEGMENT_SECONDS = 30.0  # three of the slowest breaths; a rate rarely holds for much longer
# The amplitude that is too small to mean anything, for the five traces of movement and then for the other kinds:
# 0.05 mm on an adult, a twentieth of a usual pulse, half a percent of a beat's height, and a millisecond.
_FLOORS = np.array([3e-4, 3e-4, 3e-4, 3e-4, 3e-4, 5e-5, 5e-3, 1e-3])
_MAYER_WAVES = 8.5  # a minute; blood pressure's own rhythm modulates the pulse up to here, and is no breath
_AT, _HALF, _TWICE = (np.rint(2 * np.minimum(factor * RATES, _BINS[-1]) - 2).astype(int) for factor in (1, 0.5, 2))


class Evidence(NamedTuple):
    """There are four kinds of trace: the movement with the clearest line, colour, the beats' heights and intervals."""

    table: Doubles
    """(stretches, rates, 27): what the net in `rate.py` reads."""
    power: Doubles
    """(stretches, kinds, rates): the spectrum of each kind's level."""
    prominence: Doubles
    """(stretches, kinds, rates): the logarithm of each line's power over that of its flanks; 0 or more."""
    shoulders_over_head: Doubles
    """(stretches, rates): the logarithm of the power in the shoulders over that in the head."""


def evidence_of(traces: Floats) -> Evidence:
    """`traces` (stretches, 7, samples) are from `all_traces`, with NaN in gaps."""
    seconds = np.isfinite(traces[:, :1]).sum(axis=2, keepdims=True) / RATE_HZ
    changes = np.nan_to_num(traces.astype(np.float64))
    # The shoulders against the head, which a shaking camera leaves alone. With no shoulders in view it is the head's
    # own rise. That never competes by itself, since a sway of the head can be more regular than breaths are.
    changes = np.insert(changes, 3, changes[:, :3].mean(axis=1) - changes[:, 3], axis=1)
    changes -= mean(changes)
    # A shift in the seat is a few large steps, which would otherwise flood every rate.
    limit, samples = 3 * mean(np.abs(changes)), changes.shape[2]
    size = min(samples, round(_SEGMENT_SECONDS * RATE_HZ))
    starts = np.linspace(0, samples - size, 1 + -(-(samples - size) // 25)).astype(int)
    segments = sliding_window_view(np.clip(changes, -limit, limit), size, axis=2)[:, :, starts]
    waves, line, below, above, lobe = _bases(size)
    power = (transform(segments - mean(segments), waves) ** 2).mean(axis=2)
    step = (2 * np.sin(np.pi * _BINS / 60 / RATE_HZ)) ** 2
    power = power[..., : _BINS.size] + power[..., _BINS.size :]
    floored = power + _FLOORS[:, None] ** 2 * step

    lines = floored @ line
    seen = np.minimum(power @ line / lines * 2, 1)
    over_below, over_above = (seen * np.clip(np.log(lines / (floored @ flank)), -1, 4) for flank in (below, above))
    prominence = np.maximum(over_below + over_above, 0) / 2
    # Between the spectrum of the levels, which drift rules, and that of their changes, which harmonics rule.
    tilt = (_BINS >= 3) * _BINS**-1.5
    share = -np.log(1 - 0.95 * (power * tilt) @ lobe / (floored @ tilt)[..., None])
    at_rate = [each[..., _AT] for each in (over_below, over_above, share)]
    terms = np.stack([*at_rate, prominence[..., _HALF], prominence[..., _TWICE], share[..., _HALF]], axis=2)
    terms[:, 5:, :3, RATES < _MAYER_WAVES] = 0
    terms[~changes[:, 6:].any(axis=(1, 2)), 5] = 0  # Without a pulse, a rhythm in the colour is the light's.
    clearest = (prominence * np.sqrt(share))[:, :4, _AT].max(axis=2).argmax(axis=1)
    kinds = np.arange(len(traces))[:, None], [[movement, 5, 6, 7] for movement in clearest]
    shoulders_over_head = np.clip(np.log(lines[:, :3].max(axis=1) / lines[:, 4]), -3, 3)[:, _AT]
    common = np.broadcast_arrays(shoulders_over_head[:, None], np.log(RATES / 16), np.log(seconds / _SEGMENT_SECONDS))
    table = np.concatenate([terms[kinds].reshape(len(traces), -1, RATES.size), *common], axis=1).mT
    return Evidence(table, (power / step)[kinds][..., _AT], prominence[kinds][..., _AT], shoulders_over_head)


@lru_cache(maxsize=4)
def _bases(size: int) -> tuple[Doubles, Doubles, Doubles, Doubles, Doubles]:
    """Tapered cosines and sines (size, 2 bins); (bins, bins) means over a line and its flanks; a line's sum."""
    taper = np.sin(np.pi * (np.arange(size) + 0.5) / size)
    phases = 2 * np.pi * np.outer(np.arange(size) / RATE_HZ, _BINS / 60)
    waves = np.hstack([np.cos(phases), np.sin(phases)]) * (2 * taper / taper.sum())[:, None]
    apart = (_BINS[:, None] - _BINS) * (size / RATE_HZ / _SEGMENT_SECONDS)  # in breaths a minute at full length
    line = np.exp(-0.5 * apart**2)
    # A flank that lies off the scale is replaced by the line itself, which makes it no evidence.
    below, above = (((side * apart >= 3.5) & (side * apart <= 10)) + 1e-6 * line for side in (-1, 1))
    return (
        waves,
        line / line.sum(axis=0),
        below / below.sum(axis=0),
        above / above.sum(axis=0),
        (abs(apart) <= 2.5).astype(np.float64),
    )
