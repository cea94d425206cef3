import csv
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.engine import Tick, UsageError
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.sinks.writer import RecordWriter
from rppg_engine.tools.commands.report import report
from rppg_engine.tools.inspect.report import page
from rppg_engine.tools.inspect.report.figure import figure_of, title
from rppg_engine.tools.inspect.report.page import NO_WAVEFORM, render
from rppg_engine.tools.inspect.report.reading import read_records
from rppg_engine.tools.inspect.report.series import stretches_of

NAME = r"<b>$\oops$é"
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def row(t, bpm=72.5, source=NAME, face=0, status="ok", started=None, waveform=False):
    record = {"source": source, "face": face, "t": t, "status": status, "hr_bpm": bpm if status == "ok" else None}
    record |= {"quality": 0.875, "sbp_mmhg": 120, "dbp_mmhg": 70, "sbp_interval": [90, 150], "dbp_interval": [50, 90]}
    if waveform:
        pulse = np.sin(2 * np.pi * 1.2 * (t - 10 + np.arange(300) / 30)).round(3).tolist()
        record |= {"pulse": pulse, "pulse_hz": 30}
    return record | ({} if started is None else {"time": (NOON + timedelta(seconds=started + t)).isoformat()})


def write(path, rows, tick=None):
    writer = RecordWriter(path=path)
    writer.open()
    writer.process(tick or Tick(), Records(tuple(rows)))
    writer.close()
    return path


def stretches(path):
    return stretches_of(read_records(path, []))


def test_csv_and_json_lines_read_alike(tmp_path):
    rows = [row(t, started=0, waveform=True) for t in range(10, 16)]
    as_csv, as_json = (list(read_records(write(tmp_path / name, rows), [])) for name in ("a.csv", "a.jsonl"))
    assert len(as_csv) == 6
    assert as_csv == as_json


def test_the_windows_join_into_the_true_waveform(tmp_path):
    report(
        write(tmp_path / "a.jsonl", [row(t, started=0, waveform=True) for t in range(10, 16)]), tmp_path / "pulse.csv"
    )
    with (tmp_path / "pulse.csv").open() as file:
        rows = list(csv.DictReader(file))
    times, pulse = np.array([(each["t"], each["pulse"]) for each in rows], float).T
    assert len(times) == 15 * 30
    np.testing.assert_allclose(pulse, np.sin(2 * np.pi * 1.2 * times), atol=2e-3)
    assert rows[45]["time"] == "2026-03-01T12:00:01.500+00:00"


def test_a_name_stays_text_and_a_restart_starts_a_new_stretch(tmp_path):
    html, notes = render(write(tmp_path / "a.jsonl", [row(t, waveform=True) for t in (10, 11, 10)]), ".html")
    assert (html.count(b"data:image/png"), html.count(b"&lt;b&gt;"), b"<b>" in html, notes) == (2, 2, False, [])


@pytest.mark.parametrize(
    "after",
    [
        pytest.param([row(1, face=None, status="no_face", started=15), row(40, 90, started=15)], id="time falls"),
        pytest.param([row(40, 90, started=3600)], id="the clock jumps"),
        pytest.param([row(14, status="warming_up", started=0), row(24, 90, started=0)], id="the lane restarts"),
    ],
)
def test_people_who_share_a_number_across_a_restart_are_not_merged(tmp_path, after):
    path = write(tmp_path / "a.jsonl", [row(10, 60, started=0), row(11, 60, started=0), *after])
    rates = [each.series[None].values("hr_bpm") for each in stretches(path) if each.readings]
    assert [set(each[~np.isnan(each)]) for each in rates] == [{60}, {90}]


def test_a_bad_moment_or_another_face_ends_no_stretch(tmp_path):
    other = [row(11, face=1, status="warming_up"), row(11, source="desk"), row(12, face=None, status="overloaded")]
    path = write(tmp_path / "a.jsonl", [row(10), row(11, status="face_lost"), *other, row(13)])
    assert [each.readings for each in stretches(path)] == [2, 0, 1, 0]


def test_each_source_is_drawn_or_named(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_STRETCHES", 2)
    busy = [row(t, source="hall", face=face) for t in (1, 2, 3) for face in (0, 1)]
    others = [row(1, source="door"), row(2, source="door"), row(1, 55, "desk"), row(1, source="yard", status="gap")]
    html, notes = render(write(tmp_path / "a.jsonl", busy + others), ".html")
    assert re.findall(rb"<h2>(\w+), face", html) == [b"hall", b"door"]
    assert notes[-1] == "Not drawn, since a report draws 2 faces: hall (1 more), desk. No readings from: yard."
    assert b"desk, face 0. Median 55.0 bpm" in html


def test_a_live_log_is_drawn_against_the_clock(tmp_path):
    (stretch,) = stretches(write(tmp_path / "a.csv", [row(t, started=0) for t in range(600, 7200, 600)]))
    figure = figure_of([stretch])
    figure.draw_without_rendering()
    assert title(stretch).endswith("from 2026-03-01 12:10:00 UTC")
    assert "13:00" in [label.get_text() for label in figure.axes[-1].get_xticklabels()]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@given(lost=st.integers(3, 85))
def test_a_tear_anywhere_costs_only_its_own_record(tmp_path_factory, name, lost):
    path, camera = tmp_path_factory.mktemp("torn") / name, Tick(max_latency=1)
    rows = [row(t, started=0) for t in range(10, 15)]
    path.write_bytes(write(path, rows[:3], camera).read_bytes()[:-lost])
    for times in ([10, 11], [10, 11, 13, 14]):
        torn = []
        assert [(each.t, each.hr_bpm) for each in read_records(path, torn)] == [(t, 72.5) for t in times]
        assert len(torn) == 1
        write(path, rows[3:], camera)


def test_a_missing_waveform_is_explained(tmp_path):
    picture, notes = render(write(tmp_path / "a.csv", [row(10)]), ".png")
    assert (picture[:4], notes) == (b"\x89PNG", [NO_WAVEFORM])


def test_the_input_is_not_replaced_and_a_bad_line_is_named(tmp_path):
    path = write(tmp_path / "a.csv", [row(10)])
    with pytest.raises(UsageError, match="is the input"):
        report(path, path)
    (path := tmp_path / "a.jsonl").write_text('{"source": "a", "t": 1, "status": "gap"}\n{"source": "a", "t": "x"}\n')
    with pytest.raises(UsageError, match=r"line 2: not a record \(t: "):
        report(path)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_pressure_is_drawn_with_its_basis(tmp_path, name):
    rows = [row(10) | {"bp_basis": "cuff"}, row(11) | {"bp_basis": "demographic"}]
    titles = [axes.get_title("right") for axes in figure_of(stretches(write(tmp_path / name, rows))).axes]
    assert "Basis: demographic and cuff. This is no medical reading." in titles
