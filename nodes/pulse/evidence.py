"""The nets that turn a window's features into the chance of each rate, and of each reason for there being none.

Their layers are the same at every rate, and see the rates nearby and those in a simple ratio to it.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pulse.features import BY_RATE, OVERALL
from rppg_engine.nodes.pulse.layers import Sizes, Weights, dense, hidden, rectified
from rppg_engine.nodes.pulse.spectrum import RATE_STEP, RATES
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import Array, namespace

CAUSES = (Status.LOW_QUALITY, Status.FLICKER, Status.MOTION, Status.IRREGULAR)
"""The outcomes that follow the rates in an array of chances."""
OUTCOMES = len(RATES) + len(CAUSES)
POOLED_BY_RATE, POOLED_OVERALL = 8, 14

_SHIFTS, _RATIOS = (-6, -3, -1, 1, 3, 6), (1 / 3, 1 / 2, 2 / 3, 3 / 2, 2, 3)
_VIEWS = len(_SHIFTS) + len(_RATIOS)
_SHOWN = 5  # channels that other rates see
_SHAPES = {"window": (BY_RATE, OVERALL, 32, 3), "pool": (POOLED_BY_RATE, POOLED_OVERALL, 16, 1)}


def _sizes(net: str) -> Sizes:
    by_rate, overall, width, blocks = _SHAPES[net]
    sizes = {"in": (by_rate, width), "overall": (overall, width), "rate.out": (width, 1)}
    sizes |= {"cause": (2 * width, width), "cause.out": (width, len(CAUSES))}
    for block in range(blocks):
        sizes |= {f"{block}.near": (width + _VIEWS * _SHOWN, width), f"{block}.all": (2 * width, width)}
        sizes |= {f"{block}.back": (width, width)}
    return {f"{net}.{name}": size for name, size in sizes.items()}


SIZES = _sizes("window") | _sizes("pool")


def window_evidence(by_rate: Array, overall: Array, weights: Weights) -> Array:
    """Log chances (windows, OUTCOMES) from each window alone. The features are as `describe` gives them."""
    return log_chances(_logits("window", by_rate[..., :BY_RATE], overall, weights))


def pooled_evidence(own: Array, by_rate: Array, overall: Array, weights: Weights) -> Array:
    """Log chances (windows, OUTCOMES): each window's `own`, corrected by what the windows around it showed."""
    return log_chances((own + _logits("pool", by_rate, overall, weights)) * weights["sharpness"][0, 0])


def log_chances(logits: Array) -> Array:
    xp = namespace(logits)
    logits = logits - xp.max(logits, axis=-1, keepdims=True)
    return logits - xp.log(xp.sum(xp.exp(logits), axis=-1, keepdims=True))


def _logits(net: str, by_rate: Array, overall: Array, weights: Weights) -> Array:
    xp = namespace(by_rate)

    def summary(state: Array) -> Array:
        return xp.concat([xp.mean(state, axis=1), xp.max(state, axis=1)], axis=-1)

    state = rectified(dense(by_rate, weights, f"{net}.in") + dense(overall, weights, f"{net}.overall")[:, None, :])
    for block in range(_SHAPES[net][3]):
        shown = xp.concat([state[..., :_SHOWN], 0 * state[:, :1, :_SHOWN]], axis=1)
        views = xp.reshape(xp.take(shown, xp.asarray(_views()), axis=1), (*state.shape[:2], -1))
        near = dense(xp.concat([state, views], axis=-1), weights, f"{net}.{block}.near")
        mixed = rectified(near + dense(summary(state), weights, f"{net}.{block}.all")[:, None, :])
        state = state + dense(mixed, weights, f"{net}.{block}.back")
    causes = dense(hidden(summary(state), weights, f"{net}.cause"), weights, f"{net}.cause.out")
    return xp.concat([dense(state, weights, f"{net}.rate.out")[..., 0], causes], axis=-1)


@cache
def _views() -> NDArray[np.int64]:
    """(rates * views,): the bins that each bin sees. One past the last stands for any beyond the ends."""
    rates = np.column_stack([RATES[:, None] + RATE_STEP * np.array(_SHIFTS), np.outer(RATES, _RATIOS)])
    bins = np.rint((rates - RATES[0]) / RATE_STEP).astype(np.int64).ravel()
    return np.where((bins >= 0) & (bins < len(RATES)), bins, len(RATES))
