"""RMSSD and SDNN of a run of beats, less what timing noise adds, or why they cannot be given."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rppg_engine.nodes.pulse.beats import Beats
from rppg_engine.nodes.records.statuses import Status

TOLERANCE_SHARE = 0.15
"""An RMSSD is given only if it should be within this share of the truth, or within the tolerance in ms."""
TOLERANCE_MS = 6.0
HARMLESS_NOISE_MS = 8.0
"""Noise that would give a steady heart this RMSSD stays within the tolerance, once its estimate is taken out."""

_FEWEST = 9  # successive differences: about ten seconds, the shortest stretch in use for RMSSD
_DISTURBED = 2.5  # a beat with this many times the median noise is left out, unless it is within `_MOST_NOISE`
# Against the median about it, an interval this far off has a missed or false beat. A healthy heart can come close.
_IRREGULAR = 0.4
_PREMATURE, _PAUSE = -0.2, 0.1  # a premature beat makes a short interval and then a long one
_IRREGULAR_SHARE = 0.01
_MOST_NOISE = 0.012  # seconds, in the median beat; beyond it wrong peaks win, and the noise's estimate falls short
_NOISE_DOUBT = 0.25  # the deviation of the noise's estimated variance, as a share; measured on the tuning people
_DEVIATIONS = 1.7  # between the estimate and any truth beyond the tolerance


class Spread(NamedTuple):
    status: str
    """`ok`, `too_short`, `low_quality` or `irregular`."""
    rmssd_ms: float | None = None
    sdnn_ms: float | None = None


def spread_of(beats: Beats, seconds: float, harmless_ms: float = HARMLESS_NOISE_MS) -> Spread:
    """The variability of `beats`, which stand for a stretch of `seconds`.

    Independent timing noise of variance v adds 6 v to the squared RMSSD and 2 v to the squared SDNN, so those are
    taken out. What remains is uncertain by the noise and by the beats that are missing, and that decides the status.
    """
    known = np.isfinite(beats.intervals)
    if known.sum() <= _FEWEST:
        return Spread(Status.TOO_SHORT if seconds < 15 else Status.LOW_QUALITY)
    usual_noise = float(np.median(beats.noise))
    if usual_noise > max(_MOST_NOISE, harmless_ms / 1000 / math.sqrt(6)):
        return Spread(Status.LOW_QUALITY)
    period = float(np.median(beats.intervals[known]))
    calm = beats.noise <= max(_DISTURBED * usual_noise, _MOST_NOISE)
    timed = known & calm[1:] & calm[:-1]
    intervals = np.where(known, beats.intervals, period)
    around = np.sort(sliding_window_view(np.pad(intervals, 4, "reflect"), 9))[:, 4]
    departures = intervals / around - 1
    premature = (departures[:-1] < _PREMATURE) & (departures[1:] > _PAUSE)
    normal = timed & (np.abs(departures) <= _IRREGULAR) & ~np.r_[premature, False] & ~np.r_[False, premature]
    pairs = normal[1:] & normal[:-1]
    count = int(pairs.sum())
    irregular = timed.sum() - normal.sum() > _IRREGULAR_SHARE * timed.sum()
    if irregular or count < _FEWEST:
        return Spread(Status.IRREGULAR if irregular else Status.LOW_QUALITY)

    noise = float(np.convolve((1000 * beats.noise) ** 2, [1, 4, 1], "valid")[pairs].mean())
    square = max(float(np.mean((1000 * np.diff(intervals)[pairs]) ** 2)) - noise, 0.0)
    # Any stretch loses about three differences at its ends.
    unseen = max(1 - (count + 3) * period / seconds, 0.0)
    rmssd = math.sqrt(square)
    tolerance = max(TOLERANCE_MS, TOLERANCE_SHARE * rmssd)
    noise_at_stake = noise if noise > harmless_ms**2 else 0.0
    for rival in (each**2 for each in (rmssd - tolerance, rmssd + tolerance) if each > 0):
        # The variance of a mean of `count` squares. Neighbouring differences share beats, which raises it.
        doubt = (5 * rival * noise_at_stake + 4 * noise_at_stake**2 + 2 * unseen * square**2) / count
        doubt += (_NOISE_DOUBT * noise_at_stake) ** 2
        if (square - rival) ** 2 < _DEVIATIONS**2 * doubt:
            return Spread(Status.LOW_QUALITY)
    return Spread(Status.OK, rmssd, math.sqrt(max(float(np.var(1000 * intervals[normal], ddof=1)) - noise / 3, 0.0)))
