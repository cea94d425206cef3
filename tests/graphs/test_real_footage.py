"""Real people, through the shipped graph. docs/accuracy.md has the figures; these guard against falling far below."""

import pytest

from rppg_engine.tools import api
from rppg_engine.tools.evaluation.metrics import summarise
from rppg_engine.tools.evaluation.run import evaluate, gather


def test_a_still_man_is_read_as_his_contact_sensor_reads_him(data):
    records = api.records("bp_live", data / "footage/reference-still.mp4")
    assert [record["hr_bpm"] for record in records if record["t"] >= 10] == pytest.approx([75.8] * 2, abs=2)


def test_compressed_footage_is_answered_and_never_wrong(data):
    report = evaluate(gather([data / "footage/agreed.csv"]), extractors=["own"])
    figures = summarise(report.scored("real")["blend"])
    assert (figures.windows, figures.over_5, figures.ungated_right) == (12, 0, 1)
    assert figures.coverage >= 0.6


def test_a_relit_face_is_read_and_not_taken_for_a_lamp(data, tmp_path):
    graph = api.load("relight", {"relight.bpm": 120, "output.path": str(tmp_path / "relit.mp4")})
    api.run(graph, data / "clips/still-face.mp4")
    assert api.measure(tmp_path / "relit.mp4")[0]["hr_bpm"] == pytest.approx(120, abs=1)


def test_a_reference_for_a_window_that_the_video_lacks_is_named(data, tmp_path):
    (tmp_path / "list.csv").write_text(f"video,t,hr_bpm\n{data}/clips/still-face.mp4,60,53\n")
    assert "no window ends at t = 60" in evaluate(gather([tmp_path / "list.csv"]), extractors=["own"]).failures[0]
