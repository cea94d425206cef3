import json
import shutil
import sys
from pathlib import Path

import cv2
import pytest

from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.video.source import Video
from rppg_engine.tools import api
from rppg_engine.tools.evaluation import run
from rppg_engine.tools.evaluation.measure import Comparison
from rppg_engine.tools.evaluation.peers import PEERS, Peer
from support.clips import clip, scene, truth_path
from support.command import rppg_engine


def overall(report):
    return {(row["method"], row["pulse"]): row for row in report["results"] if row["group"] == "all"}


def test_a_manifest_gives_tables_json_and_a_page(tmp_path):
    shutil.copy(clip(subjects=()), tmp_path / "wall.mp4")
    (tmp_path / "broken.mp4").write_text("not a video")
    rows = [
        f"{clip(72)},{truth_path(clip(72))},,[/lab]",
        f"{clip(None)},,,",
        "wall.mp4,,70,",
        "broken.mp4,,70,",
    ]
    (tmp_path / "list.csv").write_text("\n".join(["video,reference,hr_bpm,room", *rows]))
    result = rppg_engine("evaluate", tmp_path / "list.csv", "-o", tmp_path / "out")
    assert result.returncode == 1
    assert "broken.mp4" in result.stderr
    assert "room: [/lab]" in result.stdout

    report = json.loads((tmp_path / "out" / "report.json").read_text())
    results = {(row["input"], row["pulse"], row["method"]): row for row in report["results"] if row["group"] == "all"}
    assert {method for _, _, method in results} >= {"green", "chrom", "pos", "pbv", "lgi", "ica", "omit", "constant"}
    assert results["rendered", True, "pos"]["mae"] < 1
    assert results["rendered", True, "pos"]["snr_db"] > 0
    assert results["rendered", False, "pos"]["answered"] == 0
    # The clip of an empty wall: windows without a face count against coverage.
    assert (results["real", True, "pos"]["windows"], results["real", True, "pos"]["coverage"]) == (3, 0)
    assert "Bland-Altman" in (tmp_path / "out" / "report.html").read_text()


def test_a_branch_reads_as_the_graph_set_to_that_method_does():
    (recording,) = run.gather([clip(72)])
    comparison = Comparison(api.load("heart_rate"), ["green", "lgi"])
    assert sum(isinstance(step.node, Video) for step in comparison.graph.steps.values()) == 1
    branched = comparison.read(recording)
    alone = Comparison(api.load("heart_rate", {"pulse.method": "green"}), []).read(recording)
    assert [reading for reading in branched if reading.method == "green"] == alone
    assert len({reading.snr_db for reading in branched}) == len(branched)


def test_an_extractor_of_ones_own_is_scored_by_name_beside_the_others():
    (recording,) = run.gather([clip(72)])
    readings = Comparison(api.load("examples/custom_node"), ["pos"]).read(recording)
    alone = Comparison(api.load("heart_rate", {"pulse.method": "pos"}), []).read(recording)
    assert {reading.method for reading in readings} == {"GreenRed", "pos"}
    assert [reading for reading in readings if reading.method == "pos"] == alone


def test_every_branch_of_a_graph_is_scored():
    methods = Comparison(api.load("examples/compare_extractors"), ["pos"]).methods
    assert methods == {f"{name}_rate": name for name in ("green", "chrom", "pos", "pbv", "lgi", "ica", "omit")}


def test_the_window_is_the_graphs_and_compression_is_real():
    clips, settings = run.gather([clip(72)]), {"window.seconds": "8", "pulse.method": "pos"}
    plain, squeezed = (
        overall(run.evaluate(clips, "heart_rate", settings, ["own"], crf=crf).to_json()) for crf in (None, 35)
    )
    assert plain["pos", True]["windows"] == squeezed["pos", True]["windows"] == 5
    assert plain["pos", True]["snr_db"] > squeezed["pos", True]["snr_db"] + 3


def test_pure_runs_from_its_frames(tmp_path):
    start, recorded = 1392643993642815000, scene(96, seconds=10.2, fps=15)
    (tmp_path / "01-01").mkdir()
    for time, rgb in Renderer(recorded).frames():
        cv2.imwrite(str(tmp_path / "01-01" / f"Image{start + round(time * 1e9)}.png"), rgb[..., ::-1])
    pulse = recorded.subjects[0].pulse
    samples = [{"Timestamp": start + i * 10**9 // 60, "Value": {"waveform": float(pulse(i / 60))}} for i in range(620)]
    (tmp_path / "01-01.json").write_text(json.dumps({"/FullPackage": samples}))
    (reading,) = run.evaluate(run.gather([tmp_path]), extractors=["own"]).readings
    assert [reading.true_bpm, reading.bpm] == pytest.approx([96, 96], abs=1)


def test_a_peer_is_scored_on_the_same_windows_and_its_crash_is_reported(tmp_path, monkeypatch):
    script = tmp_path / "peer.py"
    script.write_text("print('[[10, 75, 1], [12, 71, 1]]')\nraise SystemExit('out of memory')")
    monkeypatch.setattr(Peer, "install", lambda _: Path(sys.executable))
    monkeypatch.setattr(Peer, "command", lambda *_: [sys.executable, str(script)])
    monkeypatch.setitem(PEERS, "other", Peer("other", ("other==1",), script.name))
    report = run.evaluate(run.gather([clip(72), clip(None)]), extractors=["none"], peers=["other"])
    figures = overall(report.to_json())["other", True]
    assert (figures["windows"], figures["answered"], figures["mae"]) == (3, 2, pytest.approx(2))
    assert report.failures == [f"{clip(None).name}, by other: stopped with status 1: out of memory"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--extractor", "poss"], "poss"), (["--peer", "nobody"], "nobody"), (["-g", "traces"], "heart rate")],
)
def test_wrong_arguments_are_named(arguments, cause):
    result = rppg_engine("evaluate", clip(72), *arguments)
    assert result.returncode == 2
    assert cause in result.stderr
