import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from rppg_engine.engine import Skip, Tick, UsageError
from rppg_engine.nodes.face.regions import forehead_weights
from rppg_engine.nodes.pressure import bundle, observer, prior, wording
from rppg_engine.nodes.pressure.estimator import Estimator
from rppg_engine.nodes.pressure.observer import Observer
from rppg_engine.nodes.pressure.person import DEMO_PERSON, Person
from rppg_engine.nodes.pressure.prompt_builder import PromptBuilder
from rppg_engine.nodes.simulation.pulses import Rhythm
from support.pressure import estimate, look, rate, window
from support.traces import started

SHIPPED = bundle.describe(None)
SHARP, ROUND = Rhythm(72, harmonics=(1, 0.6, 0.3, 0.15)), Rhythm(72, harmonics=(1, 0.3, 0.08, 0.02))
FACTS = {"age": 60, "sex": "male", "height_cm": 175, "weight_kg": 90}


def observe(seen, **parameters):
    seconds = seen.rgb.shape[-1] / 30
    return started(Observer(**parameters)).process(seen, rate(seconds=seconds), Tick(time=10.0))


def test_beats_gather_once_each_over_the_stretch_and_clarity_grows():
    first, later, full = (look(end=end, noise=1.5) for end in (10, 40, 75))
    assert 6 < first.seconds < 10 < 35 < later.seconds < 40 < 55 < full.seconds < 60
    assert first.clarity < 0.7 < full.clarity
    # Beats that counted in each window that holds them would make noise look ten times clearer than it is.
    assert look(Rhythm(72, harmonics=(1,)), 75, noise=1.5).clarity < 0.6


def test_without_averaging_each_second_is_observed_once(monkeypatch):
    calls, original = [], observer.observe
    monkeypatch.setattr(observer, "observe", lambda *arguments: calls.append(1) or original(*arguments))
    node = started(Observer(stretch=0))
    first, second = (node.process(window(end), rate(end), Tick(time=end)) for end in (10.0, 11.0))
    assert (first.times, second.times) == (tuple(range(2, 9)), tuple(range(3, 10)))
    np.testing.assert_array_equal(first.signals[1:], second.signals[:-1])
    withheld = replace(rate(), bpm=None, status="low_quality")
    assert node.process(window(12), withheld, Tick(time=12.0)) == Skip("low_quality")
    assert len(calls) == 8


@pytest.mark.parametrize("stretch", [0, 60])
def test_only_the_visible_forehead_is_observed(stretch):
    plain, spoilt = window(), window()
    spoilt.rgb[forehead_weights(64) == 0] = 7
    np.testing.assert_array_equal(observe(plain, stretch=stretch).signals, observe(spoilt, stretch=stretch).signals)
    spoilt.weight[:, 30:66] = 0
    assert min(observe(spoilt, stretch=stretch).times) > min(observe(plain, stretch=stretch).times) + 0.4
    spoilt.weight[forehead_weights(64) > 0] = 0
    assert observe(spoilt, stretch=stretch) == Skip("no_forehead")
    assert observe(window(seconds=3), stretch=stretch) == Skip("short_window")


@pytest.mark.parametrize("level", [0, 255])
def test_a_black_or_clipped_forehead_gives_no_observation(level):
    seen = window()
    seen.rgb[:] = level
    assert observe(seen) == Skip("no_forehead")


def test_a_clear_pulse_shifts_the_populations_mean_by_what_the_record_says():
    (sharp,), (round_,) = (estimate(look(pulse)) for pulse in (SHARP, ROUND))
    assert sharp.sbp_shift_mmhg < -2 < 2 < round_.sbp_shift_mmhg
    assert sharp.basis == "population"
    centre = (sharp.sbp_mmhg - sharp.sbp_shift_mmhg, sharp.dbp_mmhg - sharp.dbp_shift_mmhg)
    assert centre == pytest.approx(SHIPPED.calibration.population)
    assert np.mean(sharp.dbp_interval) == pytest.approx(sharp.dbp_mmhg)


@pytest.mark.parametrize(
    ("camera", "state"),
    [
        ({"pulse": SHARP, "noise": 4}, None),
        ({"pulse": Rhythm(72, harmonics=(0.3, 0, -1.5, 1.5))}, None),
        ({"pulse": SHARP, "capture_hz": 10.0}, None),
        ({"pulse": SHARP}, "post-exercise"),
    ],
    ids=["noise", "odd shape", "slow camera", "unseen state"],
)
def test_a_pulse_that_adds_nothing_is_uninformative_or_leaves_the_prior(camera, state):
    seen = look(**camera)
    assert estimate(seen, state=state) == [Skip("uninformative")]
    (told,) = estimate(seen, state=state, **FACTS)
    assert (told.basis, told.sbp_shift_mmhg) == ("demographic", pytest.approx(0, abs=0.2))


