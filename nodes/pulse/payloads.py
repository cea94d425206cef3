"""What the pulse stage hands on."""

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Payload
from rppg_engine.nodes.signal.payloads import Array, Place


class Pulse(Payload):
    """An extractor's output on its window's time grid, blood volume up."""

    traces: Array
    """(patches, samples), or one fused trace. In relative change of the colour levels, or any larger unit."""
    shares: Array | None = None
    """(patches, samples): how much each trace counts. Without them, each is weighted by its own noise."""
    views: Array | None = None
    """(2, samples): the pulse as the skin's darkness alone shows it, and as its redness does."""


class HeartRate(Payload):
    """The reading of one window."""

    bpm: float | None
    """None where the signal does not support a rate."""
    status: str
    """`ok`, or why there is no rate."""
    quality: float
    """0 to 1: the estimated chance that `candidate_bpm` is within 5 bpm."""
    candidate_bpm: float
    """The best guess even when it is withheld. It is never shown as a reading."""
    waveform: NDArray[np.float32]
    """(samples,): the fused pulse, blood volume up, ending one sample before the tick's time."""
    rate_hz: float
    place: Place | None = None
    """That of the window."""
    evidence: NDArray[np.float32] | None = None
    """What this window alone says of each rate, for `pooling.pool_both_ways`."""


class Variability(Payload):
    """Beat times and heart-rate variability over a longer window."""

    rmssd_ms: float
    sdnn_ms: float
    beat_times: tuple[float, ...]
    """Media time of each beat, in seconds."""
