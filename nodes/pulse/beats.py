"""The beats of a pulse waveform, timed finer than a sample, each with the noise in its time."""

import math
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.signal.arrays import Doubles
from rppg_engine.nodes.signal.rows import at_places, padded

Counts = NDArray[np.intp]

TIMING_TOLERANCE = 0.05
"""Seconds within which a beat counts as well timed."""

_FINE_HZ = 100.0  # at least; straight lines between samples this close err by well under a millisecond
_HIGHEST_HZ = 5.5  # a camera's pulse holds only noise above this
_FINDING_HZ = 3.0  # the width of the gentler low-pass under which each upstroke is one peak of the slope
# Each upstroke is matched over this many seconds either side, times the root of the period. Anything from 0.2 to
# 0.45 gave the same RMSSD on the tuning people of `welltory` and `bidmc`; wider is a little less noisy.
_REACH = 0.39
_PLACES = np.linspace(-1, 1, 19)[1:-1]
_TAPER = np.cos(np.pi * _PLACES / 2) ** 2
_GRADIENT = np.gradient(np.eye(_PLACES.size), _PLACES[1] - _PLACES[0], axis=1)
_RIDGE = 1e-12 * np.eye(2)
# An interval costs this times its squared log ratio to the period, against a gain of about 2 for a beat. A premature
# beat and its pause then cost less than they gain, and a dicrotic wave more.
_STEADINESS = 4.0
_SHORTEST, _LONGEST = 0.45, 2.4  # periods between beats
_FEWEST = 8
# Makes the estimated noise match known noise, white to red, from 55 to 100 bpm. It is about the reach at 85 bpm: a
# longer reach takes in more of the noise, without more harm to the time.
_NOISE_SECONDS = 0.33
_HEAVY_TAILS = 2.0  # noise now and then makes another peak win; fitted on the tuning people's intervals


class Beats(NamedTuple):
    times: Doubles
    """Seconds from the first sample to each beat's peak. Its upstroke fixes the time, and the mean beat the delay."""
    noise: Doubles
    """The standard deviation of each time, in seconds."""
    intervals: Doubles
    """(beats - 1,) in seconds; NaN across a gap."""
    heights: Doubles
    """The steepness of each upstroke, against those about it."""

    @property
    def confidence(self) -> Doubles:
        """0 to 1: the estimated chance that each time is within `TIMING_TOLERANCE`."""
        deviations = TIMING_TOLERANCE / (_HEAVY_TAILS * self.noise + 1e-9)
        return np.array([math.erf(each / math.sqrt(2)) for each in deviations.tolist()])


NO_BEATS = Beats(*np.zeros((4, 0)))


def find_beats(waveform: NDArray[Any], rate_hz: float, bpm: float | Doubles) -> Beats:
    """The beats of a waveform (samples,) with blood volume up and NaN in its gaps, at about `bpm` (samples,)."""
    return beats_of_each(waveform[None], rate_hz, bpm)[0]


def beats_of_each(waveforms: NDArray[Any], rate_hz: float, bpm: float | Doubles) -> list[Beats]:
    """`find_beats` for (waveforms, samples). Fewer than eight beats give none."""
    missing, found = ~np.isfinite(waveforms), [NO_BEATS] * len(waveforms)
    if missing.all():
        return found
    known = np.where(missing, 0, waveforms)
    level = known.sum(axis=1, keepdims=True) / np.maximum((~missing).sum(axis=1, keepdims=True), 1)
    finer = math.ceil(_FINE_HZ / rate_hz)
    slope, rounded = _slopes((known - level) * ~missing, rate_hz, finer)
    periods = np.broadcast_to(60 / bpm, waveforms.shape)
    missing[:, [0, -1]] = True
    gaps_before = missing.cumsum(axis=1)
    chosen = {row: at for row, at in _upstrokes(rounded, periods, gaps_before, rate_hz).items() if len(at) >= _FEWEST}
    if chosen:
        (peaks, real), rows = padded([*chosen.values()]), np.array([*chosen])
        at = rows[:, None], peaks
        timed = _timed(slope[rows], finer * rate_hz, peaks / rate_hz, real, periods[at], gaps_before[at])
        for (row, own), times, noise, intervals, heights in zip(chosen.items(), *timed, strict=True):
            count = len(own)
            found[row] = Beats(times[:count], noise[:count], intervals[: count - 1], heights[:count])
    return found


