from dataclasses import replace

import numpy as np
import pytest

from rppg_engine.engine import Skip, Tick
from rppg_engine.nodes.pulse.variability import VariabilityEstimator
from support.beats import pulse_of, rmssd_ms, sdnn_ms
from support.traces import frame_times, readings, skin, started

TIMES = frame_times(36)


def variability(beats, noise=0.03, without=(), doubted=()):
    node = started(VariabilityEstimator())
    answers = {}
    for second, read in readings(TIMES, skin(pulse_of(beats, TIMES), noise=noise)).items():
        # How sure the rate node is, is not under test here.
        bpm, status = (None, "irregular") if second in doubted else (read.candidate_bpm, "ok")
        if second not in without:
            answers[second] = node.process(replace(read, bpm=bpm, status=status), Tick(time=second))
    return answers


@pytest.mark.parametrize("bpm", [50, 66, 83, 130])
def test_a_regular_pulse_has_none(bpm):
    answers = variability(np.arange(-2, 38, 60 / bpm))
    assert answers[29] == Skip("warming_up")
    assert answers[30].rmssd_ms < 3
    assert answers[30].sdnn_ms < 3


def test_breathing_is_measured_and_each_beat_is_found():
    count = np.arange(45)
    beats = np.cumsum(0.9 + 0.05 * np.sin(2 * np.pi * count / 4.6)) - 2
    answer = variability(beats)[32]
    inside = beats[(beats > answer.beat_times[0] - 0.4) & (beats < answer.beat_times[-1] + 0.4)]
    assert len(inside) == len(answer.beat_times) >= 30
    assert np.std(answer.beat_times - inside) < 0.005
    assert answer.rmssd_ms == pytest.approx(rmssd_ms(inside), rel=0.08)
    assert answer.sdnn_ms == pytest.approx(sdnn_ms(inside), rel=0.08)


def test_noise_that_spares_the_rate_is_not_passed_off_as_variability():
    beats = np.arange(-2, 38, 0.9)
    assert readings(TIMES, skin(pulse_of(beats, TIMES), noise=0.9))[32].status == "ok"
    assert variability(beats, noise=0.9)[32] == Skip("low_quality")


def test_a_missed_beat_is_not_passed_off_as_variability():
    assert variability(np.delete(np.arange(-2, 38, 0.9), 20))[32].rmssd_ms < 3


@pytest.mark.parametrize("without", [[20], range(18, 24)])
def test_late_or_missing_windows_cost_nothing(without):
    beats = np.cumsum(0.9 + 0.05 * np.sin(np.arange(45))) - 2
    assert variability(beats, without=without)[30].rmssd_ms == pytest.approx(variability(beats)[30].rmssd_ms, abs=1)


def test_windows_whose_one_rate_is_in_doubt_still_give_their_beats():
    beats = np.cumsum(0.9 + 0.05 * np.sin(np.arange(45))) - 2
    doubted = variability(beats, doubted=range(12, 29))[30]
    assert doubted.beat_times == pytest.approx(variability(beats)[30].beat_times, abs=0.005)


def test_the_records_lists_merge_into_one_with_each_beat_once():
    beats = np.cumsum(0.9 + 0.05 * np.sin(np.arange(45))) - 2
    answers = [each for each in variability(beats).values() if not isinstance(each, Skip)]
    merged = sorted({time for each in answers for time in each.beat_times})
    assert len(merged) > len(answers[0].beat_times)
    assert np.diff(merged).min() > 0.8
