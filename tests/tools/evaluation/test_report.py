from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from rppg_engine.tools.evaluation.metrics import Reading, calibration, error_against_coverage, snr_db, summarise
from rppg_engine.tools.evaluation.page import render_page
from rppg_engine.tools.evaluation.report import Report, skin_quarters
from rppg_engine.training.datasets.reference import Reference
from rppg_engine.training.datasets.videos import Clip


def reading(true, read, clip="a", **others):
    return Reading(clip, "pos", 10, "low_quality" if read is None else "ok", true, read, **others)


def clip(name, bpm=70, **others):
    return Clip(name, Path(name), Reference(mean_bpm=bpm), name, **others)


def test_figures_of_a_worked_example():
    figures = summarise([reading(60, 61, snr_db=2), reading(80, 74.5), reading(100, 112), reading(70, None, snr_db=-4)])
    expected = {"windows": 4, "answered": 3, "coverage": 0.75, "mae": 18.5 / 3, "rmse": 7.643, "bias": 2.5}
    expected |= {"pearson_r": 0.965, "pte6": 2 / 3, "over_5": 2 / 3, "silent_or_within_10": 0.75, "snr_db": -1}
    expected |= {"ungated_right": 0}
    assert asdict(figures) == pytest.approx(expected, abs=1e-3)


def test_silence_has_no_error():
    figures = summarise([reading(60, None)])
    assert (figures.coverage, figures.mae, figures.over_5) == (0, None, None)


def test_snr_is_taken_at_the_true_rate():
    times = np.arange(3000) / 30
    waveform = np.sin(2 * np.pi * 1.2 * times) + 0.5 * np.sin(2 * np.pi * 1.8 * times)
    assert [snr_db(waveform, 30, bpm) for bpm in (72, 108)] == pytest.approx([6, -6], abs=0.3)


def test_coverage_grows_as_quality_falls():
    guesses = [(0.2, 70), (0.9, 61), (0.2, 64)]
    readings = [reading(60, None, quality=quality, candidate_bpm=bpm) for quality, bpm in guesses] + [reading(60, None)]
    assert error_against_coverage(readings) == ([0.25, 0.75], [1, 5])
    assert summarise(readings).ungated_right == 0.5
    assert calibration(readings) == [(0.2, 0.5, 2), (0.9, 1, 1)]


def test_quarters_are_of_people_and_keep_ties_together():
    quarters = skin_quarters([clip(str(i), skin_tone=tone) for i, tone in enumerate([5, 1, 2, 2, 3, 4, 9, 3])])
    assert quarters == dict.fromkeys("123", "darkest quarter") | dict.fromkeys("06", "lightest quarter")
    assert skin_quarters([clip(str(i), skin_tone=3) for i in range(8)]) == {}


def test_real_rendered_and_pulseless_are_never_pooled():
    clips = [clip("a"), clip("b"), clip("c", kind="rendered"), clip("d", None, kind="rendered")]
    readings = [reading(60, 61), reading(80, 83, "b"), reading(60, 90, "c"), reading(None, 44, "d")]
    readings.append(Reading("a", "pos", 11, "no_reference", None))
    report = Report(clips, ["pos"], {}, readings)
    rows = [row for row in report.to_json()["results"] if row["group"] == "all"]
    assert [tuple(row[key] for key in ("input", "pulse", "method", "windows", "answered", "mae")) for row in rows] == [
        ("real", True, "pos", 2, 2, 2),
        ("real", True, "constant", 2, 2, 10),
        ("rendered", True, "pos", 1, 1, 30),
        ("rendered", True, "constant", 1, 1, 0),
        ("rendered", False, "pos", 1, 1, None),
    ]
    assert report.unscored_windows() == 1


def test_labels_stay_text_on_the_page():
    label = "<script>alert(1)</script>"
    report = Report([clip("a", groups={label: label})], ["pos"], {"graph": label}, [reading(60, None)], [label])
    page = render_page(report)
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.count("src=") == page.count('src="data:image/png') == 3
