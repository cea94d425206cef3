import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.nodes.pressure import bundle, wording
from rppg_engine.training.pressure import card, controls, metrics, uncertainty
from rppg_engine.training.pressure.examples import Examples, split_people
from rppg_engine.training.pressure.uncertainty import Scored


def test_figures_count_each_person_once():
    outcomes = np.array([[0, 120, 80, 124, 80, 5, 5]] * 9 + [[1, 140, 90, 128, 84, 5, 7]], float)
    figures = metrics.figures([outcomes])
    assert (figures["mae"], figures["bias"], figures["sd"]) == ([8, 3], [-4, -3], [8, 3])
    assert (figures["r"], figures["coverage"]) == ([1, 1], [0.5, 1])
    assert (figures["bhs"], figures["ieee_1708"]) == (["D", "B"], ["D", "A"])
    assert figures["mae_ci"] == [[4, 12], [0, 6]]


def test_grades_follow_their_thresholds():
    shares = [(0.6, 0.85, 0.95), (0.6, 0.85, 0.94), (0.4, 0.65, 0.85), (0.39, 1, 1)]
    assert [*map(metrics.bhs_grade, shares)] == [*map(metrics.ieee_grade, (5, 6, 7, 7.01))] == [*"ABCD"]


@given(people=st.lists(st.integers(0, 50), min_size=1), folds=st.integers(2, 10), seed=st.integers(0, 99))
def test_every_person_is_in_exactly_one_fold(people, folds, seed):
    assert sorted(np.concatenate(split_people(np.array(people), folds, seed))) == sorted(set(people))


def test_mismatches_keep_what_they_promise_and_nothing_matches():
    person = np.repeat(np.arange(6), 8)
    examples = Examples(None, None, np.tile([1, 2], 24), None, person, None)
    donors = controls.mismatches(examples, np.random.default_rng(0))
    assert all((rows != np.arange(48)).all() for rows in donors.values())
    assert (person[donors["within-subject"]] == person).all()
    assert (examples.state[donors["state-preserved"]] == examples.state).all()
    assert (person[donors["random"]] != person).mean() > 0.5


def test_contradiction_changes_every_measured_phrase_and_wordings_lose_nothing():
    for number, opposite in enumerate(controls.contradict(np.arange(wording.PROMPT_COUNT))):
        same = [a == b for a, b in zip(wording.phrases(number), wording.phrases(opposite), strict=True)]
        assert same == [False, False, False, False, True]
    distinct = {name: len(set(texts) - set(wording.all_prompts())) for name, texts in controls.wordings().items()}
    assert distinct == {"generic": 1, "random": 216, "paraphrased": 216, "reordered": 216}


@pytest.mark.parametrize(("shift", "expected"), [(0, 16.45), (7.5, 20.4)])
def test_half_widths_are_those_of_a_normal_distribution(shift, expected):
    errors = np.random.default_rng(0).normal(0, 10, (20_000, 2))
    assert uncertainty.half_width(errors, np.arange(20_000), shift) == pytest.approx(expected, abs=0.3)


def test_the_gain_is_the_slope_and_a_biased_sensor_limits_it():
    deviation, noise = np.random.default_rng(0).normal(0, 10, (2, 5000, 2))
    scored = Scored(np.arange(5000), deviation * (0.6, 0) + noise, deviation)
    assert uncertainty.fit_gain(scored) == pytest.approx([0.6, 0], abs=0.03)
    biased = Scored(np.arange(9), np.full((9, 2), -20.0), np.full((9, 2), (5.0, -5.0)))
    assert uncertainty.transferable_gain(np.ones(2), [biased], np.zeros(2)) == pytest.approx([0.1, 1], abs=0.011)


def test_the_shipped_model_card_shows_the_shipped_bundle():
    assert (bundle.SHIPPED / bundle.CARD).read_text(encoding="utf-8") == card.model_card(bundle.describe(None))


def test_the_docs_show_the_shipped_bundles_tables():
    page = (Path(__file__).parents[3] / "docs/blood-pressure.md").read_text(encoding="utf-8")
    results = page.partition("\n## Results\n")[2].partition("\n## ")[0]
    tables = re.findall(r"(?:^\|.*\n)+", results, re.MULTILINE)
    assert len(tables) == 5
    for table in tables:
        assert table in card.model_card(bundle.describe(None))
