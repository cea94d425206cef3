import numpy as np
import pytest

from rppg_engine.engine import Skip, Tick
from rppg_engine.nodes.pulse.beats import rmssd_ms, sdnn_ms
from rppg_engine.nodes.pulse.variability import VariabilityEstimator
from support.traces import frame_times, readings, skin, started

TIMES = frame_times(32)


def pulse_of(beats):
    """A systolic and a diastolic wave after each beat."""
    age = TIMES[:, None] - beats
    pulse = (np.exp(-((age - 0.15) ** 2) / 0.015) + 0.5 * np.exp(-((age - 0.42) ** 2) / 0.05)).sum(axis=1)
    return (pulse - pulse.mean()) / pulse.std()


def variability(beats, noise=0.03, without=()):
    node = started(VariabilityEstimator())
    return {
        second: node.process(Skip("gap") if second in without else answer, Tick(time=second))
        for second, answer in readings(TIMES, skin(pulse_of(beats), noise=noise)).items()
    }


def test_the_measures_follow_their_definitions():
    times = np.array([0, 1.0, 1.9, 3.0])
    assert rmssd_ms(times) == pytest.approx(np.sqrt((100**2 + 200**2) / 2))
    assert sdnn_ms(times) == pytest.approx(100)


@pytest.mark.parametrize("bpm", [50, 66, 83, 130])
def test_a_regular_pulse_has_none(bpm):
    answers = variability(np.arange(-2, 34, 60 / bpm))
    assert answers[29] == Skip("warming_up")
    assert answers[30].rmssd_ms < 3
    assert answers[30].sdnn_ms < 3


def test_breathing_is_measured_and_each_beat_is_found():
    count = np.arange(40)
    beats = np.cumsum(0.9 + 0.05 * np.sin(2 * np.pi * count / 4.6)) - 2
    answer = variability(beats)[32]
    inside = beats[(beats > answer.beat_times[0] - 0.4) & (beats < answer.beat_times[-1] + 0.4)]
    assert len(inside) == len(answer.beat_times) >= 30
    assert np.std(answer.beat_times - inside) < 0.005
    assert answer.rmssd_ms == pytest.approx(rmssd_ms(inside), rel=0.15)
    assert answer.sdnn_ms == pytest.approx(sdnn_ms(inside), rel=0.15)


def test_noise_that_spares_the_rate_is_not_passed_off_as_variability():
    beats = np.arange(-2, 34, 0.9)
    assert readings(TIMES, skin(pulse_of(beats), noise=0.9))[32].status == "ok"
    assert variability(beats, noise=0.9)[32] == Skip("low_quality")


def test_a_missed_beat_gives_no_figure():
    assert isinstance(variability(np.delete(np.arange(-2, 34, 0.9), 20))[32], Skip)


def test_a_break_starts_the_stretch_again():
    answers = variability(np.arange(-2, 34, 0.9), without=[20])
    assert (answers[20], answers[32]) == (Skip("gap"), Skip("warming_up"))
