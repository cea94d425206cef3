"""A bundle and two profiles that 0.1.0 wrote. The expected pressures are what 0.1.0 gave for the same windows."""

import datetime
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from rppg_engine.engine import Skip
from rppg_engine.nodes.pressure.profile import Profile
from rppg_engine.nodes.simulation.pulses import Rhythm
from support.pressure import estimate, look

RELEASED = Path(__file__).parents[2] / "fixtures/0.1.0"
BUNDLE = RELEASED / "bp-bundle"


@pytest.mark.parametrize(
    ("harmonics", "population", "cuff"),
    [((1, 0.15, 0.05), (126.336, 72.632), (95.660, 71.093)), ((1, 0.65, 0.3), (135.637, 82.850), (104.961, 81.311))],
)
def test_a_released_bundle_and_its_profile_give_the_same_pressures(harmonics, population, cuff):
    seen = look(Rhythm(72, harmonics=harmonics), bundle=BUNDLE)
    (plain,), (personal,) = (
        estimate(seen, bundle=BUNDLE, profile=each) for each in (None, RELEASED / "bp-bundle-profile.json")
    )
    assert (plain.sbp_mmhg, plain.dbp_mmhg) == pytest.approx(population, abs=0.01)
    assert (np.ptp(plain.sbp_interval), np.ptp(plain.dbp_interval)) == pytest.approx((50.314, 34.320), abs=0.01)
    assert (personal.sbp_mmhg, personal.dbp_mmhg) == pytest.approx(cuff, abs=0.01)


def test_a_profile_of_the_released_weights_keeps_its_readings_for_a_lone_face_and_says_so(tmp_path, caplog):
    profile, seen = shutil.copy(RELEASED / "bp-profile.json", tmp_path / "me.json"), look(noise=4)
    os.utime(profile, (1.7e9, 1.7e9))
    readings = Profile.load(profile).readings
    assert [(each.cuff, each.date) for each in readings] == [
        (cuff, datetime.date.fromtimestamp(1.7e9)) for cuff in ((96, 58), (94, 56))
    ]
    (alone,) = estimate(look(), profile=profile)
    assert (alone.basis, alone.profile) == ("cuff", "unverified")
    assert (alone.sbp_mmhg, alone.dbp_mmhg, alone.sbp_shift_mmhg) == pytest.approx((95, 57, 0))
    assert "has no face signature" in caplog.text
    assert estimate(seen, seen, profile=profile) == [Skip("uninformative")] * 2
    assert profile.read_bytes() == (RELEASED / "bp-profile.json").read_bytes()
