"""Batches for each net, drawn from the variations of the clips."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from rppg_engine.nodes.pulse.blend import blend
from rppg_engine.nodes.pulse.evidence import CAUSES, OUTCOMES
from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.nodes.pulse.features import describe
from rppg_engine.nodes.pulse.fusion import weigh
from rppg_engine.nodes.pulse.layers import Weights
from rppg_engine.nodes.pulse.spectrum import RATES
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.signal.stacking import stack_windows
from rppg_engine.training.pulse.disturbances import coarser
from rppg_engine.training.pulse.rhythms import HZ, draw_heart
from rppg_engine.training.pulse.traces import LEAST_SECONDS, RATE_HZ, Traces, cut
from rppg_engine.training.pulse.variation import Variations

_TARGET_WIDTH_BPM = 1.3


class Stretch(NamedTuple):
    """Successive windows of one face."""

    times: list[float]
    by_rate: Floats
    overall: Floats
    capture_hz: float
    bpm: Floats
    """NaN where there is no rate."""
    targets: Floats
    """(windows, OUTCOMES): the chances that a perfect net would give."""


def waveform_batch(variations: Variations, size: int, random: Generator) -> tuple[Window, Floats]:
    """Windows, stacked, and the true pulse (windows, samples) in each."""
    drawn: list[Traces] = []
    while len(drawn) < size:
        if (traces := variations.draw(LEAST_SECONDS, random)).volume.any():
            drawn.append(traces)
    side = _side(random)
    return stack_windows([coarser(each.window, side) for each in drawn]), np.array([each.volume for each in drawn])


def stretches(
    variations: Variations, length: float, steps: Sequence[int], weights: Weights, random: Generator
) -> Iterator[Stretch]:
    """Without end, each of `length` seconds at most. Some are read with other settings and extractors."""
    while True:
        traces = variations.draw(length, random)
        traces = traces._replace(window=coarser(traces.window, _side(random)))
        seconds = LEAST_SECONDS if random.random() < 0.88 else float(random.choice([3, 5, 8, 15]))
        kind = random.random()
        method = "blend" if kind < 0.78 else "own" if kind > 0.93 else str(random.choice(list(METHODS)))
        if stretch := read_stretch(traces, seconds, int(random.choice(steps)), method, weights, random):
            yield stretch


def read_stretch(
    traces: Traces, seconds: float, step: int, method: str, weights: Weights, random: Generator
) -> Stretch | None:
    samples = round(seconds * RATE_HZ)
    starts = np.arange(0, len(traces.volume) - samples + 1, round(step * RATE_HZ))[:12]
    places = starts[:, None] + np.arange(samples)
    # A user's reference may be missing in places.
    places = places[np.isfinite(traces.bpm[places]).all(axis=1) | bool(traces.cause)]
    if not len(places):
        return None
    window = stack_windows([cut(traces.window, each) for each in places])
    views = None
    bpm, cause, fused_already = traces.bpm, traces.cause, False
    if method == "blend":
        pulses, shares, views = blend(window, weights)
    elif method == "own":
        trace, bpm, cause = _users_extractor(traces, random)
        pulses, shares = weigh(trace[places][:, None], window.weight, RATE_HZ)
        fused_already = random.random() < 0.7
    else:
        pulses, shares = weigh(METHODS[method](window.rgb, RATE_HZ), window.weight, RATE_HZ)
    bpm, targets = bpm[places].mean(axis=1), np.zeros((len(places), OUTCOMES), np.float32)
    if cause:
        targets[:, len(RATES) + CAUSES.index(Status(cause))] = 1
    else:
        around = np.exp(-(((RATES - np.clip(bpm, RATES[0], RATES[-1])[:, None]) / _TARGET_WIDTH_BPM) ** 2) / 2)
        targets[:, : len(RATES)] = around / around.sum(axis=1, keepdims=True)
    features = describe(pulses, shares, views, window, fused_already)
    return Stretch((places[:, 0] / RATE_HZ).tolist(), *features, traces.window.capture_hz, bpm, targets)


def _users_extractor(traces: Traces, random: Generator) -> tuple[Floats, Floats, str]:
    """One trace (samples,) as an extractor of a user's own might give it, with the true rates and the cause."""
    window, kind, times = traces.window, random.random(), np.arange(len(traces.volume)) / RATE_HZ
    noise = random.standard_normal(len(times))
    if kind < 0.45:  # A very clean pulse that the window does not show. The extractor may see more, and is believed.
        heart = draw_heart([], times[-1], random, odd=0)
        bpm = np.interp(times, np.arange(len(heart.bpm)) / HZ, heart.bpm)
        return (heart.waveform()(times) + random.uniform(0, 0.5) * noise).astype(np.float32), bpm.astype(np.float32), ""
    if kind < 0.7 and traces.cause:  # A net that draws something like a pulse where there is none.
        radius, angle = random.uniform(0.9, 0.975), 2 * np.pi * random.uniform(0.9, 1.8) / RATE_HZ
        drawn = np.asarray(lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], noise), np.float32)
        return drawn, traces.bpm, traces.cause
    method = METHODS[str(random.choice(["pos", "chrom", "green"]))]
    trace = method((window.rgb * window.weight.mean(axis=-1)[:, None, None]).sum(axis=0), RATE_HZ)
    return trace + traces.volume * np.float32(max(random.uniform(-0.005, 0.005), 0)), traces.bpm, traces.cause


def _side(random: Generator) -> int:
    return 8 if random.random() < 0.88 else int(random.choice([1, 1, 2, 4, 4]))
