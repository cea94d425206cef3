"""A breathing rate from the evidence of all traces, or why there is none."""

import json
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.breathing.evidence import RATES, evidence_of
from rppg_engine.nodes.breathing.shoulders import RATE_HZ
from rppg_engine.nodes.breathing.traces import all_traces
from rppg_engine.nodes.pulse.beats import Beats
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import Doubles, Floats
from rppg_engine.nodes.signal.stacking import in_groups

RANGE = (6.0, 40.0)
"""The breaths a minute that are reported."""
TOLERANCE = 2.0
"""A rate counts as right within this many breaths a minute."""
SURE = 0.85
"""The estimated chance of being right from which a rate is given."""
SECONDS = (10.0, 60.0)
"""The shortest stretch that is read, and the longest that is read as one."""

WEIGHTS = Path(__file__).with_name("weights.json")
"""Fitted by `rppg_engine.training.breathing` on the tuning people of BIDMC (Pimentel et al. 2017, ODC-By)."""

_FEWEST_BREATHS = 2.8
_ROUNDING = 0.5  # breaths a minute by which a rate at the edge of the range may pass it
_FASTEST_BY_PULSE = 24.0  # a faster line in the pulse is mostly a breath's harmonic, unless movement shows it too:
_SEEN = 0.7  # with this prominence, which is twice the power of its flanks
_RIGID = 2.0  # with no pulse, the shoulders need this many times the head's power: a photo moves as one piece


class Rate(NamedTuple):
    status: str
    per_minute: float | None = None


class Net(NamedTuple):
    """One hidden layer, which scores each rate from its row of evidence. "No breathing" scores 0."""

    inner: Doubles
    bias: Doubles
    outer: Doubles
    offset: Doubles

    def hidden(self, table: Doubles) -> Doubles:
        return np.maximum(table @ self.inner + self.bias, 0)

    def scores(self, hidden: Doubles) -> Doubles:
        return hidden @ self.outer + self.offset


@cache
def _net() -> Net:
    return Net(**{name: np.array(values) for name, values in json.loads(WEIGHTS.read_bytes()).items()})


def read_breathing(body: Floats, beats: Beats, start: float = 0.0, sure: float = SURE) -> Rate:
    """The mean rate of `body` (5, samples), from `body_traces` with NaN in gaps, which starts at the beats' `start`."""
    return read_each([all_traces(body, beats, start)], sure)[0]


def read_each(stretches: Sequence[Floats], sure: float = SURE) -> list[Rate]:
    """The mean rate of each of `all_traces`. A long one is read in parts, of which half have to give a rate."""
    return in_groups(stretches, lambda each: each.shape, lambda alike: _read_in_parts(np.array(alike), sure))


def _read_in_parts(traces: Floats, sure: float) -> list[Rate]:
    parts = np.array_split(traces, max(1, math.ceil(traces.shape[2] / RATE_HZ / SECONDS[1] - 0.25)), axis=2)
    return [_combined(readings) for readings in zip(*(_read(part, sure) for part in parts), strict=True)]


def _combined(readings: Sequence[Rate]) -> Rate:
    rates = [each.per_minute for each in readings if each.per_minute is not None]
    if 2 * len(rates) >= len(readings):
        return Rate(Status.OK, fmean(rates))
    reasons = [each.status for each in readings if each.per_minute is None]
    return Rate(max(reasons, key=reasons.count))


def _read(traces: Floats, sure: float) -> list[Rate]:
    seconds = np.isfinite(traces[:, 0]).sum(axis=1) / RATE_HZ
    readable, rates = np.flatnonzero(seconds >= SECONDS[0]), [Rate(Status.TOO_SHORT)] * len(traces)
    if readable.size:
        for row, rate, believed in zip(readable, *_likeliest(traces[readable], sure), strict=True):
            rates[row] = _judged(float(rate), believed, seconds[row])
    return rates


def _likeliest(traces: Floats, sure: float) -> tuple[Doubles, NDArray[np.bool_]]:
    """The likeliest rate of each stretch, and whether to believe it."""
    table, power, prominence, shoulders_over_head = evidence_of(traces)
    odds = np.exp(_net().scores(_net().hidden(table)))
    rows, peaks = np.arange(len(odds)), odds.argmax(axis=1)
    has_pulse, at_peak = np.nan_to_num(traces[:, 5:]).any(axis=(1, 2)), prominence[rows, :, peaks]
    weights = np.expm1(at_peak) ** 2 + 1e-9
    weights[~has_pulse, 1:] = 0
    rates = _centres(power, weights, RATES[peaks])
    chance = np.vecdot(odds, np.abs(RATES - rates[:, None]) <= TOLERANCE) / (odds.sum(axis=1) + 1)
    by_pulse = (rates <= _FASTEST_BY_PULSE) | (at_peak[:, 0] > _SEEN)
    return rates, (chance >= sure) & np.where(has_pulse, by_pulse, shoulders_over_head[rows, peaks] > math.log(_RIGID))


def _judged(rate: float, believed: bool, seconds: float) -> Rate:
    if not believed:
        return Rate(Status.NO_BREATHS_SEEN if seconds >= 20 else Status.TOO_SHORT)
    if rate * seconds / 60 < _FEWEST_BREATHS:
        return Rate(Status.TOO_SHORT)
    return Rate(Status.OK, rate) if RANGE[0] - _ROUNDING <= rate <= RANGE[1] + _ROUNDING else Rate(Status.OUT_OF_RANGE)


def _centres(power: Doubles, weights: Doubles, rates: Doubles) -> Doubles:
    """The centre of the line about each rate, as a weighted mean over the kinds. Uneven breaths make it broad."""
    for _ in range(2):
        about = rates[:, None, None]
        lines = power * RATES * (np.abs(RATES - about) <= np.minimum(3.5, 0.35 * about))
        centres = (lines @ RATES + 1e-30 * rates[:, None]) / (lines.sum(axis=2) + 1e-30)
        rates = np.vecdot(centres, weights) / weights.sum(axis=1)
    return rates
