from itertools import product

import numpy as np
import pytest

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pressure import prior
from rppg_engine.nodes.pressure.person import NOBODY, Person
from rppg_engine.tools import api

expect = prior.shipped().expect


def test_every_set_of_facts_has_a_plausible_fit_and_a_bounded_interval():
    for facts in product((None, 18, 120), (None, "female", "male"), (None, 90, 250), (None, 25, 400)):
        (sbp, dbp), half_width = expect(Person(*facts))
        assert 85 < sbp < 165, facts
        assert 50 < dbp < 85, facts
        assert (half_width > 15).all()
        assert (half_width <= 30).all()


def test_pressure_rises_with_age_and_weight_and_spreads_with_age():
    young, old, heavy = (expect(Person(age, "female", 165, kg)) for age, kg in ((25, 60), (70, 60), (25, 110)))
    assert young[0][0] + 20 < old[0][0]
    assert young[0][0] + 4 < heavy[0][0]
    assert young[1][0] + 5 < old[1][0]
    np.testing.assert_allclose(expect(NOBODY)[0], (122, 70), atol=0.5)


@pytest.mark.parametrize(("text", "sex"), [("F", "female"), (" Female", "female"), ("m", "male"), ("MALE", "male")])
def test_the_usual_spellings_are_taken(text, sex):
    assert api.node("bp_estimator", sex=text).sex == sex


@pytest.mark.parametrize(
    ("name", "value"),
    [("height_cm", 1.8), ("height_cm", 70), ("age", 300), ("age", -1), ("weight_kg", 70000), ("sex", "yes")],
)
def test_an_impossible_fact_is_refused_by_name(name, value):
    with pytest.raises(UsageError, match=name):
        api.load("bp_live", {f"bp.{name}": str(value)})


def test_a_childs_size_is_no_error():
    assert api.node("bp_estimator", age=1, height_cm=75, weight_kg=10).age == 1
