import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from rppg_engine.engine import RunError, Tick
from rppg_engine.nodes.pulse.blend import blend
from rppg_engine.nodes.pulse.extractors import METHODS, pos
from rppg_engine.nodes.pulse.heart_rate import HeartRateEstimator
from rppg_engine.nodes.pulse.payloads import Pulse
from rppg_engine.nodes.pulse.tracking import Lock
from support.traces import BLOOD, frame_times, readings, samples, skin, started, wave, windows

TIMES = frame_times()
WALL = np.random.default_rng(9).normal(100, 0.02, (TIMES.size, 3))
WINDOW = windows(TIMES, samples(skin(wave(TIMES, 72))))[10]


def reading(rgb, method=None, **references):
    return readings(TIMES, rgb, method, **references)[10]


def lamp(bpm, size=0.02, colour=(1, 1, 1)):
    return 1 + size * wave(TIMES, bpm, second=0)[:, None] * np.array(colour)


def estimate(traces, window=WINDOW):
    return started(HeartRateEstimator()).process(Pulse(traces), window, Tick(time=10))


@given(st.floats(42, 200), st.floats(0, 1.5))
def test_any_rate_is_read_whatever_its_second_harmonic(bpm, second):
    assert reading(skin(wave(TIMES, bpm, second))).bpm == pytest.approx(bpm, abs=0.7)


@pytest.mark.parametrize("method", ["blend", *METHODS])
def test_every_extractor_gives_the_rate_and_a_waveform_with_blood_up(method):
    answer = reading(skin(wave(TIMES, 72)), method)
    assert answer.bpm == pytest.approx(72, abs=0.3)
    assert np.corrcoef(answer.waveform, wave(TIMES, 72))[0, 1] > 0.9


@pytest.mark.parametrize("colour", [BLOOD, (0, 1, 0), (0.23, 1, 0.3)])
@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("patches", [1, 2, 64])
def test_the_pulse_need_not_have_the_textbook_colour(colour, noise, patches):
    rgb = skin(wave(TIMES, 77), colour=colour, noise=noise * patches / 64, patches=patches)
    assert reading(rgb).bpm == pytest.approx(77, abs=0.3)


@pytest.mark.parametrize("bpm", [35, 222])
def test_a_rate_beyond_the_range_is_named(bpm):
    assert reading(skin(wave(TIMES, bpm))).status == "out_of_range"


@pytest.mark.parametrize("fps", [3, 5, 6, 8])
@pytest.mark.parametrize("bpm", [50, 120, 144, 180])
def test_a_folded_rate_is_never_reported(fps, bpm):
    times = frame_times(11, fps)
    answer = readings(times, skin(wave(times, bpm, 0.4)))[10]
    assert answer.bpm is None or answer.bpm == pytest.approx(bpm, abs=1)
    assert answer.status == {3: "low_frame_rate", 8: "ok"}.get(fps, answer.status)


def test_the_chosen_extractor_decides():
    rgb, wall = skin(wave(TIMES, 72)) * lamp(100)[:, None], WALL * lamp(100)
    by_green = reading(rgb, "green", background=wall)
    assert (by_green.status, round(by_green.candidate_bpm)) == ("flicker", 100)
    assert reading(rgb, "pos", background=wall).bpm == pytest.approx(72, abs=0.5)


@pytest.mark.parametrize("shape", [(300,), (1, 300), (16, 300)])
def test_an_extractor_of_ones_own_decides(shape):
    assert estimate(np.broadcast_to(wave(TIMES, 110), shape)).bpm == pytest.approx(110, abs=0.2)


def test_a_pulse_of_another_shape_is_refused_with_both_shapes():
    with pytest.raises(RunError, match=r"\(16, 150\).*\(16, 300\)"):
        estimate(np.zeros((16, 150)))


def test_patches_that_are_not_finite_are_dropped():
    traces = pos(WINDOW.rgb, 30.0)
    traces[3, 7], traces[5] = np.nan, np.inf
    assert estimate(traces).bpm == pytest.approx(72, abs=0.3)
    nothing = estimate(np.full_like(traces, np.nan))
    assert (nothing.bpm, nothing.quality) == (None, 0)


@pytest.mark.parametrize("scale", [1e3, 1e12])
def test_a_pulse_may_come_in_any_large_unit(scale):
    assert estimate(scale * pos(WINDOW.rgb, 30.0).astype(float)).bpm == pytest.approx(72, abs=0.3)


@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize("seconds", [2, 10])
def test_a_constant_picture_gives_no_rate_and_no_nan(level, weight, seconds):
    window = windows(TIMES, samples(np.full((300, 4, 3), level), weight), seconds=seconds)[10]
    answer = estimate(blend(window.rgb, 30.0, window.weight, window.motion, window.background), window)
    assert (answer.status, answer.quality) == ("low_quality", 0)
    assert np.isfinite([answer.candidate_bpm, *answer.waveform]).all()


