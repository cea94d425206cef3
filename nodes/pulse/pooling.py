"""Letting the windows around one help to choose its rate, and to trust it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rppg_engine.nodes.pulse.evidence import CAUSES, OUTCOMES, pooled_evidence, window_evidence
from rppg_engine.nodes.pulse.layers import Weights
from rppg_engine.nodes.pulse.spectrum import BPM_RANGE, RATE_STEP, RATES
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import Doubles, Floats
from rppg_engine.nodes.signal.rows import at_places

TOLERANCE_BPM = 5.0
MIN_QUALITY = 0.8
"""The model card shows what other thresholds answer, and how often they err."""
_CHANCE, _CONTRAST, _POWER = range(3)  # the rows of a window's evidence, all logarithms
_FRAME_RATE = -1  # its place in the row of power, which has no use for the causes' columns
_MEMORY_SECONDS = np.array([3.0, 12.0], np.float32)[:, None, None]
_MOST_SECONDS = 9.0  # of memory that the net tells apart, as its training clips allow
_DRIFT_BPM = 1.0  # standard deviation of a rate's change in one second
_BINS = len(RATES)
_APART = np.abs(np.subtract.outer(RATES, RATES))
_NEAR = np.exp(-((_APART / 3.5) ** 2) / 2).astype(np.float32)
_WEAKEST_LINE = np.log(12)  # under the highest: a first harmonic can be a fifth of the second in power
_NO_LINE = np.log(1.2)  # over the mean: only a constant waveform is so flat
_RULED_OUT = 20.0  # taken from the log power of a line that must not be chosen
_BATCH = 64


class Estimate(NamedTuple):
    bpm: float
    """The likeliest rate, however unlikely."""
    quality: float
    """The chance that it is within 5 bpm of the heart's."""
    cause: Status
    """Why it may not be given: `ok` if nothing but its quality decides."""

    def status(self, min_quality: float) -> Status:
        unsure = self.cause in (Status.OK, Status.OUT_OF_RANGE) and self.quality < min_quality
        return Status.LOW_QUALITY if unsure else self.cause


def own_evidence(by_rate: Floats, overall: Floats, capture_hz: ArrayLike, weights: Weights) -> Floats:
    """(windows, 3, OUTCOMES): what each window alone says. The features are as `describe` gives them."""
    evidence = np.zeros((len(by_rate), 3, OUTCOMES), np.float32)
    evidence[:, _CHANCE] = window_evidence(by_rate, overall, weights)
    evidence[:, _CONTRAST:, :_BINS] = by_rate[..., :2].swapaxes(1, 2)
    evidence[:, _POWER, :_BINS] -= _RULED_OUT * by_rate[..., -1]
    evidence[:, _POWER, _FRAME_RATE] = capture_hz
    return evidence


class Memory:
    """Fading sums of earlier evidence, spread as a heart's rate drifts. Windows count by the time that they add."""

    def __init__(self) -> None:
        self._sums = np.zeros((len(_MEMORY_SECONDS), 4, OUTCOMES), np.float32)
        self._last: tuple[float, Floats] | None = None

    def advance(self, times: Sequence[float], evidence: Floats) -> Floats:
        """For each window, the sums of all that came before it. Time may run either way."""
        chance, contrast = evidence[:, _CHANCE], evidence[:, _CONTRAST]
        shown = np.stack([np.exp(chance), np.maximum(chance, -9) / 3 + 1.5, np.exp(contrast), np.ones_like(chance)], 1)
        before = np.empty((len(times), *self._sums.shape), np.float32)
        for index, time in enumerate(times):
            if self._last:
                then, last = self._last
                elapsed = round(min(abs(time - then), 60.0), 1)
                sums = self._sums + last * np.float32(min(elapsed, 3))
                self._sums = sums @ _drift(elapsed) * np.exp(-elapsed / _MEMORY_SECONDS)
            self._last, before[index] = (time, shown[index]), self._sums
        return before


def pooled_features(evidence: Floats, sums: Floats) -> tuple[Floats, Floats, Floats]:
    """The arguments of `pooled_evidence`, from windows' own evidence and `Memory`'s sums for each."""
    seconds = sums[:, :, 3, -1:]
    chance, log_chance, contrast = (sums[:, :, :3] / (seconds[..., None] + 0.2)).transpose(2, 0, 1, 3)
    own = evidence[:, _CHANCE : _CHANCE + 1]
    rows = [np.log(chance + 1e-3) / 3, log_chance, np.log(contrast + 0.1), np.maximum(own, -9) / 3, evidence[:, 1:2]]
    overall = [chance[..., _BINS:], np.exp(own[..., _BINS:]), np.minimum(seconds / _MOST_SECONDS, 1)]
    return (
        own[:, 0],
        np.concatenate(rows, axis=1, dtype=np.float32)[..., :_BINS].swapaxes(1, 2),
        np.concatenate([each.reshape(len(own), -1) for each in overall], axis=1),
    )


