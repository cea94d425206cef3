"""The output policy, as each command shows it."""

import csv
import os
import resource
import shutil
import stat
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from rppg_engine.engine.files.output import write_file
from rppg_engine.tools.inputs import expand_inputs
from rppg_engine.training.datasets.videos import find_videos
from support.command import COMMAND, parse_records, rppg_engine
from support.released import FACE, RELEASED

TESTS = Path(__file__).parents[1]
GRAPH = """
max_latency: 30
nodes:
  words: {type: "word_nodes.py:Words"}
  record: {type: record, inputs: {heart_rate: words}}
  output: {type: record_writer, inputs: {records: record}}
"""
OLD = b"what it held before\n"
# By name: the arguments, and the output that they write.
WRITERS = {
    "run": (["run", "words.yaml", "-i", "a", "-o", "out.csv"], "out.csv"),
    "record": (["run", "words.yaml", "-i", "a", "--record", "words=out.rppg"], "out.rppg"),
    "measure": (["measure", "short.mp4", "-o", "out.csv"], "out.csv"),
    "relight": (["run", "relight", "-i", "short.mp4", "-o", "out.mp4", "--set", "relight.bpm=90"], "out.mp4"),
    "report": (["report", RELEASED / "records/live.csv", "-o", "out.png"], "out.png"),
    "draw": (["draw", "words.yaml", "-o", "out.mmd"], "out.mmd"),
    "calibrate": (["calibrate", FACE, "--cuff", "121/79", "--set", "window.seconds=6", "-o", "out.json"], "out.json"),
    "simulate": (["simulate", "--seconds", "0.3", "--size", "64x64", "-o", "clip.mp4"], "clip.truth.json"),
    "evaluate": (["evaluate", FACE, "--extractor", "own", "-o", "."], "report.json"),
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_words(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(TESTS / "support/word_nodes.py", tmp_path)
    Path("words.yaml").write_text(GRAPH)
    Path("a").write_text("one two")
    shutil.copy(RELEASED / "clip/short.mp4", tmp_path)


def run(*arguments, **options):
    return rppg_engine("run", "words.yaml", *arguments, **options)


def statuses(path):
    return [record["status"] for record in parse_records(Path(path).read_text())]


def contents():
    return [path.read_bytes() for path in Path().rglob("*") if path.is_file()]


def put_old(name, output):
    old = (RELEASED / "bp-profile.json").read_bytes() if name == "calibrate" else OLD
    output.write_bytes(old)
    output.chmod(0o640)
    return old


@contextmanager
def holding(*arguments):
    """A run that has written a record and waits for the end of the block."""
    Path("slow").write_text("first " * 20 + "hold last")
    with subprocess.Popen([COMMAND, "run", "words.yaml", "-i", "slow", *arguments]) as process:
        try:
            while not (Path("holding").exists() and any(b'"first"' in each for each in contents())):
                assert process.poll() is None
                time.sleep(0.02)
            yield process
        finally:
            Path("go").touch()


@pytest.mark.parametrize("name", WRITERS)
def test_a_killed_command_leaves_the_old_or_the_new_and_a_whole_one_keeps_the_old_and_its_mode(name):
    arguments, output = WRITERS[name][0], Path(WRITERS[name][1])
    old = put_old(name, output)
    seed = f"{name}{os.environ.get('KILL_SEED', '')}"
    command = [sys.executable, "-m", "support.killed", seed, *map(str, arguments)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(TESTS)}, capture_output=True, check=False)
    left = output.read_bytes()
    assert old in contents()

    result = rppg_engine(*arguments)
    assert result.returncode == 0, result.stderr
    assert output.read_bytes() != old
    assert left in (old, output.read_bytes())
    assert old in contents()
    assert stat.S_IMODE(output.stat().st_mode) == 0o640


@pytest.mark.parametrize("name", ["run", "report", "draw"])
def test_an_output_that_links_to_itself_is_a_clear_error(name):
    arguments, output = WRITERS[name]
    Path(output).symlink_to(output)
    result = rppg_engine(*arguments)
    assert (result.returncode, result.stderr.count("\n"), "symbolic links" in result.stderr) == (1, 1, True)


def test_a_pattern_leaves_out_kept_and_unfinished_copies_unless_it_names_them():
    for content in ("old", "new"):
        write_file(Path("short.mp4"), content)
    Path("short.partial-2.mp4").touch()
    assert expand_inputs(["*.mp4"]) == ["short.mp4"]
    assert find_videos([Path()]) == [Path("short.mp4")]
    assert (len(expand_inputs(["*.earlier.*"])), len(expand_inputs(["*partial*"]))) == (2, 1)


def test_a_clip_never_changes_the_truth_of_its_namesake():
    def simulate(*arguments):
        return rppg_engine("simulate", "--seconds", "0.3", "--size", "64x64", *arguments)

    assert [simulate("-o", name).returncode for name in ("clip.mp4", "clip.mkv")] == [0, 0]
    truth = Path("clip.truth.json").read_bytes()
    result = simulate("-o", "clip.mov", "--pulse", "120")
    assert (result.returncode, "is the truth of clip.mkv" in result.stderr) == (2, True)
    assert Path("clip.truth.json").read_bytes() == truth


def test_a_missing_second_input_costs_no_earlier_records():
    Path("out.jsonl").write_bytes(old := b'{"source": "earlier", "t": 1}\n')
    assert run("-i", "a", "-i", "missing", "-o", "out.jsonl").returncode == 1
    assert statuses("out.jsonl") == ["one", "two"]
    assert old in contents()


def test_a_full_disk_leaves_the_earlier_records_whole_and_in_place():
    Path("out.jsonl").write_bytes(old := b'{"source": "earlier", "t": 1}\n' * 1000)
    Path("a").write_text("word " * 500)
    limit = (10_000, 10_000)
    result = run("-i", "a", "-o", "out.jsonl", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert result.returncode == 1
    assert "cannot write out.jsonl: File too large" in result.stderr
    assert Path("out.jsonl").read_bytes() == old
    assert not list(Path().glob("*.earlier.*"))
    assert set(statuses("out.partial.jsonl")) == {"word"}


@pytest.mark.parametrize(("output", "result"), [("out.jsonl", "out.jsonl"), ("out/", "out/slow.jsonl")])
def test_a_second_run_on_an_output_is_refused(output, result):
    with holding("-o", output) as first:
        second = run("-i", "a", "-o", output)
    assert (first.returncode, second.returncode, second.stderr.count("\n")) == (0, 1, 1)
    assert "another run" in second.stderr
    assert statuses(result) == ["first"] * 20 + ["hold", "last"]


def test_a_killed_batch_publishes_no_half_result_and_carries_on():
    with holding("-i", "a", "-o", "out/") as process:
        process.kill()
        while run("-i", "a", "-o", "out/").returncode:  # Until its workers have gone too.
            pass
        assert not Path("out/slow.jsonl").exists()
    assert run("-i", "slow", "-i", "a", "-o", "out/").stderr == "1 done, 1 finished earlier, 0 failed\n"
    assert sorted(path.name for path in Path("out").iterdir()) == [".rppg-engine.json", "a.jsonl", "slow.jsonl"]


@pytest.mark.parametrize("changed", ["a", "profile", "word_nodes.py"])
def test_a_batch_makes_a_result_again_after_a_file_is_replaced_by_an_older_one(changed):
    Path("profile").write_text("three")
    arguments = ("-i", "a", "-o", "out/", "--set", "words.extra=profile")
    assert run(*arguments).returncode == 0
    old = Path("out/a.jsonl").read_bytes()
    text = Path(changed).read_text()
    Path(changed).write_text(text.replace("Skip(word)", "Skip(word.upper())") if ".py" in changed else text.upper())
    os.utime(changed, (1e9, 1e9))
    assert run(*arguments).stderr.endswith("1 done, 0 finished earlier, 0 failed\n")
    assert any(status.isupper() for status in statuses("out/a.jsonl"))
    assert old in contents()


def test_a_batch_does_not_take_results_with_other_output_settings_for_finished():
    arguments = ("run", "relight", "-i", "short.mp4", "-o", "out/", "--set", "relight.bpm=90")
    assert rppg_engine(*arguments).returncode == 0
    other = rppg_engine(*arguments, "--set", "output.crf=30")
    assert other.returncode == 2
    assert "other settings" in other.stderr


def test_a_batch_does_not_take_another_commands_results_for_finished():
    assert rppg_engine("measure", "short.mp4", "-o", "out/").returncode == 0
    assert "another graph" in rppg_engine("run", "bp_live", "-i", "short.mp4", "-o", "out/").stderr


def test_a_file_and_a_camera_in_one_csv_keep_the_time_columns():
    Path("out.csv").write_bytes(b'source,face,t,status\r\n"door",0,1.0,"yesterday"\r\n')
    Path("door.camera").write_text("hold late")
    with subprocess.Popen([COMMAND, "run", "words.yaml", "-i", "a", "-i", "door.camera", "-o", "out.csv"]) as process:
        while not any(b'"two"' in each for each in contents()):
            assert process.poll() is None
            time.sleep(0.02)
        Path("go").touch()
    with Path("out.csv").open(newline="") as file:
        timed = {row["status"]: bool(row.get("time")) for row in csv.DictReader(file)}
    assert timed == {"yesterday": False, "one": False, "two": False, "hold": True, "late": True}


def test_report_reads_a_log_whose_last_line_is_torn():
    Path("log.jsonl").write_bytes((RELEASED / "records/file.jsonl").read_bytes()[:-30])
    result = rppg_engine("report", "log.jsonl", "-o", "log.svg")
    assert result.returncode == 0, result.stderr
    assert "1 incomplete line" in result.stderr


def test_report_reads_a_csv_of_the_size_at_which_a_log_is_rotated():
    with Path("log.csv").open("w", newline="") as file:
        file.write("source,face,t,status,hr_bpm,quality,bp_audit\r\n")
        file.writelines(f'"door",0,{t}.0,"ok",72.5,0.9,"{"x" * 20_000}"\r\n' for t in range(5001))
    assert Path("log.csv").stat().st_size > 100e6
    result = rppg_engine("report", "log.csv")
    Path("log.csv").unlink()
    assert result.returncode == 0, result.stderr
    assert "5001 ok" in Path("log.html").read_text()
