"""Weighing the patches of an extractor that does not weigh them itself."""

import numpy as np

from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.filters import band_pass, local_mean

_BAND_HZ = (0.5, 4.0)
_NOISE_SECONDS = 4.0
_NOISE_FLOOR = 0.3  # of the typical power, so that a patch which a codec has frozen cannot take over
_QUIET_EMPHASIS = 0.5


def weigh(traces: Floats, visible: Floats, rate_hz: float) -> tuple[Floats, Floats]:
    """The band-passed traces, and each one's share: moment by moment, its visible skin over its own power.

    All are (..., patches, samples); `traces` may have one patch that stands for all. Nearly all of a disturbed patch's
    power is noise, so this approaches inverse-variance weighting. A moment at which all patches are disturbed counts
    less than a quiet one. A trace that is not finite has no weight.
    """

    def total(values: Floats) -> Floats:
        return np.asarray(values.sum(axis=(-2, -1), keepdims=True))

    usable = np.isfinite(traces).all(axis=-1, keepdims=True)
    passed = band_pass(np.where(usable, traces, 0), rate_hz, *_BAND_HZ)
    power = local_mean(passed * passed, rate_hz, _NOISE_SECONDS)
    skin = visible * usable + np.float32(1e-9)
    power += 1e-3 * total(skin * power) / total(skin) + 1e-18
    shares = skin / (power * (total(skin / power) / total(skin)) + _NOISE_FLOOR)
    moments = shares.sum(axis=-2, keepdims=True)
    shares *= (moments / moments.mean(axis=-1, keepdims=True)) ** _QUIET_EMPHASIS / moments
    return np.broadcast_to(passed, shares.shape), shares
