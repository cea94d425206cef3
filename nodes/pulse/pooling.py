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

Floats = NDArray[np.float32]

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

    def advance(self, time: float, evidence: Floats) -> Floats:
        """The sums of all that came before this window, which is then remembered. Time may run either way."""
        if self._last:
            then, last = self._last
            elapsed = round(min(abs(time - then), 60.0), 1)
            chance = last[_CHANCE]
            shown = [np.exp(chance), np.maximum(chance, -9) / 3 + 1.5, np.exp(last[_CONTRAST]), np.ones_like(chance)]
            sums = self._sums + np.array(shown) * np.float32(min(elapsed, 3))
            self._sums = sums @ _drift(elapsed) * np.exp(-elapsed / _MEMORY_SECONDS)
        self._last = time, evidence
        return self._sums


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
    return list(map(_decide, chances, evidence[:, _POWER]))


def pool_both_ways(times: Sequence[float], evidence: Sequence[Floats], weights: Weights) -> list[Estimate]:
    """The estimate of each of one face's windows, with the help of the later ones as well as the earlier."""
    own, sums = np.array(evidence), both_ways(times, evidence)
    batches = (slice(start, start + _BATCH) for start in range(0, len(own), _BATCH))
    return [each for batch in batches for each in estimate(own[batch], sums[batch], weights)]


def both_ways(times: Sequence[float], evidence: Sequence[Floats]) -> Floats:
    sums = np.array(list(map(Memory().advance, times, evidence)))
    later = Memory()
    for index in reversed(range(len(times))):
        sums[index] += later.advance(times[index], evidence[index])
    return sums


def _decide(chances: Floats, log_power: Floats) -> Estimate:
    of_rates, causes = chances[:_BINS], chances[_BINS:].tolist()
    # The net also sees the window's colours. It may only choose among the lines that the extractor gave.
    highest = float(log_power[:_BINS].max())
    offered = (of_rates + 1e-30) * (log_power[:_BINS] > highest - _WEAKEST_LINE)
    near = (of_rates + 1e-30) * (_APART[(_NEAR @ offered).argmax()] <= 2 * RATE_STEP)
    bpm = _summit(log_power, float(near @ RATES / near.sum()))
    # A bin counts by the share of its width that lies within the tolerance.
    quality = min(float(of_rates @ np.clip((TOLERANCE_BPM - np.abs(RATES - bpm)) / RATE_STEP + 0.5, 0, 1)), 0.9999)
    if _may_have_folded(bpm, log_power):
        return Estimate(bpm, 0.0, Status.LOW_FRAME_RATE)
    if highest < _NO_LINE:
        return Estimate(bpm, 0.0, Status.LOW_QUALITY)
    if max(causes) > 0.5:
        return Estimate(bpm, quality, CAUSES[causes.index(max(causes))])
    return Estimate(bpm, quality, Status.OK if BPM_RANGE[0] <= bpm <= BPM_RANGE[1] else Status.OUT_OF_RANGE)


def _may_have_folded(bpm: float, log_power: Floats) -> bool:
    """Rates above half the frame rate fold back, so a line counts only if no heart could have made it that way."""
    frames_a_minute = 60 * float(log_power[_FRAME_RATE])
    if frames_a_minute - bpm < BPM_RANGE[1]:
        return True
    # A heart at twice this rate has a second harmonic that would fold onto it.
    own, double = np.interp([bpm, 2 * bpm], RATES, log_power[:_BINS])
    return bool(double > own and abs(frames_a_minute - 5 * bpm) < 12)


def _summit(log_power: Floats, bpm: float) -> float:
    """The top of the window's own peak, if there is one within a bin of `bpm`. It is finer than the net's bins."""
    middle = min(max(round((bpm - RATES[0]) / RATE_STEP), 2), _BINS - 3)
    top = middle - 1 + int(log_power[middle - 1 : middle + 2].argmax())
    left, centre, right = log_power[top - 1 : top + 2].tolist()
    if centre <= max(left, right):
        return bpm
    summit = float(RATES[top]) + RATE_STEP * (right - left) / (2 * (2 * centre - left - right))
    # Where the two differ by more, noise or a changing rate has moved the peak, and the net knows better.
    return float(bpm + (summit - bpm) / (1 + ((summit - bpm) / 1.5) ** 4))


@lru_cache(maxsize=16)
def _drift(seconds: float) -> Floats:
    """(OUTCOMES, OUTCOMES): spreads the rates, and leaves the causes."""
    spread = np.exp(-(_APART**2) / (2 * _DRIFT_BPM**2 * seconds + 1e-6))
    matrix = np.eye(OUTCOMES, dtype=np.float32)
    matrix[:_BINS, :_BINS] = np.where(spread > 1e-6, spread, 0) / spread.sum(axis=0)
    return matrix
