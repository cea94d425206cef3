"""Prints `nodes/breathing/weights.json`: `python -m rppg_engine.training.breathing FOLDER`.

The folder holds BIDMC as `NN.npz`. Each example is a stretch of a real pulse and a real breathing trace, played faster
or slower to cover all rates, under simulated sway and noise. Some show no breathing at all.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from rppg_engine.nodes.breathing.evidence import RATES, evidence_of
from rppg_engine.nodes.breathing.rate import TOLERANCE, Net
from rppg_engine.nodes.breathing.traces import all_traces, body_traces
from rppg_engine.nodes.pulse.beats import NO_BEATS, Beats, find_beats
from rppg_engine.nodes.signal.arrays import Doubles
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.training.datasets.bidmc import Stay, stays

_HZ = 30.0
_LENGTHS = (12, 20, 30, 30, 45, 60, 60)
_EXAMPLES = 7000
_HIDDEN = 12
_RIDGE = 7e-4


def example(stay: Stay, seconds: int, random: np.random.Generator) -> tuple[NDArray[np.float32], Beats, float | None]:
    """Body traces, beats, and the breaths a minute that they hold, if any."""
    times = np.arange(round(seconds * _HZ)) / _HZ
    in_pulse, in_body = random.random() < 0.4, random.random() < 0.5
    modulated = not in_pulse and random.random() < 0.45
    usual = stay.breathing_rate(0, stay.seconds) or 15.0
    speed = random.uniform(0.65, 1.3) if in_pulse else np.exp(random.uniform(*np.log([5, 44]))) / usual
    speed = min(speed, 6.0)
    start = random.uniform(0, stay.seconds - speed * seconds)
    played = start + speed * times

    bpm = speed * stay.bpm if in_pulse else random.uniform(50, 120)
    pulse = stay.pulse(played) if in_pulse else _healthy_pulse(bpm, stay.breath(played) * modulated, random)
    pulse = pulse / pulse.std() + _between(random, 0.03, 0.6) * random.standard_normal(times.size)
    beats = find_beats(pulse, _HZ, bpm) if in_pulse or modulated or random.random() < 0.5 else NO_BEATS
    redness = 1e-3 * (pulse + _between(random, 0.03, 1.5) * _sway(times, random)) * (beats is not NO_BEATS)

    chest = stay.breath(played) * in_body * _between(random, 0.001, 0.015)
    rises = np.outer([*random.uniform(0.2, 1, 3), _between(random, 0.05, 0.7)], chest)
    rises += _between(random, 5e-5, 5e-3) * _sway(times, random)
    rises += [_between(random, 1e-4, top) * _sway(times, random) for top in (2e-3, 2e-3, 2e-3, 1e-2)]
    rises[:3] *= random.random() < 0.8
    rgb = np.exp(np.outer([1, 0, 0], redness))[None]
    window = Window(rgb, np.ones((1, times.size)), np.outer([0, -1], rises[3]), None, _HZ, _HZ, shoulders=rises[:3])
    truth = stay.breathing_rate(played[0], played[-1])
    return body_traces([window])[0], beats, speed * truth if truth and (in_pulse or modulated or in_body) else None


def _healthy_pulse(bpm: float, breath: Doubles, random: np.random.Generator) -> Doubles:
    """The ill of BIDMC have next to no sinus arrhythmia, so this pulse's time, height and level follow `breath`."""
    times = np.arange(breath.size) / _HZ
    depths = [_between(random, *each) * (random.random() < 0.75) for each in ((0.005, 0.06), (0.02, 0.2), (0.04, 0.5))]
    delay, height, level = (depth * np.roll(breath, random.integers(30)) for depth in depths)
    slow = _between(random, 0.005, 0.05) * (
        _sway(times, random) + np.sin(2 * np.pi * random.uniform(0.07, 0.12) * times)
    )
    return np.asarray(Rhythm(bpm)(times + delay + slow) * (1 + height) + level)


def _between(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _sway(times: Doubles, random: np.random.Generator) -> Doubles:
    """Aimless movement of unit deviation, with a random knee and slope to its spectrum."""
    hz = np.fft.rfftfreq(4 * times.size, 1 / _HZ)
    gain = (1 + hz / 0.03) ** -random.uniform(0, 1) / (1 + (hz / _between(random, 0.1, 1)) ** 2)
    sway = np.fft.irfft(gain * (random.standard_normal(hz.size) + 1j * random.standard_normal(hz.size)))
    return np.asarray(sway[: times.size] / sway.std())


def examples(
    people: list[Stay], count: int, seed: int = 0
) -> Iterator[tuple[NDArray[np.float32], Beats, float | None]]:
    random = np.random.default_rng(seed)
    for index in range(count):
        yield example(people[index % len(people)], int(random.choice(_LENGTHS)), random)


def fit(people: list[Stay], count: int = _EXAMPLES) -> Net:
    """Makes the rates within the tolerance of the truth likeliest, or else "no breathing"."""
    rows, right = [], np.zeros((count, RATES.size + 1), bool)
    for index, (body, beats, truth) in enumerate(examples(people, count)):
        rows.append(evidence_of(all_traces(body, beats, 0.3)[None]).table[0].astype(np.float32))
        right[index, :-1] = truth is not None and np.abs(RATES - truth) <= TOLERANCE
        right[index, -1] = not right[index].any()
    table: Any = np.concatenate(rows)
    width = table.shape[1]

    def unpacked(weights: Doubles) -> Net:
        inner, *others = np.split(weights.astype(np.float32), np.cumsum([width * _HIDDEN, _HIDDEN, _HIDDEN]))
        parts: list[Any] = [inner.reshape(width, _HIDDEN), *others]
        return Net(*parts)

    def loss(weights: Doubles) -> tuple[float, Doubles]:
        net = unpacked(weights)
        hidden = net.hidden(table)
        scores = np.pad(net.scores(hidden).reshape(count, -1), ((0, 0), (0, 1)))
        among_right = np.where(right, scores, -np.inf)
        value = (logsumexp(scores, axis=1) - logsumexp(among_right, axis=1)).mean()
        by_score = (softmax(scores, axis=1) - softmax(among_right, axis=1))[:, :-1].ravel() / count
        by_hidden = np.outer(by_score, net.outer) * (hidden > 0)
        slope = np.r_[(table.T @ by_hidden).ravel(), by_hidden.sum(axis=0), by_score @ hidden, by_score.sum()]
        held = np.r_[weights[:-1], 0]
        return float(value + _RIDGE * held @ held), slope + 2 * _RIDGE * held

    start = np.random.default_rng(0).normal(0, 0.2, (width + 2) * _HIDDEN + 1)
    return unpacked(minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 250}).x)


if __name__ == "__main__":
    fitted = fit(stays(Path(sys.argv[1]), "tuning"))._asdict()
    print(json.dumps({name: values.astype(float).round(3).tolist() for name, values in fitted.items()}))
