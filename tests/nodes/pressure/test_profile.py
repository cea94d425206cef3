import datetime

import numpy as np
import pytest

from rppg_engine.engine import Skip, UsageError
from rppg_engine.nodes.face import signature as looks
from rppg_engine.nodes.pressure.profile import CuffPrior, Profile, Reading, Signature
from rppg_engine.nodes.pressure.trust import Curve, Knot
from support.pressure import estimate

DAY = datetime.date(2026, 6, 1)
OWNER, STRANGER = np.eye(looks.size(), dtype=np.float32)[:2]
COVERED = Skip("no_forehead")


def reading(cuff=(110, 70), days_ago=0, **more):
    fields = {"state": None, "deviation": (0, 0), "quality": 1, "date": DAY - datetime.timedelta(days_ago)}
    return Reading(cuff=tuple(cuff), **fields | more)


@pytest.fixture
def profile(tmp_path):
    signature = Signature(version=looks.VERSION, vector=OWNER.tolist())
    (tmp_path / "me.json").write_bytes(Profile(readings=(reading((95, 57), signature=signature),)).encoded())
    return tmp_path / "me.json"


def test_equal_readings_narrow_step_by_step_but_never_to_nothing():
    widths = [CuffPrior([reading()] * count, DAY).half_width[0] for count in (1, 2, 3, 5)]
    assert widths == pytest.approx([25.3, 18.5, 15.4, 12.1], abs=0.1)


def test_scattered_readings_widen_the_interval():
    assert CuffPrior([reading((sbp, 60)) for sbp in (90, 180, 100, 170)], DAY).half_width[0] > 60


def test_the_interval_widens_with_age_and_a_new_reading_outweighs_old_ones():
    widths = [CuffPrior([reading(days_ago=days)], DAY).half_width[0] for days in (0, 30, 365, 3650, -365)]
    assert widths[0] < widths[1] < widths[2] - 4 < widths[3] - 25
    assert widths[4] == widths[2]
    assert CuffPrior([reading((110, 70), 2000)] * 3 + [reading((150, 90))], DAY).pressure[0] > 130  # their mean is 120


@pytest.mark.parametrize("count", [1, 3, 8])
def test_the_interval_covers_the_persons_next_reading(count):
    covered = []
    for cuffs in np.random.default_rng(count).normal((120, 80), (9, 6), (200, count + 1, 2)):
        expected = CuffPrior([*map(reading, cuffs[1:])], DAY)
        covered.append(np.abs(cuffs[0] - expected.pressure) <= expected.half_width)
    assert np.mean(covered) > 0.87


@pytest.mark.parametrize(
    ("then", "now", "digest", "shift"),
    [(1, 1, "a", [3, -1]), (0.5, 1, "a", [1.5, -0.5]), (1, 0, "a", 0), (1, 1, "b", 0)],
)
def test_a_change_counts_as_far_as_the_worse_pulse_and_only_with_the_same_weights(then, now, digest, shift):
    tracking = Curve(knots=(Knot(quality=0, gain=(0, 0)), Knot(quality=1, gain=(1, 1))))
    expected = CuffPrior([reading(deviation=(5, 2), quality=then, bundle="a")], DAY, digest)
    assert expected.shift(np.array([8, 1]), now, tracking) == pytest.approx(shift)


def test_a_profile_follows_its_owners_face_in_their_state(profile):
    stranger, owner = estimate(COVERED, COVERED, signatures=[STRANGER, OWNER + STRANGER], profile=profile)
    assert (stranger, owner.basis, owner.profile, owner.sbp_mmhg) == (COVERED, "cuff", "matched", 95)
    assert estimate(COVERED, signatures=[STRANGER], profile=profile, age=40)[0].basis == "demographic"
    assert estimate(COVERED, signatures=[OWNER], profile=profile, state="post-exercise") == [COVERED]
    assert estimate(COVERED, signatures=[OWNER], profile=profile, age=12) == [Skip("under_age")]


def test_of_two_who_look_alike_only_the_likest_gets_it(profile):
    twin, owner = estimate(COVERED, COVERED, signatures=[OWNER + STRANGER, OWNER], profile=profile)
    assert (twin, owner.basis) == (COVERED, "cuff")


def test_readings_age_from_the_day_of_the_recording(profile):
    (then,), (later,) = (
        estimate(COVERED, signatures=[OWNER], profile=profile, date=day) for day in (DAY, DAY.replace(2029))
    )
    assert np.ptp(later.sbp_interval) > np.ptp(then.sbp_interval) + 20


@pytest.mark.parametrize("signatures", [None, [None]], ids=["not wired", "a recording"])
def test_a_face_that_cannot_be_compared_does_not_get_it(profile, signatures, caplog):
    assert estimate(COVERED, signatures=signatures, profile=profile) == [COVERED]
    assert "gives no face signature" in caplog.text


def test_a_cut_signature_is_refused(profile):
    profile.write_text(profile.read_text().replace("[1.0,0.0,", "["))
    with pytest.raises(UsageError, match="a signature has"):
        Profile.load(profile)
