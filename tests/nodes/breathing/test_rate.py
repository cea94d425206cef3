import numpy as np
import pytest

from rppg_engine.nodes.breathing.rate import read_breathing
from rppg_engine.nodes.pulse.beats import NO_BEATS, Beats
from rppg_engine.training import breathing as training
from rppg_engine.training.datasets.bidmc import stays


def wave(per_minute, seconds=60):
    phase = 2 * np.pi * per_minute / 60 * np.arange(5 * seconds + 1) / 5
    return np.sin(phase) + 0.2 * np.sin(2 * phase)


def body(breath, shoulders=0.004, head=0.001, colour=0.0, seed=0):
    drift = np.cumsum(np.random.default_rng(seed).standard_normal((5, breath.size)), axis=1)
    levels = np.outer([shoulders] * 3 + [head, colour], breath) + drift * np.array([[1e-4]] * 3 + [[3e-4], [1e-5]])
    return np.diff(levels).astype(np.float32)


def beats(per_minute=0.0, seconds=60):
    times = np.arange(0.5, seconds, 0.8)
    breath = np.sin(2 * np.pi * per_minute / 60 * times)
    scatter = np.random.default_rng(1).standard_normal((2, times.size))
    times = times + 0.025 * breath + 0.003 * scatter[0]
    return Beats(times, np.zeros_like(times), np.diff(times), 1 + 0.1 * breath + 0.02 * scatter[1])


@pytest.mark.parametrize("seconds", [30, 60])
@pytest.mark.parametrize("per_minute", [6, 8, 12, 17, 25, 33, 40])
def test_the_shoulders_give_every_rate_in_the_range(per_minute, seconds):
    rate = read_breathing(body(wave(per_minute, seconds)), beats(seconds=seconds))
    assert rate == ("ok", pytest.approx(per_minute, abs=0.7))


@pytest.mark.parametrize("per_minute", [3, 4.5, 44, 52, 70])
def test_a_rate_out_of_range_is_not_read_as_another(per_minute):
    assert read_breathing(body(wave(per_minute)), beats()).per_minute is None


@pytest.mark.parametrize("per_minute", [11, 16, 22])
def test_the_pulse_alone_gives_the_rate(per_minute):
    rate = read_breathing(body(wave(per_minute), 0, 0, 2e-4), beats(per_minute))
    assert rate == ("ok", pytest.approx(per_minute, abs=0.7))


def test_the_blood_pressures_own_slow_rhythm_is_not_taken_for_breathing():
    assert read_breathing(body(wave(6), 0, 0, 2e-4), beats(6)).per_minute is None


def test_without_a_pulse_only_shoulders_that_move_against_the_head_count():
    assert read_breathing(body(wave(15)), NO_BEATS).per_minute == pytest.approx(15, abs=0.5)
    swaying_photo, photo_under_a_lamp = body(wave(15), 0.004, 0.004), body(wave(15), 0, 0, 0.01)
    assert (
        read_breathing(swaying_photo, NO_BEATS)
        == read_breathing(photo_under_a_lamp, NO_BEATS)
        == ("no_breaths_seen", None)
    )


def test_a_steady_sway_of_the_head_does_not_outvote_uneven_breaths():
    breath = np.sin(2 * np.pi * np.cumsum(np.linspace(16, 22, 301)) / 300)
    traces = body(breath, 0.006) + body(wave(10), 0, 0.003)
    assert read_breathing(traces, beats()).per_minute == pytest.approx(19, abs=2)


def test_the_head_serves_where_the_shoulders_are_out_of_view():
    traces = body(wave(15), 0, 0.003) * np.float32([[0], [0], [0], [1], [1]])
    assert read_breathing(traces, beats()).per_minute == pytest.approx(15, abs=0.5)


def test_drift_and_stillness_give_no_rate():
    assert {read_breathing(5 * body(0 * wave(1, 30), seed=seed), beats(0, 30)).per_minute for seed in range(40)} == {
        None
    }
    assert read_breathing(np.zeros((5, 300), np.float32), NO_BEATS).per_minute is None


def test_a_long_stretch_gives_its_mean_through_gaps_and_a_shift_in_the_seat():
    traces = np.hstack([body(wave(12, 120)), body(wave(18, 120))])
    traces[:, 100:115], traces[:4, 700:703] = np.nan, 0.1
    assert read_breathing(traces, beats(0, 240)).per_minute == pytest.approx(15, abs=0.5)


def test_fewer_than_three_breaths_are_too_short():
    assert read_breathing(body(wave(9, 12)), beats(0, 12)).status == "too_short"


def test_on_held_out_people_under_sway_and_noise_it_is_right_or_silent(data):
    cases = list(training.examples(stays(data / "bidmc", "held-out"), 200))
    rates = [(read_breathing(traces, found, 0.3).per_minute, truth) for traces, found, truth in cases]
    right = [truth is not None and abs(rate - truth) <= 2 for rate, truth in rates if rate is not None]
    assert len(right) > 40
    assert np.mean(right) > 0.88
