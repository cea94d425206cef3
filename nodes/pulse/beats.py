"""The beats of a pulse waveform, timed finer than a sample, each with the noise in its time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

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
    """The beats of a waveform (samples,) with blood volume up and NaN in its gaps, at about `bpm` (samples,).

    Each upstroke's slope is matched to the mean one. A narrow filter about the rate would be less noisy, but it
    averages neighbouring beats and so smooths the variability away. Fewer than eight beats give none.
    """
    grid, missing = np.arange(waveform.size) / rate_hz, ~np.isfinite(waveform)
    if missing.all():
        return NO_BEATS
    periods = np.broadcast_to(60 / bpm, grid.shape)
    fine, slope, rounded = _slopes(np.where(missing, 0, waveform - waveform[~missing].mean()), rate_hz)
    strength = rounded / np.sqrt(_running_mean(rounded**2, round(1.5 * rate_hz)) + 1e-30)
    peaks = 1 + np.flatnonzero((rounded[1:-1] > np.maximum(rounded[:-2], 0)) & (rounded[1:-1] >= rounded[2:]))
    peaks = peaks[_steadiest(grid[peaks], strength[peaks], periods[peaks])]

    reach = _REACH * np.sqrt(periods[peaks])
    gaps_before = np.cumsum(np.r_[1, missing[1:-1], 1])
    ends = np.clip(peaks + np.outer([-1, 1], np.ceil(reach * rate_hz).astype(int)), -1, grid.size - 1)
    whole = (ends[0] >= 0) & (gaps_before[ends[0]] == gaps_before[ends[1]])
    peaks, reach = peaks[whole], reach[whole]
    if peaks.size < _FEWEST:
        return NO_BEATS

    times, offsets = grid[peaks], reach[:, None] * _PLACES
    for _ in range(4):
        upstrokes = np.interp(times[:, None] + offsets, fine, slope)
        shape = (upstrokes / np.sqrt(upstrokes**2 @ _TAPER + 1e-30)[:, None]).mean(axis=0)
        basis = np.stack([shape, np.gradient(shape, _PLACES[1] - _PLACES[0])])
        fits = upstrokes @ np.linalg.solve((basis * _TAPER) @ basis.T + 1e-12 * np.eye(2), basis * _TAPER).T
        usual = _running_mean(np.abs(fits[:, 0]), 3) + 1e-30
        times = times - reach * np.clip(fits[:, 1] / np.maximum(fits[:, 0], 0.3 * usual), -0.2, 0.2)

    intervals = np.where(np.diff(gaps_before[peaks]) == 0, np.diff(times), np.nan)
    misfits = (upstrokes - fits @ basis) / usual[:, None]
    noise = _NOISE_SECONDS * _timing_noise(fits[:, 0] / usual, misfits, basis, intervals / periods[peaks[1:]] - 1)
    heights = fits[:, 0] / (_running_mean(np.abs(fits[:, 0]), 10) + 1e-30)
    return Beats(times + reach * _top(np.cumsum(shape)), noise, intervals, heights)


def _slopes(waveform: Doubles, rate_hz: float) -> tuple[Doubles, Doubles, Doubles]:
    """A fine grid, the waveform's slope on it, and a smoother slope on the waveform's own grid."""
    size, finer = 256 * (waveform.size // 256 + 2), math.ceil(_FINE_HZ / rate_hz)
    hz = np.fft.rfftfreq(size, 1 / rate_hz)
    spectrum = np.fft.rfft(waveform, size) * 1j * hz
    slope = np.fft.irfft(spectrum / (1 + (hz / _HIGHEST_HZ) ** 12), finer * size)[: finer * waveform.size]
    rounded = np.fft.irfft(spectrum * np.exp(-0.5 * (hz / _FINDING_HZ) ** 2))[: waveform.size]
    return np.arange(slope.size) / (finer * rate_hz), slope, rounded


def _steadiest(times: Doubles, strengths: Doubles, periods: Doubles) -> list[int]:
    """The candidates that are strongest together, at intervals near the period (after Ellis 2007, for music)."""
    at, scores, before = times.tolist(), list[float](), list[int]()
    behind, best_behind = 0, -1
    for index, (strength, period) in enumerate(zip(strengths.tolist(), periods.tolist(), strict=True)):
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
    chosen, index = [], int(np.argmax(scores)) if scores else -1
    while index >= 0:
        chosen.append(index)
        index = before[index]
    return chosen[::-1]


def _timing_noise(heights: Doubles, misfits: Doubles, basis: Doubles, stretches: Doubles) -> Doubles:
    """The deviation of each beat's time, in `_NOISE_SECONDS`, from what else noise did to the beat.

    Noise moves a beat about as much as it changes its height or its shape, whatever the heart's own variability.
    What the intervals either side explain of those is the heart's doing, and is left out.
    """
    stretches = np.clip(np.nan_to_num(stretches), -0.5, 0.5)
    early, late = np.r_[0, stretches], np.r_[stretches, 0]
    causes = np.stack([np.ones_like(early), early, late, early**2, late**2], axis=1)
    misfit = _running_mean(misfits**2 @ _TAPER, 1)
    weighted = causes / (misfit + misfit.min() + 1e-30)[:, None]
    gram, effects = weighted.T @ causes, np.column_stack([heights, misfits])
    left = effects - causes @ np.linalg.solve(gram + 1e-6 * gram[0, 0] * np.eye(5), weighted.T @ effects)
    # Heights also drift with each breath, so only their second differences count, as in the RMSSD.
    by_height = np.pad(np.diff(left[:, 0], 2), 1, "edge") ** 2 / 6 * (basis[0] ** 2 @ _TAPER)
    by_shape = left[:, 1:] ** 2 @ _TAPER
    variance = (by_height + 2 * by_shape) / (3 * basis[1] ** 2 @ _TAPER + 1e-30) * heights.size / (heights.size - 5)
    return np.sqrt(_running_mean(variance, 1))


def _top(values: Doubles) -> float:
    """Where the running sum of a slope at `_PLACES` peaks."""
    at = int(np.clip(values.argmax(), 1, values.size - 2))
    left, top, right = values[at - 1 : at + 2]
    between = np.clip((right - left) / (2 * (2 * top - left - right) + 1e-30), -1, 1)
    return float(_PLACES[at] + (0.5 + between) * (_PLACES[1] - _PLACES[0]))


def _running_mean(values: Doubles, half: int) -> Doubles:
    places = np.clip(np.arange(-half, values.size + half), 0, values.size - 1)
    return np.convolve(values[places], np.full(2 * half + 1, 1 / (2 * half + 1)), "valid")
