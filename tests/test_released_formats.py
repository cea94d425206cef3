"""What release 0.1.0 stored still opens, and its examples still run."""

import csv
import json
import os
import re
import shutil

import numpy as np
import pytest

from rppg_engine.engine import Keyed, Payload, Tick
from rppg_engine.nodes.records.fields import FIELDS
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.sinks.writer import RecordWriter
from rppg_engine.tools import api
from rppg_engine.tools.evaluation.run import evaluate, gather
from rppg_engine.tools.inspect.report.page import render
from support.command import parse_records, rppg_engine
from support.released import FACE, RELEASED

GRAPHS = RELEASED / "graphs"
THEN = parse_records((RELEASED / "records/file.jsonl").read_text())


def assert_reads_as_then(records):
    assert [record["t"] for record in records] == [record["t"] for record in THEN]
    assert records[-1]["hr_bpm"] == pytest.approx(66, abs=1)


@pytest.mark.parametrize("path", sorted(GRAPHS.rglob("*.yaml")), ids=lambda path: path.stem)
def test_a_graph_file_loads(path, monkeypatch):
    for name in ("DOOR_CAMERA", "DESK_CAMERA", "CAMERA", "RELAY"):
        monkeypatch.setenv(name, f"rtsp://127.0.0.1/{name}")
    assert len(api.load(path).check()) >= 4


@pytest.mark.parametrize(
    "name", ["bp_live", *(f"examples/{x}" for x in ("custom_node", "compare_extractors", "fixed_box"))]
)
def test_a_graph_file_reads_the_rate(name):
    rates = [record["hr_bpm"] for record in api.records(GRAPHS / f"{name}.yaml", FACE) if record["t"] == 10]
    assert rates == pytest.approx([66] * (7 if "compare" in name else 1), abs=1)


@pytest.mark.parametrize("name", ["relight", "examples/overlay"])
def test_a_graph_file_writes_its_video(tmp_path, name):
    api.run(api.load(GRAPHS / f"{name}.yaml", {"output.path": str(tmp_path / "out.mp4")}), RELEASED / "clip/short.mp4")
    assert (tmp_path / "out.mp4").stat().st_size > 1000


def test_every_field_of_then_is_still_given():
    (*_, record) = api.records(api.load("bp_live", {"record.waveform": True}), FACE)
    assert [name for name in record if name in THEN[-1]] == list(THEN[-1])
    assert set(record) <= set(FIELDS)


@pytest.mark.parametrize("name", ["file.jsonl", "file.csv", "live.csv"])
def test_records_give_a_report(name):
    page, _ = render(RELEASED / "records" / name, ".html")
    median = float(re.search(rb"Median ([\d.]+) bpm", page)[1])
    assert median == pytest.approx(72 if name == "live.csv" else 66, abs=0.2)


def test_a_cameras_log_carries_on_with_new_columns(tmp_path):
    def rows():
        with log.open(newline="") as file:
            return list(csv.DictReader(file, strict=True))

    log = tmp_path / "live.csv"
    shutil.copy(RELEASED / "records/live.csv", log)
    before = rows()
    writer = RecordWriter(path=log)
    writer.open()
    writer.process(
        Tick(max_latency=1), Records(({"source": "demo", "face": 0, "t": 1, "zone": "desk", "status": "gap"},))
    )
    writer.close()
    assert list(tmp_path.iterdir()) == [log]
    *old, new = rows()
    assert old == [row | {"zone": ""} for row in before]
    assert list(new) == [*before[0], "zone"]
    assert (new["zone"], new["status"], new["time"]) == ("desk", "gap", "")


@pytest.mark.parametrize("path", sorted(RELEASED.glob("recordings/*.rppg")), ids=lambda path: path.stem)
def test_a_recording_of_any_edge_opens_whole(path):
    graph = api.Graph().add("replay", api.node("replay"))
    messages = [message for _, message in api.tap(graph, path, "replay")]
    assert len(messages) == (200 if path.stem == "roi" else 10)
    last = messages[-1].body
    # 10 s are too short for variability, so that edge holds only skips.
    assert isinstance(last[0] if isinstance(last, Keyed) else last, Payload) == (path.stem != "hrv")


@pytest.mark.parametrize(
    ("graph", "node"),
    [
        *(("bp_live", node) for node in ("roi", "window", "record")),
        *(("heart_rate", node) for node in ("rate", "record")),
        (GRAPHS / "bp_live.yaml", "roi"),
    ],
)
def test_a_recording_plays_into_a_graph(graph, node):
    assert_reads_as_then(list(api.records(graph, RELEASED / f"recordings/{node}.rppg")))


def test_a_results_folder_is_carried_on_and_still_guards_its_settings(tmp_path):
    for name in ("clip", "results"):
        shutil.copytree(RELEASED / name, tmp_path / name)
    os.utime(tmp_path / "clip/face.mp4", (1e9, 1e9))
    command = ("run", "bp_live", "-i", "clip/f*.mp4", "-o", "results/")
    assert "other settings" in rppg_engine(*command, cwd=tmp_path).stderr
    for _ in range(2):
        result = rppg_engine(*command, "--set", "window.seconds=8", cwd=tmp_path)
        assert (result.returncode, result.stderr) == (0, "0 done, 1 finished earlier, 0 failed\n")
    assert (tmp_path / "results/face.mp4.jsonl").read_bytes() == (RELEASED / "results/face.mp4.jsonl").read_bytes()


def test_a_rendered_clips_truth_is_a_reference():
    assert json.loads(FACE.with_suffix(".truth.json").read_text())["version"] == 1
    report = evaluate(gather([FACE]), extractors=["own"])
    references = [reading.true_bpm for reading in report.readings]
    assert references
    np.testing.assert_allclose(references, 66, atol=0.5)
