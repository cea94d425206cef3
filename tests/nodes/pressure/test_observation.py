import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.nodes.pressure.observation import GREEN, NOISE_RATIO, RELIABILITY, TREND, VARIATION, observe
from rppg_engine.nodes.simulation.pulses import Rhythm
from support.pressure import forehead, observed

TIMES = np.arange(108) / 30


@given(bpm=st.floats(42, 150), start=st.floats(0, 2), samples=st.sampled_from([21, 60]))
def test_any_phase_gives_the_pulse_centred_on_a_beat_with_blood_volume_up(bpm, start, samples):
    pulse = Rhythm(bpm, harmonics=(1, 0.4))
    signals = observed(forehead(pulse, start + TIMES), bpm, samples).signals[0]
    expected = pulse(15 / bpm + (np.arange(samples) - (samples - 1) / 2) * 2 / samples)
    assert signals.shape == (3, samples)
    assert np.corrcoef(signals[GREEN], expected)[0, 1] > 0.9


def test_the_windows_rate_does_not_change_the_observation():
    at_30, at_60 = (observed(forehead(Rhythm(72), np.arange(3.6 * hz) / hz), rate_hz=hz).signals for hz in (30, 60))
    np.testing.assert_allclose(at_30, at_60, atol=0.1)


def test_descriptors_measure_what_they_name():
    clean = observed(forehead(Rhythm(60, harmonics=(1,)), TIMES), 60).descriptors[0, GREEN]
    assert clean[VARIATION] == pytest.approx(0.3, rel=0.1)
    assert clean[RELIABILITY] > 0.95
    assert clean[NOISE_RATIO] < 0.02
    brightening = forehead(Rhythm(60, harmonics=(1,)), TIMES) * (1 + 0.005 * TIMES)
    assert observed(brightening, 60).descriptors[0, GREEN, TREND] == pytest.approx(0.5, abs=0.05)
    noise = np.mean([observed(forehead(np.zeros_like, TIMES, 1, seed)).descriptors[0] for seed in range(8)], (0, 1))
    assert abs(noise[RELIABILITY]) < 0.5
    assert noise[NOISE_RATIO] > 0.2


def test_shading_that_follows_the_head_is_removed():
    motion = np.zeros((6, TIMES.size))
    motion[3] = 0.1 * np.sin(2 * np.pi * 3.1 * TIMES)
    still = forehead(Rhythm(72), TIMES)
    moving, expected = still * (1 + 0.08 * motion[3]), observed(still).signals[0, GREEN]
    assert np.corrcoef(observed(moving, motion=motion).signals[0, GREEN], expected)[0, 1] > 0.95
    assert np.corrcoef(observed(moving).signals[0, GREEN], expected)[0, 1] < 0.9


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_flat_forehead_gives_finite_numbers(level):
    result = observed(np.full((3, 108), level, np.float32))
    assert np.isfinite(result.descriptors).all()
    assert not result.signals.any()


def test_training_batches_equal_the_graphs_single_calls():
    rates = np.float32([55, 72, 110])
    rgb = np.stack([forehead(Rhythm(bpm), TIMES, 0.2, seed) for seed, bpm in enumerate(rates)])
    together = observe(rgb, np.zeros((1, 6, 108), np.float32), rates, 30, 60)
    for row, bpm in enumerate(rates):
        np.testing.assert_allclose(observed(rgb[row], bpm).signals[0], together.signals[row], atol=0.01)