def estimate(evidence: Floats, sums: Floats, weights: Weights) -> list[Estimate]:
    chances = np.exp(pooled_evidence(*pooled_features(evidence, sums), weights))
    of_rates, log_power = chances[:, :_BINS] + 1e-30, evidence[:, _POWER, :_BINS]
    # The net also sees the window's colours. It may only choose among the lines that the extractor gave.
    highest = log_power.max(axis=1, keepdims=True)
    offered = of_rates * (log_power > highest - _WEAKEST_LINE)
    near = of_rates * (_APART[(offered @ _NEAR).argmax(axis=1)] <= 2 * RATE_STEP)
    bpm = _summits(log_power, near @ RATES / near.sum(axis=1))
    # A bin counts by the share of its width that lies within the tolerance.
    within = np.clip((TOLERANCE_BPM - np.abs(RATES - bpm[:, None])) / RATE_STEP + 0.5, 0, 1)
    quality = np.minimum(np.vecdot(of_rates, within), 0.9999)
    folded = _may_have_folded(bpm, log_power, 60 * evidence[:, _POWER, _FRAME_RATE])
    facts = (bpm, quality, folded, highest[:, 0] < _NO_LINE, chances[:, _BINS:])
    return list(map(_decide, *(each.tolist() for each in facts)))


def pool_both_ways(times: Sequence[float], evidence: Sequence[Floats], weights: Weights) -> list[Estimate]:
    """The estimate of each of one face's windows, with the help of the later ones as well as the earlier."""
    own = np.array(evidence).reshape(-1, 3, OUTCOMES)
    sums = both_ways(times, own)
    batches = (slice(start, start + _BATCH) for start in range(0, len(own), _BATCH))
    return [each for batch in batches for each in estimate(own[batch], sums[batch], weights)]


def both_ways(times: Sequence[float], evidence: Floats) -> Floats:
    return Memory().advance(times, evidence) + Memory().advance(times[::-1], evidence[::-1])[::-1]


def _decide(bpm: float, quality: float, folded: bool, flat: bool, causes: list[float]) -> Estimate:
    if folded or flat:
        return Estimate(bpm, 0.0, Status.LOW_FRAME_RATE if folded else Status.LOW_QUALITY)
    if max(causes) > 0.5:
        return Estimate(bpm, quality, CAUSES[causes.index(max(causes))])
    return Estimate(bpm, quality, Status.OK if BPM_RANGE[0] <= bpm <= BPM_RANGE[1] else Status.OUT_OF_RANGE)


def _may_have_folded(bpm: Doubles, log_power: Floats, frames_a_minute: Floats) -> NDArray[np.bool_]:
    """Rates above half the frame rate fold back, so a line counts only if no heart could have made it that way."""
    # A heart at twice this rate has a second harmonic that would fold onto it.
    own, double = at_places(log_power, (bpm[:, None] * (1, 2) - RATES[0]) / RATE_STEP).T
    by_harmonic = (double > own) & (np.abs(frames_a_minute - 5 * bpm) < 12)
    return np.asarray((frames_a_minute - bpm < BPM_RANGE[1]) | by_harmonic)


def _summits(log_power: Floats, bpm: Doubles) -> Doubles:
    """The top of each window's own peak, if there is one within a bin of `bpm`. It is finer than the net's bins."""
    windows, sides = np.arange(len(bpm))[:, None], np.arange(-1, 2)
    middle = np.clip(np.rint((bpm[:, None] - RATES[0]) / RATE_STEP), 2, _BINS - 3).astype(np.intp)
    top = middle - 1 + log_power[windows, middle + sides].argmax(axis=1, keepdims=True)
    left, centre, right = log_power[windows, top + sides].T.astype(np.float64)
    bend = np.maximum(2 * centre - left - right, 1e-12)
    off = (centre > np.maximum(left, right)) * (RATES[top[:, 0]] + RATE_STEP * (right - left) / (2 * bend) - bpm)
    # Where the two differ by more, noise or a changing rate has moved the peak, and the net knows better.
    return np.asarray(bpm + off / (1 + (off / 1.5) ** 4))


@lru_cache(maxsize=16)
def _drift(seconds: float) -> Floats:
    """(OUTCOMES, OUTCOMES): spreads the rates, and leaves the causes."""
    spread = np.exp(-(_APART**2) / (2 * _DRIFT_BPM**2 * seconds + 1e-6))
    matrix = np.eye(OUTCOMES, dtype=np.float32)
    matrix[:_BINS, :_BINS] = np.where(spread > 1e-6, spread, 0) / spread.sum(axis=0)
    return matrix