def test_the_pulses_share_grows_as_beats_gather():
    (first,), (later,) = (estimate(look(SHARP, end, noise=2), **FACTS) for end in (10, 70))
    expected = prior.shipped().expect(Person(**FACTS))[0][0]
    assert [each.sbp_mmhg - each.sbp_shift_mmhg for each in (first, later)] == pytest.approx([expected] * 2)
    assert abs(later.sbp_shift_mmhg) > abs(first.sbp_shift_mmhg) + 0.5


def test_the_facts_need_a_rate_but_no_forehead_and_are_for_one_face():
    assert estimate(Skip("no_forehead"), age=50)[0].basis == "demographic"
    assert estimate(Skip("no_forehead")) == [Skip("no_forehead")]
    assert estimate(Skip("low_quality"), age=50) == [Skip("low_quality")]
    assert estimate(look(noise=4), Skip("warming_up"), **FACTS) == [Skip("uninformative"), Skip("warming_up")]


def test_under_18_nobody_in_view_gets_a_pressure():
    assert estimate(look(SHARP), age=17.9) + estimate(look(SHARP), look(ROUND), age=9) == [Skip("under_age")] * 3


def test_only_the_demo_has_the_demos_person():
    seen, demo = Skip("no_forehead"), Tick("demo", max_latency=0.5, duration=30.0)
    assert estimate(seen, tick=demo)[0].sbp_mmhg == prior.shipped().expect(DEMO_PERSON)[0][0]
    assert estimate(seen, tick=demo, age=80)[0].sbp_mmhg > 130
    for namesake in (demo._replace(max_latency=None), demo._replace(duration=None)):
        assert estimate(seen, tick=namesake) == [seen]


def test_the_audit_traces_each_phrase_to_its_descriptor():
    observations = look()
    assert started(PromptBuilder()).process(observations).audit is None
    prompts = started(PromptBuilder(audit=True, state="resting")).process(observations)
    audit = json.loads(json.dumps(prompts.audit))
    assert [entry["prompt"] for entry in audit] == [wording.prompt(number) for number in prompts.numbers.ravel()]
    for entry, descriptors in zip(audit, observations.descriptors.reshape(-1, 4), strict=True):
        *measured, state = entry["phrases"]
        assert state == {"phrase": "at rest", "descriptor": "state", "value": "resting"}
        assert [each["value"] for each in measured] == pytest.approx(descriptors, abs=1e-4)
        for each, phrases in zip(measured, wording.PHRASES, strict=False):
            assert each["phrase"] == phrases[np.searchsorted(each["thresholds"], each["value"], "right")]


def test_the_audit_shows_a_value_just_under_a_threshold_as_under_it():
    observations = look()
    observations.descriptors[..., 0] = SHIPPED.thresholds.variation[0] - 1e-6
    variation = started(PromptBuilder(audit=True)).process(observations).audit[0]["phrases"][0]
    assert variation["phrase"] == wording.PHRASES[0][0]
    assert variation["value"] < variation["thresholds"][0]


def test_single_beats_as_in_an_old_recording_leave_the_prior_and_say_so(caplog):
    assert estimate(observe(window(pulse=SHARP), stretch=0), **FACTS)[0].sbp_shift_mmhg == 0
    assert "observer.stretch=60" in caplog.text


def test_nodes_with_different_bundles_are_refused():
    with pytest.raises(UsageError, match=r"defaults\.bundle"):
        estimate(observe(window(), samples=21))


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        (bundle.NETWORK, lambda data: data[:-9], "damaged"),
        (bundle.EMBEDDINGS, lambda data: data[:-1] + b"?", "damaged"),
        (bundle.DESCRIPTION, lambda data: data[:99], "Invalid JSON"),
        (bundle.DESCRIPTION, lambda data: data.replace(b'"version":2', b'"new":0,"version":3'), "version"),
        (bundle.DESCRIPTION, lambda data: data.replace(b'"quality":0.5', b'"quality":0.8'), "do not rise"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused(tmp_path, name, spoil, cause):
    folder = shutil.copytree(bundle.SHIPPED, tmp_path / "weights")
    (folder / name).write_bytes(spoil((folder / name).read_bytes()))
    with pytest.raises(UsageError, match=cause):
        Estimator(bundle=folder).open()


def test_more_observations_than_one_pass_holds():
    observations = observe(window(), stretch=0)
    numbers, network = started(PromptBuilder()).process(observations).numbers, bundle.Network.load(None)
    one_by_one = [network.deviations(observations.signals[[row]], numbers[[row]])[0] for row in range(7)]
    np.testing.assert_allclose(network.deviations(observations.signals, numbers), one_by_one, atol=1e-3)
