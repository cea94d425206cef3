"""A breathing rate from the evidence of all traces, or why there is none."""

import json
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.breathing.evidence import RATES, Doubles, evidence_of
from rppg_engine.nodes.breathing.shoulders import RATE_HZ
from rppg_engine.nodes.breathing.traces import beat_traces
from rppg_engine.nodes.pulse.beats import Beats
from rppg_engine.nodes.records.statuses import Status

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


def read_breathing(body: NDArray[np.float32], beats: Beats, start: float = 0.0, sure: float = SURE) -> Rate:
    """The mean rate of `body` (5, samples), from `body_traces` with NaN in gaps, which starts at the beats' `start`.

    A long stretch is read in parts, of which half have to give a rate.
    """
    traces = np.vstack([body, beat_traces(beats, start, body.shape[1])])
    traces[:, np.isnan(body[0])] = np.nan
    parts = np.array_split(traces, max(1, math.ceil(body.shape[1] / RATE_HZ / SECONDS[1] - 0.25)), axis=1)
    readings = [_read(part, sure) for part in parts]
    rates = [each.per_minute for each in readings if each.per_minute is not None]
    if 2 * len(rates) >= len(readings):
        return Rate(Status.OK, float(np.mean(rates)))
    reasons = [each.status for each in readings if each.per_minute is None]
    return Rate(max(reasons, key=reasons.count))


def _read(traces: NDArray[np.float32], sure: float) -> Rate:
    seconds = np.isfinite(traces[0]).sum() / RATE_HZ
    if seconds < SECONDS[0]:
        return Rate(Status.TOO_SHORT)
    table, power, prominence, shoulders_over_head = evidence_of(traces)
    odds = np.exp(_net().scores(_net().hidden(table)))
    peak = int(odds.argmax())
    has_pulse = np.nan_to_num(traces[5:]).any()
    kinds = np.s_[: None if has_pulse else 1]
    rate = _centre(power[kinds], prominence[kinds, peak], peak)
    chance = odds[np.abs(RATES - rate) <= TOLERANCE].sum() / (odds.sum() + 1)
    if has_pulse:
        plausible = rate <= _FASTEST_BY_PULSE or prominence[0, peak] > _SEEN
    else:
        plausible = shoulders_over_head[peak] > math.log(_RIGID)
    if chance < sure or not plausible:
        return Rate(Status.NO_BREATHS_SEEN if seconds >= 20 else Status.TOO_SHORT)
    if rate * seconds / 60 < _FEWEST_BREATHS:
        return Rate(Status.TOO_SHORT)
    return Rate(Status.OK, rate) if RANGE[0] - _ROUNDING <= rate <= RANGE[1] + _ROUNDING else Rate(Status.OUT_OF_RANGE)


def _centre(power: Doubles, prominences: Doubles, peak: int) -> float:
    """The centre of the line about `peak`, from the kinds that show it best. Uneven breaths make it broad."""
    rate = float(RATES[peak])
    for _ in range(2):
        near = np.abs(RATES - rate) <= min(3.5, 0.35 * rate)
        lines = power[:, near] * RATES[near]
        centres = (lines @ RATES[near] + 1e-30 * rate) / (lines.sum(axis=1) + 1e-30)
        rate = float(np.average(centres, weights=np.expm1(prominences) ** 2 + 1e-9))
    return rate
