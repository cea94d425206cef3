import json
import shutil

import numpy as np
import pytest

from rppg_engine.engine import Keyed, Skip, Tick, UsageError
from rppg_engine.nodes.face.regions import forehead_weights
from rppg_engine.nodes.pressure import bundle, observer, wording
from rppg_engine.nodes.pressure.estimator import Estimator
from rppg_engine.nodes.pressure.observer import Observer
from rppg_engine.nodes.pressure.profile import Profile, Reading
from rppg_engine.nodes.pressure.prompt_builder import PromptBuilder
from rppg_engine.nodes.simulation.pulses import Rhythm
from support.pressure import rate, window

SHIPPED = bundle.describe(None)


def opened(node):
    node.open()
    node.reset()
    return node


def look(seen, **parameters):
    return opened(Observer(**parameters)).process(seen, rate(), Tick(time=10.0))


def estimate(seen, state=None, profile=None, others=()):
    observations = look(seen)
    prompts = opened(PromptBuilder(state=state)).process(observations)
    strangers = dict(enumerate(others, 1))
    estimator = opened(Estimator(profile=profile))
    return estimator.process(Keyed({0: observations} | strangers), Keyed({0: prompts} | strangers))[0]


def write_profile(path, *cuffs, digest=SHIPPED.digest):
    readings = [Reading(cuff=cuff, state=None, deviation=(0, 0), familiarity=1) for cuff in cuffs]
    path.write_bytes(Profile(format="rppg-engine bp profile", version=1, bundle=digest, readings=readings).encoded())
    return path


def test_each_observation_is_computed_once(monkeypatch):
    calls, observe = [], observer.observe
    monkeypatch.setattr(observer, "observe", lambda *arguments: calls.append(1) or observe(*arguments))
    node = opened(Observer())
    first, second = (node.process(window(end), rate(), Tick(time=end)) for end in (10.0, 11.0))
    assert (first.times, second.times) == (tuple(range(2, 9)), tuple(range(3, 10)))
    np.testing.assert_array_equal(first.signals[1:], second.signals[:-1])
    assert node.process(window(12), rate(None), Tick(time=12.0)) == Skip("low_quality")
    assert len(calls) == 8


def test_only_the_forehead_is_observed():
    plain, spoilt = window(), window()
    spoilt.rgb[forehead_weights(64) == 0] = 7
    np.testing.assert_array_equal(look(plain).signals, look(spoilt).signals)
    spoilt.weight[forehead_weights(64) > 0] = 0
    assert look(spoilt) == Skip("no_forehead")


def test_observations_across_a_gap_are_left_out():
    seen = window()
    seen.weight[:, 30:36] = 0
    assert look(seen).times == (3, 4, 5, 6, 7, 8)


def test_a_window_too_short_for_an_observation_says_so():
    assert look(window(seconds=3)) == Skip("short_window")


@pytest.mark.parametrize(
    ("seen", "state"),
    [
        (window(noise=3), None),
        (window(pulse=Rhythm(72, harmonics=(0.5, -1.5, 1.5))), None),
        (window(capture_hz=15.0), None),
        (window(), "post-exercise"),
    ],
    ids=["noise", "odd shape", "slow camera", "unseen state"],
)
def test_an_unfamiliar_window_is_uninformative(seen, state):
    assert estimate(seen, state) == Skip("uninformative")


def test_the_audit_traces_each_phrase_to_its_descriptor():
    observations = look(window())
    assert opened(PromptBuilder()).process(observations).audit is None
    prompts = opened(PromptBuilder(audit=True, state="resting")).process(observations)
    audit = json.loads(json.dumps(prompts.audit))
    assert [entry["prompt"] for entry in audit] == [wording.prompt(number) for number in prompts.numbers.ravel()]
    for entry, descriptors in zip(audit, observations.descriptors.reshape(-1, 4), strict=True):
        *measured, state = entry["phrases"]
        assert state == {"phrase": "at rest", "descriptor": "state", "value": "resting"}
        assert [each["value"] for each in measured] == pytest.approx(descriptors, abs=1e-4)
        for each, phrases in zip(measured, wording.PHRASES, strict=False):
            assert each["phrase"] == phrases[np.searchsorted(each["thresholds"], each["value"], "right")]


def test_the_audit_shows_a_value_just_under_a_threshold_as_under_it():
    observations = look(window())
    observations.descriptors[..., 0] = SHIPPED.thresholds.variation[0] - 1e-6
    variation = opened(PromptBuilder(audit=True)).process(observations).audit[0]["phrases"][0]
    assert variation["phrase"] == wording.PHRASES[0][0]
    assert variation["value"] < variation["thresholds"][0]


def test_a_profile_applies_to_one_face_in_its_own_state(tmp_path):
    profile = write_profile(tmp_path / "me.json", (100, 60))
    alone = estimate(window(), profile=profile)
    assert (alone.basis, alone.sbp_mmhg) == ("cuff", pytest.approx(100, abs=3))
    assert estimate(window(), "post-exercise", profile) == Skip("uninformative")
    in_company = estimate(window(), profile=profile, others=[Skip("warming_up")])
    assert in_company == Skip("uninformative")


def test_a_profile_of_other_weights_is_refused(tmp_path):
    with pytest.raises(UsageError, match="made with other weights"):
        Estimator(profile=write_profile(tmp_path / "me.json", (100, 60), digest="other")).open()


def test_nodes_with_different_bundles_are_refused():
    observations = look(window(), samples=21)
    with pytest.raises(UsageError, match=r"defaults\.bundle"):
        opened(Estimator()).assess(observations, opened(PromptBuilder()).process(observations))


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        (bundle.NETWORK, lambda data: data[:-9], "damaged"),
        (bundle.EMBEDDINGS, lambda data: data[:-1] + b"?", "damaged"),
        (bundle.DESCRIPTION, lambda data: data[:99], "Invalid JSON"),
        (bundle.DESCRIPTION, lambda data: data.replace(b'"version":1', b'"new":0,"version":2'), "version"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused(tmp_path, name, spoil, cause):
    folder = shutil.copytree(bundle.SHIPPED, tmp_path / "weights")
    (folder / name).write_bytes(spoil((folder / name).read_bytes()))
    with pytest.raises(UsageError, match=cause):
        Estimator(bundle=folder).open()


def test_more_observations_than_one_pass_holds():
    observations = opened(Observer()).process(window(30, seconds=30), rate(), Tick(time=30.0))
    numbers, network = opened(PromptBuilder()).process(observations).numbers, bundle.Network.load(None)
    one_by_one = [network.deviations(observations.signals[[row]], numbers[[row]])[0] for row in range(27)]
    np.testing.assert_allclose(network.deviations(observations.signals, numbers), one_by_one, atol=1e-3)
