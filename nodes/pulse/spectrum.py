"""The rates that are considered, and a waveform's spectrum over them."""

import numpy as np
from numpy.typing import NDArray

BPM_RANGE = (39.0, 210.0)
"""The rates that are reported."""
RATE_STEP = 2.0
RATES = np.arange(26.0, 250.0, RATE_STEP)
"""The rate of each bin. They reach further, so that a line outside the range is seen as such."""

_TAPERED_SHARE = 0.2


def fourier_basis(samples: int, rate_hz: float, bpm: NDArray[np.float64]) -> NDArray[np.complex128]:
    """(samples, rates), scaled so that a sinusoid's line has its RMS.

    Only the ends are tapered, so that a peak stands for the mean rate over the window and not for its middle.
    """
    place = (np.arange(samples) + 0.5) / samples
    taper = np.sin(np.pi / 2 * np.minimum(np.minimum(place, 1 - place) / (_TAPERED_SHARE / 2), 1)) ** 2
    waves = np.exp(-2j * np.pi * np.outer(np.arange(samples) / rate_hz, bpm / 60))
    return np.asarray(waves * (np.sqrt(2) * taper / taper.sum())[:, None])
