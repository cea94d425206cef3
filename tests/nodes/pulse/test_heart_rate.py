import numpy as np
import pytest
from scipy.signal import lfilter

from rppg_engine.engine import RunError, Tick
from rppg_engine.nodes.pulse.extractor import Extractor
from rppg_engine.nodes.pulse.extractors import METHODS, pos
from rppg_engine.nodes.pulse.heart_rate import HeartRateEstimator
from rppg_engine.nodes.pulse.model import load_weights
from rppg_engine.nodes.pulse.payloads import Pulse
from rppg_engine.nodes.pulse.pooling import pool_both_ways
from support.traces import BLOOD, frame_times, readings, samples, skin, started, wave, windows

TIMES = frame_times()
WALL = np.random.default_rng(9).normal(100, 0.02, (TIMES.size, 3))
HAIR = skin(0 * TIMES, level=(60, 50, 45), noise=0.08, patches=4, seed=1)
WINDOW = windows(TIMES, samples(skin(wave(TIMES, 72))))[10]


def reading(rgb, method=None, **references):
    return readings(TIMES, rgb, method, **references)[10]


def lamp(bpm, size=0.02, colour=(1, 1, 1)):
    return 1 + size * wave(TIMES, bpm, second=0)[:, None] * np.array(colour)


def estimate(traces, window=WINDOW):
    return started(HeartRateEstimator()).process(Pulse(traces), window, Tick(time=10))


def beats(intervals, heights=(1,), times=TIMES):
    starts = np.cumsum(np.resize(intervals, 150)) - 2
    since = np.maximum(times - starts[:, None], 0)
    volume = np.resize(heights, len(starts)) @ (np.tanh((since / 0.1) ** 2) * np.exp(-since / 0.33))
    return (volume - volume.mean()) / volume.std()


def drawn(*ranges):
    """Seeded cases, with the ends of each range."""
    lows, highs = zip(*ranges, strict=True)
    return [lows, highs, *np.random.default_rng(0).uniform(lows, highs, (28, len(ranges))).round(2).tolist()]


@pytest.mark.parametrize(("bpm", "second"), drawn((42, 200), (0, 0.6)))
def test_any_rate_is_read(bpm, second):
    assert reading(skin(wave(TIMES, bpm, second)), background=WALL, nearby=HAIR).bpm == pytest.approx(bpm, abs=0.7)


@pytest.mark.parametrize(("bpm", "status"), [(33, "out_of_range"), (36, "out_of_range"), (44, "ok"), (50, "ok")])
def test_a_slow_heart_is_not_read_at_its_stronger_second_harmonic(bpm, status):
    phase = 2 * np.pi * bpm / 60 * TIMES
    answer = reading(skin(np.sin(phase) + 1.2 * np.sin(2 * phase) + 0.3 * np.sin(3 * phase)))
    assert (answer.status, answer.candidate_bpm) == (status, pytest.approx(bpm, abs=1))


@pytest.mark.parametrize(("bpm", "weaker"), drawn((110, 190), (0.4, 0.8)))
def test_beats_of_alternating_height_are_not_read_at_half_their_rate(bpm, weaker):
    assert reading(skin(beats([60 / bpm], (1, weaker)))).bpm in (None, pytest.approx(bpm, abs=2))


@pytest.mark.parametrize(("bpm", "early"), drawn((70, 130), (0.65, 0.82)))
def test_bigeminy_gives_its_mean_rate_or_none(bpm, early):
    answer = reading(skin(beats(np.array([early, 2 - early]) * 60 / bpm)))
    assert answer.bpm in (None, pytest.approx(bpm, abs=3))


@pytest.mark.parametrize(("bpm", "most_wrong"), [(80, 2), (110, 0), (140, 0), (170, 0)])
def test_fibrillation_gives_its_mean_rate_or_none(bpm, most_wrong):
    """Ten seconds of a slow one hold so few beats that they now and then fall into step by chance."""
    wrong = 0
    for seed in range(100):
        intervals = np.random.default_rng(seed).uniform(0.65, 1.35, 150) * 60 / bpm
        mean = 6 * np.ptp(np.interp([2, 12], np.cumsum(intervals), np.arange(150)))
        wrong += abs((reading(skin(beats(intervals, (1, 0.6)))).bpm or mean) - mean) > 5
    assert wrong <= most_wrong


@pytest.mark.parametrize("intervals", [[0.5, 0.85], np.random.default_rng(1).uniform(0.3, 0.6, 150)])
def test_a_clear_uneven_rhythm_is_called_irregular(intervals):
    times = frame_times(14)
    assert readings(times, skin(beats(intervals, times=times)))[14].status == "irregular"