def _slopes(waveforms: Doubles, rate_hz: float, finer: int) -> tuple[Doubles, Doubles]:
    """Each waveform's slope on a finer grid, and a smoother slope on its own."""
    samples = waveforms.shape[1]
    size = 256 * (samples // 256 + 2)
    hz = np.fft.rfftfreq(size, 1 / rate_hz)
    spectrum = np.fft.rfft(waveforms, size) * 1j * hz
    slope = np.fft.irfft(spectrum / (1 + (hz / _HIGHEST_HZ) ** 12), finer * size)[:, : finer * samples]
    return slope, np.fft.irfft(spectrum * np.exp(-0.5 * (hz / _FINDING_HZ) ** 2))[:, :samples]


def _upstrokes(slopes: Doubles, periods: Doubles, gaps_before: Counts, rate_hz: float) -> dict[int, list[int]]:
    """By row, the sample of each beat whose upstroke is clear of the gaps and the ends."""
    last, inner = slopes.shape[1] - 1, slopes[:, 1:-1]
    strength = slopes / np.sqrt(_running_mean(slopes**2, round(1.5 * rate_hz), last) + 1e-30)
    rows, peaks = np.nonzero((inner > np.maximum(slopes[:, :-2], 0)) & (inner >= slopes[:, 2:]))
    at = rows, peaks = rows, peaks + 1
    reach = np.ceil(_REACH * np.sqrt(periods[at]) * rate_hz).astype(np.intp)
    before, after = (gaps_before[rows, end] for end in (np.maximum(peaks - reach, 0), np.minimum(peaks + reach, last)))
    columns = (rows, peaks, (peaks >= reach) & (before == after), peaks / rate_hz, strength[at], periods[at])
    upstrokes = {}
    for row, candidates in groupby(zip(*(each.tolist() for each in columns), strict=True), itemgetter(0)):
        _, samples, whole, *scored = zip(*candidates, strict=True)
        upstrokes[row] = [samples[index] for index in _steadiest(*scored) if whole[index]]
    return upstrokes


def _timed(
    slopes: Doubles, rate_hz: float, times: Doubles, real: NDArray[np.bool_], periods: Doubles, gaps_before: Counts
) -> Beats:
    """`Beats` with a first axis, from each one's rough time, period and count of earlier gaps (rows, beats).

    Each upstroke's slope is matched to the mean one. A narrow filter about the rate would be less noisy, but it
    averages neighbouring beats and so smooths the variability away.
    """
    reach, last = _REACH * np.sqrt(periods), real.sum(axis=1, keepdims=True) - 1
    for _ in range(4):
        places = (times[..., None] + reach[..., None] * _PLACES) * rate_hz
        upstrokes = at_places(slopes[:, None], places)
        shape = np.vecmat(real / np.sqrt(upstrokes**2 @ _TAPER + 1e-30), upstrokes) / (last + 1)
        basis = np.stack([shape, shape @ _GRADIENT], axis=1)
        fits = upstrokes @ np.linalg.solve((basis * _TAPER) @ basis.mT + _RIDGE, basis * _TAPER).mT
        usual = _running_mean(np.abs(fits[..., 0]), 3, last) + 1e-30
        times = times - reach * np.clip(fits[..., 1] / np.maximum(fits[..., 0], 0.3 * usual), -0.2, 0.2)

    intervals = np.where(real[:, 1:] & (np.diff(gaps_before) == 0), np.diff(times), np.nan)
    misfits = (upstrokes - fits @ basis) / usual[..., None]
    noise = _timing_noise(fits[..., 0] / usual, misfits, basis, intervals / periods[:, 1:] - 1, real)
    heights = fits[..., 0] / (_running_mean(np.abs(fits[..., 0]), 10, last) + 1e-30)
    return Beats(times + reach * _top(shape.cumsum(axis=1)), _NOISE_SECONDS * noise, intervals, heights)


def _steadiest(at: Sequence[float], strengths: Sequence[float], periods: Sequence[float]) -> list[int]:
    """The candidates that are strongest together, at intervals near the period (after Ellis 2007, for music)."""
    scores, before = list[float](), list[int]()
    behind, best_behind = 0, -1
    for index, (strength, period) in enumerate(zip(strengths, periods, strict=True)):
        while at[index] - at[behind] > _LONGEST * period:
            best_behind = behind if best_behind < 0 or scores[behind] > scores[best_behind] else best_behind
            behind += 1
        best, link = (scores[best_behind] - _STEADINESS, best_behind) if best_behind >= 0 else (0.0, -1)
        for other in range(behind, index):
            ratio = (at[index] - at[other]) / period
            if ratio > _SHORTEST and (score := scores[other] - _STEADINESS * math.log(ratio) ** 2) > best:
                best, link = score, other
        scores.append(best + strength)
        before.append(link)
    chosen, index = [], scores.index(max(scores))
    while index >= 0:
        chosen.append(index)
        index = before[index]
    return chosen[::-1]


def _timing_noise(
    heights: Doubles, misfits: Doubles, basis: Doubles, stretches: Doubles, real: NDArray[np.bool_]
) -> Doubles:
    """The deviation of each beat's time, in `_NOISE_SECONDS`, from what else noise did to the beat.

    Noise moves a beat about as much as it changes its height or its shape, whatever the heart's own variability.
    What the intervals either side explain of those is the heart's doing, and is left out.
    """
    count = real.sum(axis=1, keepdims=True)
    around = np.zeros((len(heights), heights.shape[1] + 1))
    around[:, 1:-1] = np.clip(np.nan_to_num(stretches), -0.5, 0.5)
    early, late = around[:, :-1], around[:, 1:]
    causes = np.stack([np.ones_like(early), early, late, early**2, late**2], axis=-1)
    misfit = _running_mean(misfits**2 @ _TAPER, 1, count - 1)
    least = misfit.min(axis=1, keepdims=True, where=real, initial=np.inf)
    weighted = (causes * (real / (misfit + least + 1e-30))[..., None]).mT
    gram, effects = weighted @ causes, np.concatenate([heights[..., None], misfits], axis=-1)
    left = effects - causes @ np.linalg.solve(gram + 1e-6 * gram[:, :1, :1] * np.eye(5), weighted @ effects)
    # Heights also drift with each breath, so only their second differences count, as in the RMSSD.
    bends = np.take_along_axis(np.diff(left[..., 0], 2), np.clip(np.arange(-1, real.shape[1] - 1), 0, count - 3), 1)
    by_height, by_shape = bends**2 / 6 * (basis[:, :1] ** 2 @ _TAPER), left[..., 1:] ** 2 @ _TAPER
    variance = (by_height + 2 * by_shape) / (3 * basis[:, 1:] ** 2 @ _TAPER + 1e-30) * count / (count - 5)
    return np.sqrt(_running_mean(variance, 1, count - 1))


def _top(values: Doubles) -> Doubles:
    """(rows, 1): where each running sum of a slope at `_PLACES` peaks."""
    at = np.clip(values.argmax(axis=1, keepdims=True), 1, values.shape[1] - 2)
    left, top, right = np.take_along_axis(values, at + np.arange(-1, 2), 1).T[..., None]
    between = np.clip((right - left) / (2 * (2 * top - left - right) + 1e-30), -1, 1)
    return np.asarray(_PLACES[at] + (0.5 + between) * (_PLACES[1] - _PLACES[0]))


def _running_mean(values: Doubles, half: int, last: int | Counts) -> Doubles:
    """Of each row (rows, items), held level before its first item and after its `last`."""
    places = np.minimum(np.maximum(np.arange(-half, values.shape[1] + half), 0), last)
    wide = values[np.arange(len(values))[:, None], places]
    means = np.convolve(wide.ravel(), [1 / (2 * half + 1)] * (2 * half + 1), "same")
    return means.reshape(wide.shape)[:, half:-half]
