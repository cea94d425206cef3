"""Finding the old pulse in a stretch of the original, and reading how much of it the output still holds.

Both videos are read alike: in every cell of the survey, in blocks of cells and on each person's skin, by GREEN, POS
and CHROM and by movement across and down. Steps are `survey.cells`, (frames, SIDE, SIDE, 5).
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, median_filter
from scipy.signal.windows import tukey

from rppg_engine.nodes.pulse.extractors import chrom, green, pos
from rppg_engine.nodes.relight.survey import SIDE
from rppg_engine.nodes.signal.arrays import Floats

Signal: TypeAlias = NDArray[np.float64]

READINGS = ("GREEN", "POS", "CHROM", "motion across", "motion down")
_COLOUR, _MOTION = slice(0, 3), slice(3, 5)
_BAND_HZ = (0.7, 3.5)
_GRID_HZ = 30.0
_BINS_PER_LINE = 3
# Power ratios of a spectral line over the noise beside it. Noise alone passes a ratio r about once in e^r tries, so
# each suits its number of tries: one face at any rate; hundreds of places at any rate; those places at a known rate.
_ON_SKIN, _ANYWHERE, _READABLE = 8.0, 25.0, 12.0
# The most RMS that a pulse has, as a share of the colour and in units of the warp's reach. More is the scene.
_LARGEST = np.array([0.01, 0.02, 0.02, 0.5, 0.5])
# The least that counts: below it are rounding and the encoder's own rhythms.
_SMALLEST = np.array([2e-4, 2e-4, 2e-4, 0.02, 0.02])
_NOISE_SLOPES = np.array([2, 1, 1, 2, 2])
_MOST_RATES = 6
# The target hides a rate at which it has this share of its peak power.
_TARGET_SHARE = 0.1


class Level(NamedTuple):
    """The old pulse's RMS where it was clearest."""

    before: float
    after: float


class Leak(NamedTuple):
    """Where the output still shows a pulse best."""

    reading: str
    x: float
    y: float
    """As shares of the picture's width and height."""
    certain: bool
    """False if, in a long video, the scene's own movement would make such a line now and then."""


class Finding(NamedTuple):
    """One pulse in the original."""

    bpm: float
    clear: bool
    """False for the tallest line on a skin if noise could have made it."""
    colour: Level | None
    """As a share of the pixel value."""
    motion: Level | None
    """In units of the warp's reach."""
    checkable: bool
    """False if the target lies too near."""
    leak: Leak | None


def findings(
    times: Signal, before: Floats, after: Floats, written: Mapping[int, tuple[Signal, Floats]]
) -> list[Finding]:
    """The pulses in one stretch. `written` has each person's target (frames,) and skin (SIDE, SIDE)."""
    rate_hz = min(1 / float(np.median(np.diff(times))), _GRID_HZ)
    grid = np.arange(times[0], times[-1], 1 / rate_hz)
    hertz = np.arange(_BAND_HZ[0], min(_BAND_HZ[1], 0.45 * rate_hz), 1 / (_BINS_PER_LINE * np.ptp(grid)))
    if len(hertz) < 6 * _BINS_PER_LINE:
        return []
    skins = np.reshape([skin for _, skin in written.values()], (-1, SIDE * SIDE))
    regions = _regions(before, skins)
    targets = np.reshape([np.interp(grid, times, pulse) for pulse, _ in written.values()], (-1, len(grid)))
    was, left = (_readings(times, grid, steps, regions) for steps in (before, after))
    was, left = _power(was, rate_hz, hertz), _power(_without(left, targets), rate_hz, hertz)
    was_over, left_over = _over_noise(was, hertz), _over_noise(left, hertz)
    target_power = maximum_filter1d(_power(targets, rate_hz, hertz), _BINS_PER_LINE)
    hidden = target_power > _TARGET_SHARE * target_power.max(axis=-1, keepdims=True)
    hidden = (regions @ skins.T > 0.1) @ hidden
    on_skin = np.zeros((*was.shape[:2], 1), bool)
    on_skin[: len(skins), READINGS.index("POS")] = True
    present = (was_over > _ON_SKIN) & (was > _SMALLEST[:, None] ** 2)
    tallest = left >= 0.8 * left.max(axis=-1, keepdims=True)
    readable = tallest & (left_over > _READABLE) & (left > _SMALLEST[:, None] ** 2 / 4)
    leaking = left_over * (present & readable & ~hidden[:, None])

    peaks = (was == was.max(axis=-1, keepdims=True)) & (was < _LARGEST[:, None] ** 2)
    clearness = was_over / np.where(on_skin, _ON_SKIN, _ANYWHERE)
    # The tallest line on each person's skin is always followed up, however faint: it is what a reader would report.
    scores = clearness * (peaks & (on_skin | (present & (clearness >= 1))))
    found: list[Finding] = []
    while scores.any() and len(found) < _MOST_RATES:
        region, _, line = best = np.unravel_index(scores.argmax(), scores.shape)
        weights = (clearness * (present | on_skin) * (was < _LARGEST[:, None] ** 2))[..., line]
        levels = (_level(weights[:, kind], was[:, kind, line], left[:, kind, line]) for kind in (_COLOUR, _MOTION))
        bpm, clear = 60 * float(hertz[line]), bool(scores[best] >= 1)
        leak = (
            _leak(leaking[..., max(line - 1, 0) : line + 2].max(axis=-1), left[..., line], regions) if clear else None
        )
        found.append(Finding(bpm, clear, next(levels), next(levels), not hidden[region, line], leak))
        scores[..., max(line - 2 * _BINS_PER_LINE, 0) : line + 2 * _BINS_PER_LINE + 1] = 0
    return found


