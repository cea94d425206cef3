import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.nodes.pressure import averaging
from rppg_engine.nodes.pressure.observation import GREEN, RELIABILITY
from rppg_engine.nodes.pressure.observer import observe_means
from rppg_engine.nodes.pulse.blood import BLOOD_RGB
from rppg_engine.nodes.simulation.pulses import Rhythm

TIMES = np.arange(1800) / 30
SHAPE = (1, 0.5, 0.2)


def beats_of(pulse, noise=0.0, colour=BLOOD_RGB):
    wave = pulse(TIMES)
    return averaging.cut_beats(colour[:, None] * wave + noise, averaging.beat_phase(wave, 30, pulse.bpm))[0]


def strengths(mean):
    green = np.abs(mean.halves.mean(axis=0)[GREEN])
    return green[:3] / green[0]


@given(bpm=st.floats(42, 110), variability=st.floats(0, 0.06))
def test_the_mean_beat_keeps_its_shape_at_any_rate(bpm, variability):
    beats = beats_of(Rhythm(bpm, harmonics=SHAPE, variability=variability))
    assert len(beats) == pytest.approx(bpm - 2, abs=1.5)
    assert strengths(averaging.mean_beat(beats)) == pytest.approx(SHAPE, abs=0.025)


def test_clarity_is_the_share_of_the_shape_that_is_no_noise():
    pulse, rng = Rhythm(72, harmonics=SHAPE), np.random.default_rng(0)
    clean = averaging.mean_beat(beats_of(pulse)).halves.mean(axis=0)[GREEN, 1:5] * np.arange(2, 6)
    found, true = [], []
    for _ in range(30):
        mean = averaging.mean_beat(beats_of(pulse, rng.normal(0, 3, (3, TIMES.size))))
        error = mean.halves.mean(axis=0)[GREEN, 1:5] * np.arange(2, 6) - clean
        found.append(mean.clarity[GREEN])
        true.append(1 / (1 + np.vdot(error, error).real / np.vdot(clean, clean).real))
    assert 0.4 < np.mean(true) < 0.8
    assert np.mean(found) == pytest.approx(np.mean(true), abs=0.08)


def test_a_few_wild_beats_and_a_drift_leave_the_mean_alone():
    wild = np.where((TIMES > 20) & (TIMES < 23), np.random.default_rng(0).normal(0, 60, TIMES.size), 0) + 3 * TIMES
    assert strengths(averaging.mean_beat(beats_of(Rhythm(72, harmonics=SHAPE), wild))) == pytest.approx(SHAPE, abs=0.03)


@pytest.mark.parametrize("colour", [BLOOD_RGB, np.array([0.2, 1, 0.9])])
def test_shading_is_removed_even_where_the_pulse_has_another_colour(colour):
    beats = beats_of(Rhythm(72, harmonics=SHAPE), np.random.default_rng(0).normal(0, 8, TIMES.size), colour)
    mean = averaging.mean_beat(averaging.without_shading(beats))
    assert averaging.mean_beat(beats).clarity[GREEN] < 0.6 < 0.9 < mean.clarity[GREEN]
    assert strengths(mean) == pytest.approx(SHAPE, abs=0.07)


def test_grey_video_keeps_its_pulse_the_right_way_up():
    beats = beats_of(Rhythm(72, harmonics=SHAPE), np.random.default_rng(0).normal(0, 0.1, TIMES.size), np.ones(3))
    ratio = averaging.without_shading(beats) / beats
    assert np.allclose(ratio, ratio.flat[0])
    assert ratio.flat[0].real > 0


def test_neighbouring_beats_of_an_observation_share_no_noise():
    def reliability(noise):
        beats = beats_of(Rhythm(72), np.random.default_rng(0).normal(0, noise, (3, TIMES.size)))
        contexts = averaging.contexts(-0.002 * averaging.mean_beat(beats).halves, np.zeros(3))
        return observe_means(contexts, 60).descriptors[:, :, RELIABILITY].mean()

    assert reliability(8) < 0.85 < 0.93 < reliability(0)
