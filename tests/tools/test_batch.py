import os
import shutil

import pytest

from rppg_engine.engine import UsageError
from rppg_engine.tools.running.batch.results import plan_items
from support.clips import clip
from support.command import parse_records, rppg_engine
from support.toy_graphs import ENVIRONMENT, graph_file


def test_an_archive_is_mirrored_a_bad_file_is_reported_and_a_rerun_skips(tmp_path):
    for name in ("a/one.mp4", "b/one.mp4"):
        (tmp_path / "archive" / name).parent.mkdir(parents=True)
        shutil.copy(clip(72), tmp_path / "archive" / name)
    (tmp_path / "archive/bad.mp4").write_text("not a video")
    command = ("run", "heart_rate", "-i", "archive/**/*.mp4", "-o", "results/")

    first = rppg_engine(*command, cwd=tmp_path)
    assert first.returncode == 1
    assert "archive/bad.mp4" in first.stderr
    assert "2 done, 0 finished earlier, 1 failed" in first.stderr
    results = sorted((tmp_path / "results").rglob("*.jsonl"))
    assert [str(path.relative_to(tmp_path)) for path in results] == [f"results/{x}/one.mp4.jsonl" for x in "ab"]
    assert results[0].read_text() == rppg_engine("run", "heart_rate", "-i", "archive/a/one.mp4", cwd=tmp_path).stdout

    (tmp_path / "archive/bad.mp4").unlink()
    os.utime(results[1], (0, 0))  # As if its video had changed since.
    second = rppg_engine(*command, cwd=tmp_path)
    assert (second.returncode, second.stderr) == (0, "1 done, 1 finished earlier, 0 failed\n")

    narrower = rppg_engine("run", "heart_rate", "-i", "archive/a/*.mp4", "-o", "results/", cwd=tmp_path)
    assert "result already" in narrower.stderr

    other = rppg_engine(*command, "--set", "window.seconds=8", cwd=tmp_path)
    assert other.returncode == 2
    assert "another graph or other settings" in other.stderr


def test_a_file_that_kills_its_process_costs_no_other(tmp_path):
    graph = graph_file(tmp_path, middle={"type": "Trouble", "how": "SIGKILL", "source": "b"})
    result = rppg_engine("run", graph, "-ia", "-ib", "-ic", "-id", "-o", "out/", cwd=tmp_path, env=ENVIRONMENT)
    assert "b: its process died" in result.stderr
    assert [len(parse_records((tmp_path / f"out/{name}.jsonl").read_text())) for name in "acd"] == [30] * 3
    assert not (tmp_path / "out/b.jsonl").exists()


def test_results_never_collide_or_replace_an_input(tmp_path):
    with pytest.raises(UsageError, match="would both be written"):
        plan_items(["a/clip.mp4", "b/clip.mp4"], tmp_path, ".jsonl")
    with pytest.raises(UsageError, match="is an input"):
        plan_items([str(tmp_path / "clip.mp4")], tmp_path, None)
