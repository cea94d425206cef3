import json
import os
import pty
import subprocess
from importlib.metadata import version

import pytest

from rppg_engine.nodes import CATALOG
from rppg_engine.tools.inspect.reference.describe import describe_all
from support.clips import clip
from support.command import COMMAND, rppg_engine


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run", "bp_lve"], "did you mean 'bp_live'"),
        (["run", "bp_live", "--set", "window.secnds=5"], "--set window.secnds"),
        (["run", "bp_live", "--set", "window.seconds"], "NODE.PARAM=VALUE"),
        (["run", "bp_live", "-o", "out.txt"], ".jsonl or .csv"),
        (["run", "bp_live", "-i", "a.mp4", "--record", "rio=a.rppg"], "did you mean 'roi'"),
        (["run", "bp_live", "-i", "rtsp://me:secret@127.0.0.1/a", "-o", "out/"], "rtsp://127.0.0.1/a is no file"),
        (["run", "bp_live", "face.mp4"], "-i face.mp4"),
        (["check", "bp_live", "--set", "pulse.method=poss"], "'pos'"),
        (["nodes", "extracter"], "did you mean 'extractor'"),
        (["draw", "bp_live", "-o", "a.txt"], ".png"),
        (["bench", "--part", "file"], "did you mean 'files'"),
    ],
)
def test_wrong_arguments_get_one_line_and_status_2(tmp_path, arguments, named):
    result = rppg_engine(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert named in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        ["rtsp://me:hunter2@127.0.0.1"],
        ["heart_rate", "-o", "rtsp://me:hunter2@127.0.0.1/a"],
        ["heart_rate", "-i", "rtsp:/me:hunter2@127.0.0.1/a"],
        ["heart_rate", "rtsp://127.0.0.1/a?password=hunter2"],
    ],
)
def test_a_misplaced_password_is_not_printed(arguments):
    result = rppg_engine("run", *arguments)
    assert result.stderr.startswith("error: ")
    assert "hunter2" not in result.stderr


def test_help_loads_no_heavy_library():
    result = rppg_engine("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "pydantic", "av", "zmq", "cv2"}


def test_a_terminal_gets_a_readout_and_no_json():
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [COMMAND, "run", "bp_live", "-i", clip(72), "--set=bp.age=40"],
        stdout=theirs,
        env=os.environ | {"TERM": "xterm"},
    ):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # noqa: PT012
            while True:
                shown += os.read(ours, 65536)
    os.close(ours)
    assert all(text in shown for text in (b"72 bpm", b"90% intervals", b"12 of 12 s"))
    assert b"hr_bpm" not in shown


def test_the_profile_has_every_node():
    result = rppg_engine("run", "heart_rate", "-i", clip(72), "--profile", "--set", "roi.process=apart")
    calls = {words[0]: words[1] for words in map(str.split, result.stderr.splitlines()) if len(words) > 1}
    assert (calls["camera"], calls["roi"], calls["rate"]) == ("360", "360", "12")


def test_every_node_and_parameter_is_explained():
    for node in describe_all(CATALOG):
        assert node.summary, node.name
        assert all(parameter.help for parameter in node.parameters), node.name
    shown = rppg_engine("nodes", "sliding_window").stdout
    assert "sample: Sample" in shown
    assert "seconds = 10.0" in shown


def test_a_node_that_nothing_uses_is_pointed_out():
    assert "node 'window': no node takes its output" in rppg_engine("check", "traces").stderr
    assert rppg_engine("check", "bp_live").stderr == ""


def test_mermaid_shows_edges_and_processes():
    text = rppg_engine("draw", "traces", "--set", 'face.process=a"b').stdout
    assert "n0 -->|frame| n1" in text
    assert 'subgraph p1["process a#34;b"]' in text


def test_the_benchmark_compares_like_with_like(tmp_path):
    parts = [f"--part={name}" for name in ("files", "nodes", "edges", "calls")]
    output = tmp_path / "bench.json"
    result = rppg_engine("bench", "--height=180", "--seconds=11", "--repeats=1", "--no-peers", *parts, "-o", output)
    assert result.returncode == 0, result.stderr
    tables = json.loads(output.read_text())
    decoding, engine, bare = tables["files"]
    assert decoding["peak MB"] < min(bare["peak MB"], engine["peak MB"])
    assert engine["CPU / decoding"] == pytest.approx(engine["CPU s"] / decoding["CPU s"])
    assert {"camera", "face", "bp"} < {row["node"] for row in tables["nodes"]}
    pulse = next(row for row in tables["calls"] if row["node"] == "pulse")
    assert 0 < pulse["calls, batched"] < 0.6 * pulse["calls, single"]  # Both windows in one batch.


def test_help_groups_the_commands_and_the_version_is_shown():
    sections = {part.partition(":")[0]: part.split() for part in rppg_engine("--help").stdout.split("\n\n")}
    assert "run" in sections["Read vital signs"]
    assert {"bench", "soak", "gpu-check"} < set(sections["Developers' rigs"])
    assert rppg_engine("--version").stdout == f"rppg-engine {version('rppg-engine')}\n"
