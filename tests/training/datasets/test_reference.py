import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.training.datasets.reference import Reference
from rppg_engine.training.datasets.videos import load_clips

TIMES = np.arange(1800) / 60


@given(st.floats(42, 190), st.floats(0, 1.5), st.floats(0, 0.8), st.floats(0, 0.02))
def test_the_rate_of_a_ppg_ignores_harmonics_drift_and_noise(bpm, second, third, variability):
    rhythm = Rhythm(bpm, harmonics=(1, second, third), variability=variability)
    ppg = 90 + rhythm(TIMES) + 2 * np.sin(1.5 * TIMES) + np.random.default_rng(0).normal(0, 0.2, len(TIMES))
    true = 6 * (rhythm.beats(15) - rhythm.beats(5))
    assert Reference(TIMES, ppg).bpm(5, 15) == pytest.approx(true, rel=0.015)


def test_each_window_of_a_sweep_has_its_own_rate():
    sweep = Rhythm(60, bpm_per_second=1)
    for beats, tolerance in ((None, 0.3), (sweep.beats(TIMES), 0.02)):
        reference = Reference(TIMES, sweep(TIMES), beats)
        assert [reference.bpm(end - 10, end) for end in (10, 20, 30)] == pytest.approx([65, 75, 85], abs=tolerance)


def test_an_unusable_stretch_gives_no_rate():
    pulse, kept = Rhythm(72)(TIMES), (TIMES < 4) | (TIMES > 6)
    assert Reference(TIMES, pulse).bpm(25, 35) is None
    assert Reference(TIMES[kept], pulse[kept]).bpm(0, 10) is None
    assert Reference(TIMES, np.full_like(TIMES, 50)).bpm(0, 10) is None
    assert Reference(TIMES, np.random.default_rng(0).normal(size=len(TIMES))).bpm(0, 10) is None


def test_a_real_finger_ppg(data):
    (clip,) = load_clips(data / "clips" / "turning-head.mp4")
    # From the intervals between the PPG's systolic peaks.
    assert [clip.reference.bpm(end - 10, end) for end in (10, 20, 28)] == pytest.approx([67.5, 72.1, 76.0], abs=1)
