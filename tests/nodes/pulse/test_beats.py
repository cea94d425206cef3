import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rppg_engine.nodes.pulse.beats import Beats, find_beats
from rppg_engine.nodes.pulse.intervals import spread_of
from rppg_engine.nodes.signal.filters import band_pass
from support.beats import pulse_of, rmssd_ms, sdnn_ms

TIMES = np.arange(1800) / 30


def heart(seed, period=0.85, spread=0.03):
    """Intervals that follow the breath, and scatter besides."""
    count = np.arange(round(66 / period))
    scatter = np.random.default_rng(seed).standard_normal(count.size)
    return np.cumsum(period + spread * (np.sin(1.3 * count) + 0.6 * scatter)) - 2


def seen(beats, noise=0.0, seed=0, times=TIMES):
    pulse = pulse_of(beats, times) + noise * np.random.default_rng(seed).standard_normal(times.size)
    return band_pass(pulse, 1 / times[1], 0.5, 4)


def inside(beats, found):
    return beats[(beats > found.times[0] - 0.4) & (beats < found.times[-1])]


@pytest.mark.parametrize(("period", "fps"), [(1.3, 30), (0.85, 30), (0.85, 15), (0.55, 30)])
def test_each_beat_is_found_once_at_its_peak_and_the_variability_is_not_smoothed(period, fps):
    beats = heart(1, period, 0.04 * period)
    found = find_beats(seen(beats, times=np.arange(60 * fps) / fps), fps, 60 / period)
    truth = inside(beats, found)
    assert len(found.times) == len(truth) >= 58 / period - 1
    assert np.std(found.times - truth) < 0.003
    assert np.mean(found.times - truth) == pytest.approx(0.17, abs=0.03)
    assert spread_of(found, 60) == ("ok", *(pytest.approx(f(truth), rel=0.06) for f in (rmssd_ms, sdnn_ms)))


def test_what_noise_adds_is_taken_out():
    beats, raw, given = heart(2, spread=0.008), [], []
    for seed in range(12):
        found = find_beats(seen(beats, 0.2, seed), 30, 70)
        raw.append(rmssd_ms(found.times))
        given.append(spread_of(found, 60, harmless_ms=20).rmssd_ms)
    truth = rmssd_ms(inside(beats, found))
    assert np.mean(raw) > truth + 3
    assert np.mean(given) == pytest.approx(truth, abs=2.5)


def test_at_any_noise_a_figure_is_right_or_withheld():
    verdicts = []
    for seed, noise in enumerate(np.geomspace(0.03, 4, 60)):
        beats = heart(seed, spread=0.005 + 0.01 * (seed % 5))
        truth = rmssd_ms(beats[(beats > 0) & (beats < 60)])
        rmssd = spread_of(find_beats(seen(beats, noise, seed), 30, 70), 60).rmssd_ms
        verdicts.append(None if rmssd is None else abs(rmssd - truth) <= max(6, 0.15 * truth))
    assert verdicts[:15] == [True] * 15
    assert verdicts[-15:] == [None] * 15
    assert False not in verdicts


def test_a_gap_has_no_beats_and_no_interval():
    beats = heart(3)
    found = find_beats(np.where((TIMES > 20) & (TIMES < 24), np.nan, seen(beats)), 30, 70)
    assert not ((found.times > 20) & (found.times < 24)).any()
    assert np.isnan(found.intervals).sum() == 1
    assert spread_of(found, 60).rmssd_ms == pytest.approx(rmssd_ms(beats), rel=0.1)


def test_disturbed_beats_have_low_confidence_and_are_left_out():
    beats, burst = heart(4), (TIMES > 30) & (TIMES < 33)
    found = find_beats(np.where(burst, seen(beats, 4), seen(beats, 0.03)), 30, 70)
    assert found.confidence[(found.times > 30.3) & (found.times < 32.7)].max() < 0.9
    assert found.confidence[np.abs(found.times - 31.5) > 5].min() > 0.99
    assert spread_of(found, 60).rmssd_ms == pytest.approx(rmssd_ms(beats), rel=0.1)


def test_a_premature_beat_is_found_and_named():
    beats = heart(5, spread=0.01)
    beats[30] -= 0.25
    found = find_beats(seen(beats), 30, 70)
    assert np.abs(found.times - 0.17 - beats[30]).min() < 0.04
    assert spread_of(found, 60).status == "irregular"


def test_the_measures_follow_their_definitions():
    times = np.cumsum([1.0, 0.9] * 10)
    beats = Beats(times, np.zeros(20), np.diff(times), np.ones(20))
    assert spread_of(beats, 19) == ("ok", pytest.approx(100), pytest.approx(sdnn_ms(times)))
    assert spread_of(Beats(*(each[:8] for each in beats)), 8).status == "too_short"


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 900), st.floats(39, 210), st.sampled_from([0, 1e-6, 1e4]), st.floats(0, 1), st.integers(0, 99))
def test_noise_silence_and_gaps_give_ordered_beats_and_no_figure(size, bpm, scale, lost, seed):
    random = np.random.default_rng(seed)
    waveform = np.where(random.random(size) < lost**6, np.nan, scale * random.standard_normal(size))
    found = find_beats(waveform, 30, bpm)
    assert (np.diff(found.times) > 0).all()
    assert ((found.confidence >= 0) & (found.confidence <= 1)).all()
    assert spread_of(found, size / 30).rmssd_ms is None
