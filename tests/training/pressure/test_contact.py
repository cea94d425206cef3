import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pressure.observation import GREEN, RELIABILITY
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.training.pressure import camera, contact

TIMES = np.arange(252) / contact.RATE_HZ


def test_ppg_bp_is_read_past_its_traps(data):
    subjects = {subject.name: subject for subject in contact.read_ppg_bp(data / "ppg-bp")}
    assert len(subjects) == 219
    assert (subjects["2"].pressure, subjects["2"].age) == ((161, 89), 45)
    counts = {name: len(subject.segments) for name, subject in subjects.items() if len(subject.segments) != 3}
    assert counts == dict.fromkeys(["23", "24", "66", "146", "148", "185", "216", "403"], 2) | {"231": 5}
    assert {segment.size for subject in subjects.values() for segment in subject.segments} == {252}


def test_cali56_ends_with_its_people(data):
    subjects = contact.read_cali56(data / "cali56")
    assert len(subjects) == 56
    assert subjects[28].segments[0].size / contact.RATE_HZ == pytest.approx(365, abs=1)


def test_a_broken_workbook_is_named(tmp_path):
    (tmp_path / contact.PPG_BP_WORKBOOK).write_text("no workbook")
    with pytest.raises(UsageError, match="not an Excel workbook"):
        contact.read_ppg_bp(tmp_path)


@given(bpm=st.floats(50, 130), start=st.floats(0, 1), drift=st.floats(-1, 1))
def test_a_segment_loops_at_its_own_rate_without_a_seam(bpm, start, drift):
    segment = Rhythm(bpm)(start + TIMES) + drift * TIMES
    period = contact.beat_period(segment)
    assert period == pytest.approx(60 * contact.RATE_HZ / bpm, abs=1.5)
    beats = contact.loop(segment, period)
    assert abs(beats[0] - beats[-1]) <= 1.1 * np.abs(np.diff(beats)).max()


def test_the_camera_model_keeps_people_and_adds_noise_and_sensors():
    subjects = [contact.Subject(str(n), (110 + n, 70), 30, [Rhythm(60 + n)(TIMES)] * 2) for n in range(6)]
    dataset = camera.contact_dataset(subjects, 60, seed=0)
    clean, noisy = dataset.tests.values()
    np.testing.assert_array_equal(dataset.train.pressure[:, 0], 110 + dataset.train.person)
    assert clean.descriptors[:, GREEN, RELIABILITY].mean() > noisy.descriptors[:, GREEN, RELIABILITY].mean() + 0.03
    high_passed = dataset.other_sensors["high-pass at 1 Hz"]
    assert np.abs(high_passed.signals[:, GREEN].mean(0) - clean.signals[:, GREEN].mean(0)).max() > 0.3
    np.testing.assert_array_equal(camera.contact_dataset(subjects, 60, seed=0).train.signals, dataset.train.signals)