def _regions(steps: Floats, skins: Floats) -> Floats:
    """(regions, cells), each row adding up to 1: the skins, then squares of cells. Quiet cells count for more."""
    squares = []
    for side in (1, 2, 4, 8):
        starts = np.arange(0, SIDE - side + 1, max(side // 2, 1) if side > 2 else side)[:, None]
        runs = (np.arange(SIDE) >= starts) & (np.arange(SIDE) < starts + side)
        squares.append(np.kron(runs, runs))
    noise = (steps[..., 1] - steps[..., 0]).var(axis=0).ravel()
    weights = np.vstack([skins**2, *squares]) / (noise + np.median(noise) + 1e-10) + 1e-10
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _readings(times: Signal, grid: Signal, steps: Floats, regions: Floats) -> Signal:
    """(regions, readings, samples on `grid`)."""
    traces = np.cumsum(regions @ steps.reshape(len(times), SIDE * SIDE, -1), axis=0, dtype=np.float64)
    place = np.interp(grid, times, np.arange(len(times)))
    early = np.minimum(place.astype(int), len(times) - 2)
    even = np.moveaxis(traces[early] + (place - early)[:, None, None] * (traces[early + 1] - traces[early]), 0, -1)
    rgb, rate_hz = np.exp(even[:, _COLOUR]).astype(np.float32), float(1 / (grid[1] - grid[0]))
    return np.concatenate([np.stack([read(rgb, rate_hz) for read in (green, pos, chrom)], axis=1), even[:, _MOTION]], 1)


def _without(signals: Signal, targets: Signal) -> Signal:
    """Each target regressed out, at any delay and at a strength that may drift."""
    drifts = np.polynomial.legendre.legvander(np.linspace(-1, 1, signals.shape[-1]), 2).T
    shapes = np.concatenate([targets, np.gradient(targets, axis=-1)])
    columns = (shapes[:, None] * drifts).reshape(-1, signals.shape[-1])
    # Fitted on differences, in which slow changes no longer outweigh the pulse band.
    return np.asarray(signals - np.diff(signals) @ np.linalg.pinv(np.diff(columns), rtol=1e-4) @ columns)


def _power(signals: Signal, rate_hz: float, hertz: Signal) -> Signal:
    """(..., rates): the mean square of a sinusoid at each rate."""
    steps = np.diff(signals)
    taper = tukey(steps.shape[-1], 0.4)
    waves = np.exp(2j * np.pi * np.outer(np.arange(len(taper)), hertz / rate_hz)) * taper[:, None]
    waves = (waves - waves.mean(axis=0)) / (taper.sum() * 2 * np.sin(np.pi * hertz / rate_hz))
    return np.asarray(2 * ((steps @ waves.real) ** 2 + (steps @ waves.imag) ** 2))


def _over_noise(power: Signal, hertz: Signal) -> Signal:
    """Each rate's power over the mean power of noise there, which is 1 / ln 2 times its median."""
    # Noise falls off with the rate, in movement most. Left so, the low end of the band would always stand out.
    level = power * hertz ** _NOISE_SLOPES[:, None]
    nearby = median_filter(level, (1, 1, 11 * _BINS_PER_LINE), mode="mirror")
    return np.asarray(level * np.log(2) / (np.maximum(nearby, np.median(level, axis=-1, keepdims=True)) + 1e-20))


def _level(clearness: Signal, was: Signal, left: Signal) -> Level | None:
    best = np.unravel_index(clearness.argmax(), clearness.shape)
    return Level(float(np.sqrt(was[best])), float(np.sqrt(left[best]))) if clearness[best] else None


def _leak(over_noise: Signal, power: Signal, regions: Floats) -> Leak | None:
    _, reading = best = np.unravel_index(over_noise.argmax(), over_noise.shape)
    # The clearest region may be a wide one, in which the place itself is diluted.
    region = (power * (over_noise > 0))[:, reading].argmax()
    y, x = (np.indices((SIDE, SIDE)).reshape(2, -1) + 0.5) @ regions[region] / SIDE
    return Leak(READINGS[reading], float(x), float(y), over_noise[best] > _ANYWHERE) if over_noise[best] else None