@pytest.mark.parametrize("colour", [(1, 1, 1), (1, 0.8, 0.5), (0.6, 0.8, 1), (1, 0, 0), (0, 1, 0), BLOOD])
@pytest.mark.parametrize("size", [0.003, 0.05])
def test_a_lamp_of_any_colour_is_no_pulse_and_hides_none(colour, size):
    light = lamp(100, size, colour)
    assert reading(skin(0 * TIMES) * light[:, None], background=WALL * light).bpm is None
    assert reading(skin(wave(TIMES, 72)) * light[:, None], background=WALL * light).bpm == pytest.approx(72, abs=0.5)


@pytest.mark.parametrize("colour", [(1, 1, 1), (1, 0.8, 0.5), (0.6, 0.8, 1)])
@pytest.mark.parametrize(("size", "wall"), [(0.003, 0), (0.01, WALL), (0.05, WALL)])
def test_a_white_lamp_that_lights_only_the_face_is_no_pulse(colour, size, wall):
    assert reading(skin(0 * TIMES) * lamp(84, size, colour)[:, None], background=wall).bpm is None


def test_a_nod_is_no_pulse_even_in_bloods_colour():
    motion = np.outer(wave(TIMES, 66, second=0), [0, 0.02, 0, 0, 0.05, 0])
    assert reading(skin(wave(TIMES, 66), strength=0.01), motion=motion).status == "motion"


def test_a_grey_pulse_needs_a_steady_background():
    grey = np.repeat(skin(wave(TIMES, 72))[..., 1:2], 3, axis=-1)
    assert reading(grey, background=WALL).bpm == pytest.approx(72, abs=0.3)
    assert reading(grey).status == "low_quality"
    assert reading(grey, background=WALL * lamp(72, -0.003)).bpm is None


def test_a_step_of_white_balance_is_taken_out():
    gain = np.where(TIMES[:, None, None] < 4.5, 1, (1.1, 1, 0.85))
    assert reading(skin(wave(TIMES, 72)) * gain).bpm == pytest.approx(72, abs=0.5)


def test_disturbed_and_hidden_patches_do_not_count():
    rgb, weight = skin(wave(TIMES, 72)), np.ones(16)
    rgb[:, :6] += np.random.default_rng(1).normal(0, 8, rgb[:, :6].shape)
    rgb[:, 6:12], weight[6:12] = skin(wave(TIMES, 120), patches=6), 0
    assert reading(rgb, weight=weight).bpm == pytest.approx(72, abs=0.3)


@settings(max_examples=4)
@given(st.integers(0, 100), st.sampled_from([1, 16]))
def test_a_minute_of_drifting_noise_gives_no_rate(seed, patches):
    times = frame_times(60, 15)
    drift = lfilter([1], [1, -0.8], np.random.default_rng(seed).normal(0, 0.4, (times.size, patches, 3)), axis=0)
    assert not any(answer.bpm for answer in readings(times, skin(0 * times, patches=patches) + drift).values())


def test_a_sure_rate_carries_through_a_weak_stretch_and_ends_with_the_pulse():
    times = frame_times(60)
    rgb = skin(wave(times, 72, 0) * np.select([times < 12, times < 45], [1, 0.18], 0), noise=0.6)
    tracked = readings(times, rgb)
    alone = readings(times[450:] - 15, rgb[450:])
    assert sum(tracked[t].status == "ok" for t in range(25, 45)) > sum(alone[t].status == "ok" for t in range(10, 30))
    assert all(answer.bpm == pytest.approx(72, abs=5) for answer in tracked.values() if answer.bpm)
    assert not any(tracked[second].bpm for second in range(55, 61))


def test_a_jump_in_rate_is_followed_within_a_window():
    times = frame_times(30)
    answers = readings(times, skin(np.where(times < 18, wave(times, 60), wave(times, 100))))
    assert [round(answers[second].bpm) for second in (18, 27, 30)] == [60, 100, 100]


def test_a_lock_vouches_only_for_a_near_rate_and_fades():
    lock = Lock()
    assert lock.strength(0, 10) == 0
    lock.renew(70, 10)
    assert lock.strength(71, 11) > 0.9
    assert lock.strength(80, 11) == 0
    assert lock.strength(71, 70) < 0.05


def test_a_strong_pulse_whose_colour_a_codec_has_weakened():
    rgb = skin(wave(TIMES, 80), strength=0.01, noise=0.05)
    luma = rgb @ np.array([0.299, 0.587, 0.114])
    chroma = rgb - luma[..., None]
    coded = luma[..., None] + 0.25 * chroma + 0.75 * chroma.mean(axis=0)
    assert reading(coded).bpm == pytest.approx(80, abs=0.3)


@pytest.mark.parametrize("noise", [0.05, 0.6])
def test_a_lamp_at_the_pulses_rate_does_not_double_it_and_one_at_half_does_not_hide_it(noise):
    light = lamp(66)
    same, double = (skin(wave(TIMES, bpm, 0.6), noise=noise) * light[:, None] for bpm in (66, 132))
    assert reading(same, background=WALL * light).bpm in (None, pytest.approx(66, abs=1))
    assert reading(double, background=WALL * light).bpm == pytest.approx(132, abs=1)
