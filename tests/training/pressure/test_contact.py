import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pressure import averaging, prior
from rppg_engine.nodes.pressure.observation import GREEN, RELIABILITY
from rppg_engine.nodes.pressure.person import NOBODY, Person
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.tools import api
from rppg_engine.training.pressure import camera, contact, nhanes, noise, segments
from rppg_engine.training.pressure.checkpoints import Checkpoints
from support.clips import clip

TIMES = np.arange(252) / segments.RATE_HZ


def test_ppg_bp_is_read_past_its_traps(data):
    found = {name: (person, pieces) for name, person, pieces in contact._ppg_bp(data / "ppg-bp")}
    assert (found["2"][0], found["2"][1][0].pressure) == (Person(45, "female", 152, 63), (161, 89))
    counts = {name: len(pieces) for name, (_, pieces) in found.items() if len(pieces) != 3}
    assert counts == dict.fromkeys(["23", "24", "66", "146", "148", "185", "216", "403"], 2) | {"231": 5}


@pytest.mark.parametrize(("name", "people"), [("but-ppg", 30), ("bidmc", 7), ("icu2015", 87), ("cali56", 56)])
def test_each_set_is_recognised_and_has_systole_up(data, name, people):
    source = contact.read_source(data / name)
    assert (source.name, len(source.subjects)) == (name, people)
    beats = np.array([segment.beat for subject in source.subjects for segment in subject.segments])
    slopes = np.diff(averaging.waves(beats, np.linspace(0, 1, 60)))
    assert np.mean(slopes.max(axis=1) > -slopes.min(axis=1)) > 0.9


def test_the_shipped_prior_is_the_fit_of_nhanes_and_holds_on_other_people(data):
    assert nhanes.fit_prior(*nhanes.read_survey(data / "nhanes.csv")) == prior.shipped()
    subjects = contact.read_source(data / "ppg-bp").subjects
    centre, half_width = np.swapaxes([prior.shipped().expect(each.person) for each in subjects], 0, 1)
    errors = np.abs([each.segments[0].pressure for each in subjects] - centre)
    assert errors[:, 0].mean() <= 14.5
    assert (errors <= half_width).mean(axis=0).min() >= 0.85


def test_arterial_pressure_is_read_and_a_flushed_line_is_left_out(tmp_path):
    time = np.arange(90 * 125) / 125
    abp = np.where((time > 40) & (time < 45), 3000, 1000 + 250 * np.sin(2 * np.pi * 1.25 * time))
    np.savez(tmp_path / "01.npz", ppg=Rhythm(75)(time), abp=abp)
    np.savez(tmp_path / "02.npz", ppg=Rhythm(75)(time))
    (subject,) = contact.read_source(tmp_path).subjects
    np.testing.assert_allclose([(*each.pressure, each.bpm) for each in subject.segments], [(125, 75, 75)] * 2, atol=0.2)


@pytest.mark.parametrize(("name", "cause"), [(contact.PPG_BP_WORKBOOK, "not an Excel"), ("01.npz", "not a NumPy")])
def test_a_broken_file_is_named(tmp_path, name, cause):
    (tmp_path / name).write_text("damaged")
    with pytest.raises(UsageError, match=cause):
        contact.read_source(tmp_path)


@given(bpm=st.floats(50, 130), start=st.floats(0, 1), drift=st.floats(-1, 1))
def test_a_short_piece_gives_its_own_rate_and_shape(bpm, start, drift):
    segment = segments.looped(Rhythm(bpm)(start + TIMES) + drift * TIMES, (120, 80))
    assert 60 / segment.bpm == pytest.approx(60 / bpm, abs=1.5 / segments.RATE_HZ)
    assert np.abs(segment.beat[1:3] / segment.beat[0]) == pytest.approx([0.4, 0.15], abs=0.04)


def test_noise_is_taken_from_a_face_in_a_video(tmp_path):
    (face,) = noise.face_noise([clip(72)], api.load("bp_live"), Checkpoints(tmp_path))
    trace, drift = face.draw(1000, np.random.default_rng(0))
    assert (trace.shape, drift.shape) == ((3, 1000), (3,))
    assert trace[GREEN].std() == pytest.approx(0.003, rel=0.6)  # the clip's pulse is most of it


def test_the_camera_model_keeps_people_adds_noise_and_trains_on_no_check():
    def source(name, first):
        pieces = [segments.looped(Rhythm(60 + n)(TIMES), (110 + n, 70)) for n in range(first, first + 3)]
        return contact.Source(name, "", [contact.Subject("", NOBODY, [piece]) for piece in pieces])

    def film():
        loud = [face._replace(traces=10 * face.traces) for face in noise.white_noise()]
        return camera.contact_dataset([source("a", 0)], [source("b", 3)], loud, 60, 30, seed=0, draws=4)

    dataset = film()
    clean, noisy = dataset.tests.values()
    np.testing.assert_array_equal(noisy.pressure[:, 0], 110 + noisy.person)
    assert ({*dataset.train.source}, {*clean.source}) == ({0}, {0, 1})
    assert noisy.clarity.mean() < 0.8 < 0.99 < clean.clarity.min()
    assert clean.descriptors[:, GREEN, RELIABILITY].mean() > noisy.descriptors[:, GREEN, RELIABILITY].mean() + 0.03
    np.testing.assert_array_equal(film().train.signals, dataset.train.signals)
