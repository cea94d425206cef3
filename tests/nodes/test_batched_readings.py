"""The nodes behind the extractor give the same in batches as one window at a time."""

from dataclasses import fields, replace

import numpy as np
import pytest

from rppg_engine.engine import Keyed, Payload, Skip, Tick
from rppg_engine.engine.message import Message
from rppg_engine.engine.runtime import batches
from rppg_engine.engine.testing import run_node
from rppg_engine.nodes.breathing.estimator import BreathingEstimator
from rppg_engine.nodes.pressure.estimator import Estimator
from rppg_engine.nodes.pressure.observer import Observer
from rppg_engine.nodes.pressure.prompt_builder import PromptBuilder
from rppg_engine.nodes.pulse.extractor import Extractor
from rppg_engine.nodes.pulse.heart_rate import HeartRateEstimator
from rppg_engine.nodes.pulse.variability import VariabilityEstimator
from rppg_engine.nodes.signal.payloads import Window
from support.traces import frame_times, skin

SECONDS, LOST = 75, range(48, 52)


@pytest.fixture(scope="module")
def windows():
    """A heart that speeds up, so that windows hold different numbers of beats, with a few windows lost."""
    times = frame_times(SECONDS)
    breath = np.sin(2 * np.pi * times / 4)
    phase = 2 * np.pi * np.cumsum(60 + times / 3 + 3 * breath) / 60 / 30
    rgb = skin(np.sin(phase) + 0.3 * np.sin(2 * phase), strength=0.005, noise=0.05, patches=64).astype(np.float32)
    rgb = rgb.transpose(1, 2, 0)
    weight, zeros, shoulders = (
        np.ones((64, 300), np.float32),
        np.zeros((6, 300), np.float32),
        np.outer([0.01] * 3, breath),
    )
    spans = {end: np.s_[..., 30 * end - 300 : 30 * end] for end in range(10, SECONDS + 1)}
    whole = {
        end: Window(rgb[span], weight, zeros, zeros[:3], 30.0, 30.0, shoulders[span]) for end, span in spans.items()
    }
    return {end: Skip("no_face") if end in LOST else each for end, each in whole.items()}


def results(node, **inputs):
    ends = next(iter(inputs.values()))
    ticks = [
        Message(Tick(number=end, time=end), {port: Keyed({0: values[end]}) for port, values in inputs.items()})
        for end in ends
    ]
    return {end: body[0] for end, (_, body) in zip(ends, run_node(node, ticks), strict=True)}


def readings(window):
    rate = results(HeartRateEstimator(), pulse=results(Extractor(), window=window), window=window)
    observations = results(Observer(), window=window, heart_rate=rate)
    prompts = results(PromptBuilder(), observations=observations)
    return {
        "rate": rate,
        "variability": results(VariabilityEstimator(), heart_rate=rate),
        "breathing": results(BreathingEstimator(), heart_rate=rate, window=window),
        "observations": observations,
        "pressure": results(Estimator(age=50), observations=observations, prompts=prompts),
    }


def test_batches_change_no_reading(windows, monkeypatch):
    batched = readings(windows)
    monkeypatch.setattr(batches, "BATCH_TICKS", 1)
    for name, single in readings(windows).items():
        assert sum(isinstance(each, Payload) for each in single.values()) > 15, name
        for end, alone in single.items():
            together = batched[name][end]
            if isinstance(alone, Skip):
                assert together == alone
                continue
            for field in fields(alone):
                expected = getattr(alone, field.name)
                assert getattr(together, field.name) == pytest.approx(expected, abs=2e-3), (name, end, field.name)
    assert batched["breathing"][SECONDS].per_minute == pytest.approx(15, abs=0.5)


def test_a_window_of_nan_leaves_its_neighbours_in_the_batch_alone(windows):
    window = {end: windows[end] for end in (10, 11, 12)}
    pulse = results(Extractor(), window=window)
    spoilt = pulse | {12: replace(pulse[12], traces=pulse[12].traces * np.nan)}
    clean, beside = (results(HeartRateEstimator(), pulse=each, window=window) for each in (pulse, spoilt))
    assert beside[12].bpm is None
    assert beside[11].waveform == pytest.approx(clean[11].waveform, abs=1e-7)
