import csv

import numpy as np
import pytest

from rppg_engine.engine import Tick, UsageError
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.sinks.writer import RecordWriter
from rppg_engine.tools.inspect.report.page import NO_WAVEFORM, render
from rppg_engine.tools.inspect.report.series import read_series
from support.command import rppg_engine

NAME = r"<b>$\oops$"


def write_records(path, times=range(10, 16), waveform=True):
    writer = RecordWriter(path=path)
    writer.open()
    for t in times:
        pulse = np.sin(2 * np.pi * 1.2 * (t - 10 + np.arange(300) / 30)).round(3).tolist()
        row = {"source": NAME, "face": 0, "t": t, "status": "ok", "hr_bpm": 72.5, "quality": 0.875}
        row |= {"sbp_mmhg": 120, "dbp_mmhg": 70, "sbp_interval": [90, 150], "dbp_interval": [50, 90]}
        writer.process(Tick(), Records((row | ({"pulse": pulse, "pulse_hz": 30} if waveform else {}),)))
    writer.close()
    return path


def test_csv_and_json_lines_read_alike(tmp_path):
    assert read_series(write_records(tmp_path / "a.csv")) == read_series(write_records(tmp_path / "a.jsonl"))


def test_the_windows_join_into_the_true_waveform(tmp_path):
    assert rppg_engine("report", write_records(tmp_path / "a.jsonl"), "-o", tmp_path / "pulse.csv").returncode == 0
    with (tmp_path / "pulse.csv").open() as file:
        times, pulse = np.array([(row["t"], row["pulse"]) for row in csv.DictReader(file)], float).T
    assert len(times) == 15 * 30
    np.testing.assert_allclose(pulse, np.sin(2 * np.pi * 1.2 * times), atol=2e-3)


def test_a_name_stays_text_and_a_restart_starts_a_new_stretch(tmp_path):
    page, notes = render(read_series(write_records(tmp_path / "a.jsonl", [10, 11, 10])), tmp_path / "a.html")
    assert (page.count(b"data:image/png"), page.count(b"&lt;b&gt;"), b"<b>" in page, notes) == (2, 2, False, [])


def test_a_missing_waveform_is_explained(tmp_path):
    picture, notes = render(read_series(write_records(tmp_path / "a.csv", waveform=False)), tmp_path / "a.png")
    assert (picture[:4], notes) == (b"\x89PNG", [NO_WAVEFORM])


def test_the_input_is_not_replaced_and_a_bad_line_is_named(tmp_path):
    path = write_records(tmp_path / "a.csv")
    assert "is the input" in rppg_engine("report", path, "-o", path).stderr
    (path := tmp_path / "a.jsonl").write_text('{"source": "a", "t": 1, "status": "gap"}\n{"source": "a", "t": "x"}\n')
    with pytest.raises(UsageError, match=r"line 2: not a record \(t: "):
        read_series(path)
