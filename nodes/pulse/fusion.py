"""One waveform from the pulse traces of many patches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pulse.blend import BAND_HZ
from rppg_engine.nodes.signal.filters import band_pass, local_mean

Floats = NDArray[np.float32]

_NOISE_SECONDS = 4.0
_NOISE_FLOOR = 0.3  # of the typical power, so that a patch which a codec has frozen cannot take over
_QUIET_EMPHASIS = 0.5


class Fusion(NamedTuple):
    waveform: Floats
    """(samples,): the sum of `parts`."""
    parts: Floats
    """(traces, samples): each trace, band-passed and weighted."""
    weights: Floats
    """(patches, samples)"""


def fuse(traces: Floats, visible: Floats, rate_hz: float) -> Fusion:
    """Weigh each trace (patches, samples), moment by moment, by its visible skin over its own power.

    Nearly all of a disturbed patch's power is noise, so this approaches inverse-variance weighting. A moment at
    which all patches are disturbed counts less than a quiet one. A trace that is not finite has no weight.
    """
    usable = np.isfinite(traces).all(axis=1, keepdims=True)
    passed = band_pass(np.where(usable, traces, 0), rate_hz, *BAND_HZ)
    power = local_mean(passed * passed, rate_hz, _NOISE_SECONDS)
    skin = visible * usable + 1e-9
    power += 1e-3 * (skin * power).sum() / skin.sum() + 1e-18
    typical = skin.sum() / (skin / power).sum()
    weights = skin / (power / typical + _NOISE_FLOOR)
    total = weights.sum(axis=0)
    weights *= (total / total.mean()) ** _QUIET_EMPHASIS / total
    parts = (weights if len(passed) > 1 else weights.sum(axis=0)) * passed
    return Fusion(parts.sum(axis=0), parts, weights)