@pytest.mark.parametrize("colour", [BLOOD, (0.9, 1.2, 0.8), (1, 1, 1)])
def test_a_screen_that_lights_eyes_and_hair_but_not_the_wall_is_no_pulse(colour):
    light = lamp(115, 0.01, colour)[:, None]
    nearby = HAIR * light
    assert reading(skin(0 * TIMES) * light, background=WALL, nearby=nearby).bpm is None
    with_pulse = reading(skin(wave(TIMES, 70)) * light, background=WALL, nearby=nearby)
    assert with_pulse.bpm in (None, pytest.approx(70, abs=1))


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
    assert (by_green.bpm, round(by_green.candidate_bpm)) == (None, 100)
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
    answer = started(HeartRateEstimator()).process(started(Extractor()).process(window), window)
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
    assert reading(skin(wave(TIMES, 66), strength=0.01), motion=motion).status in ("motion", "low_quality")


def test_a_grey_pulse_is_read_and_a_grey_lamp_is_not():
    grey = np.repeat(skin(wave(TIMES, 72))[..., 1:2], 3, axis=-1)
    assert reading(grey, background=WALL).bpm == pytest.approx(72, abs=0.3)
    assert reading(np.repeat((skin(0 * TIMES) * lamp(72, 0.003)[:, None])[..., 1:2], 3, axis=-1)).bpm is None
    assert reading(grey, background=WALL * lamp(72, -0.003)).bpm is None


def test_a_step_of_white_balance_is_taken_out():
    gain = np.where(TIMES[:, None, None] < 4.5, 1, (1.1, 1, 0.85))
    assert reading(skin(wave(TIMES, 72)) * gain).bpm == pytest.approx(72, abs=0.5)


def test_disturbed_and_hidden_patches_do_not_count():
    rgb, weight = skin(wave(TIMES, 72)), np.ones(16)
    rgb[:, :6] += np.random.default_rng(1).normal(0, 8, rgb[:, :6].shape)
    rgb[:, 6:12], weight[6:12] = skin(wave(TIMES, 120), patches=6), 0
    assert reading(rgb, weight=weight).bpm == pytest.approx(72, abs=0.3)


@pytest.mark.parametrize(("seed", "patches"), [(0, 1), (1, 16), (2, 1), (3, 16)])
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


def test_later_windows_help_the_first_one_of_a_file():
    times = frame_times(24)
    answers = readings(times, skin(wave(times, 84, 0) * np.where(times < 10, 0.1, 1), noise=0.6))
    pooled = pool_both_ways(list(answers), [each.evidence for each in answers.values()], load_weights())
    assert pooled[0].quality > answers[10].quality
    assert pooled[0].bpm == pytest.approx(84, abs=3)
    assert pooled[-1].quality == pytest.approx(answers[24].quality, abs=1e-4)


def test_a_poor_start_does_not_change_what_is_answered_later():
    times = frame_times(50)
    rgb = skin(wave(times, 72) * 0.5, noise=0.6)
    spoilt = np.where(times[:, None, None] < 10, skin(wave(times, 110), seed=0), rgb)
    good, bad = readings(times, rgb), readings(times, spoilt)
    assert [bad[t].bpm for t in range(30, 51)] == pytest.approx([good[t].bpm for t in range(30, 51)], abs=0.3)
    assert bad[50].status == "ok"


def test_windows_give_the_same_in_a_batch_as_alone():
    times = frame_times(13)
    some = [each for t, each in windows(times, samples(skin(wave(times, 72), noise=0.6))).items() if t >= 10]
    extractor, estimator = started(Extractor()), started(HeartRateEstimator())
    for window, together in zip(some, estimator.prepare(extractor.prepare(some), some), strict=True):
        (alone,) = estimator.prepare(extractor.prepare([window]), [window])
        assert np.exp(together.evidence[0]) == pytest.approx(np.exp(alone.evidence[0]), abs=1e-3)


def test_a_strong_pulse_whose_colour_a_codec_has_weakened():
    rgb = skin(wave(TIMES, 80), strength=0.01, noise=0.05)
    luma = rgb @ np.array([0.299, 0.587, 0.114])
    chroma = rgb - luma[..., None]
    coded = luma[..., None] + 0.25 * chroma + 0.75 * chroma.mean(axis=0)
    assert reading(coded, background=WALL, nearby=HAIR).bpm == pytest.approx(80, abs=0.3)


@pytest.mark.parametrize("noise", [0.05, 0.6])
def test_a_lamp_at_the_pulses_rate_does_not_double_it_and_one_at_half_does_not_hide_it(noise):
    light = lamp(66)
    same, double = (skin(wave(TIMES, bpm, 0.6), noise=noise) * light[:, None] for bpm in (66, 132))
    assert reading(same, background=WALL * light).bpm in (None, pytest.approx(66, abs=1))
    assert reading(double, background=WALL * light).bpm == pytest.approx(132, abs=1)
