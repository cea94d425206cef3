import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.nodes.pressure import bundle, wording
from rppg_engine.training.pressure import card, controls, metrics, uncertainty
from rppg_engine.training.pressure.examples import split_people
from rppg_engine.training.pressure.uncertainty import Scored


def test_figures_count_each_person_once():
    outcomes = np.array([[0, 120, 80, 124, 80, 5, 5, 130, 80]] * 9 + [[1, 140, 90, 128, 84, 5, 7, 130, 80]], float)
    figures = metrics.figures([outcomes])
    assert (figures["mae"], figures["bias"], figures["sd"]) == ([8, 3], [-4, -3], [8, 3])
    assert (figures["r"], figures["coverage"]) == ([1, 1], [0.5, 1])
    assert (figures["bhs"], figures["ieee_1708"]) == (["D", "B"], ["D", "A"])
    assert figures["mae_ci"] == [[4, 12], [0, 6]]
    assert (figures["prior_mae"], figures["difference"], figures["people"]) == ([10, 5], [-2, -2], 2)


def test_grades_follow_their_thresholds():
    shares = [(0.6, 0.85, 0.95), (0.6, 0.85, 0.94), (0.4, 0.65, 0.85), (0.39, 1, 1)]
    assert [*map(metrics.bhs_grade, shares)] == [*map(metrics.ieee_grade, (5, 6, 7, 7.01))] == [*"ABCD"]


@given(people=st.lists(st.integers(0, 50), min_size=1), folds=st.integers(2, 10), seed=st.integers(0, 99))
def test_every_person_is_in_exactly_one_fold(people, folds, seed):
    assert sorted(np.concatenate(split_people(np.array(people), folds, seed))) == sorted(set(people))


def test_mismatches_keep_what_they_promise_and_nothing_matches():
    person = np.repeat(np.arange(6), 8)
    examples = SimpleNamespace(state=np.tile([1, 2], 24), person=person)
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


def test_the_half_width_is_that_of_the_most_scattered_source():
    source = np.arange(40_000) % 2
    errors = np.random.default_rng(0).normal(0, np.where(source, 10, 3)[:, None], (40_000, 2))
    assert uncertainty.half_width(errors, np.arange(40_000), source) == pytest.approx(16.45, abs=0.3)


def scored(slope, offset=0, people=6000, seed=0):
    """`slope` and `offset` are functions of each record's quality and source."""
    rng = np.random.default_rng(seed)
    quality, source = rng.uniform(size=people), np.arange(people) % 4
    deviation, noise = rng.normal(0, 10, (2, people, 2))
    truth = deviation * np.reshape(slope(quality, source), (-1, 1)) + noise
    return Scored(np.arange(people), source, quality, deviation + offset, truth)


def test_the_gain_is_the_slope_at_each_quality_and_narrows_as_far_as_it_explains():
    curve = uncertainty.fit_curve(scored(lambda quality, _: 0.8 * (quality > 0.75)))
    gain, narrowing = curve.at(np.array([0, 0.5, 1]))
    np.testing.assert_allclose(gain[:, 0], [0, 0, 0.8], atol=0.09)
    np.testing.assert_allclose(narrowing[:, 0], [1, 1, 0.78], atol=0.04)


def test_a_sensors_offset_and_a_source_that_disagrees_each_cut_the_gain():
    def gain(*arguments):
        return uncertainty.fit_curve(scored(*arguments)).at(1.0)[0][0]

    assert gain(lambda *_: 0.8, 10) == pytest.approx(0.4, abs=0.06)
    assert gain(lambda _, source: np.where(source, 0.8, -0.5)) < 0.15


def test_a_gain_that_must_win_is_0_unless_it_does():
    def gain(slope, seed, must_win):
        return uncertainty.fit_curve(scored(lambda *_: slope, people=100, seed=seed), must_win).at(1.0)[0]

    plain, strict = (np.mean([gain(0, seed, must_win) > 0 for seed in range(40)]) for must_win in (False, True))
    assert strict < 0.1 < 0.2 < plain  # 5% pass by chance
    assert gain(0.8, 0, True).min() > 0.5


def test_the_shipped_weights_do_no_harm_on_any_source_left_out():
    tables = bundle.describe(None).report["figures"]["sources"]
    rows = [row for table in tables.values() for row in table.values()]
    assert len(rows) == 16
    assert max(max(row["difference"]) for row in rows) <= 0.5
    assert min(min(row["coverage"]) for row in rows) >= 0.85


def test_the_shipped_model_card_shows_the_shipped_bundle():
    assert (bundle.SHIPPED / bundle.CARD).read_text(encoding="utf-8").startswith(card.model_card(bundle.describe(None)))


def test_the_docs_show_the_shipped_bundles_tables():
    page = (Path(__file__).parents[3] / "docs/blood-pressure.md").read_text(encoding="utf-8")
    results = page.partition("\n## Results\n")[2].partition("\n## ")[0]
    tables = re.findall(r"(?:^\|.*\n)+", results, re.MULTILINE)
    assert len(tables) == 3
    assert set("".join(tables).splitlines()) <= set(card.model_card(bundle.describe(None)).splitlines())
