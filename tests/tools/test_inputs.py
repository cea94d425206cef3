"""Wrong inputs get the same status, and their true cause, from every command."""

import pytest
import typer

from rppg_engine.engine import UsageError
from rppg_engine.tools import api
from rppg_engine.tools.commands.options import _seconds
from support.clips import clip
from support.command import rppg_engine


@pytest.mark.parametrize(
    "line",
    [
        "run heart_rate -i gone*.mp4",
        "measure gone.mp4",
        "report gone.jsonl",
        "calibrate gone.mp4 --cuff 120/80 -o me.json",
        "evaluate gone.csv",
        "augment gone.mp4 --bpm 80 -o out",
        "simulate -o a.mp4 --breathing gone.csv",
        "simulate -o out --suite gone",
        "bp score gone.csv",
        "bp prior gone.csv -o a.json",
        "bp render -o out --portraits gone",
        "train bp --data gone",
        "train pulse --faces gone",
        "train relight --data gone",
    ],
)
def test_a_missing_input_exits_1_and_writes_nothing(tmp_path, line):
    result = rppg_engine(*line.split(), cwd=tmp_path)
    name = next(word for word in line.split() if word.startswith("gone"))
    assert (result.returncode, result.stderr.startswith(f"error: {name} does not exist")) == (1, True), result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("option", ["--pulse", "--breathing", "--portrait", "--into"])
def test_simulate_names_an_input_that_is_its_output_even_before_it_exists(tmp_path, option):
    result = rppg_engine("simulate", "-o", "a.csv", option, "./a.csv", cwd=tmp_path)
    assert (result.returncode, "a.csv is an input" in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_report_says_what_the_files_of_measure_hold(tmp_path, suffix):
    results, pulse = tmp_path / f"results.{suffix}", tmp_path / "pulse.csv"
    assert rppg_engine("measure", clip(72), "-o", results, "--pulse", pulse).returncode == 0
    for path, held in ((results, "the results of `measure`"), (pulse, "a waveform")):
        result = rppg_engine("report", path)
        assert (result.returncode, held in result.stderr, "rppg-engine run" in result.stderr) == (2, True, True)


def test_only_the_first_part_of_a_time_may_reach_60():
    assert list(map(_seconds, ["75", ".5", "90:00", "1:59.9", "0:01:30.5"])) == [75, 0.5, 5400, 119.9, 90.5]
    for text in ("1:75", "1:60", "1:60:00", "0:00:60", "1:", "-1"):
        with pytest.raises(typer.BadParameter):
            _seconds(text)


@pytest.mark.parametrize("nothing", [[], {}, iter([])])
def test_a_search_that_found_nothing_does_not_read_the_simulated_camera(nothing):
    for call in (api.records, api.run, lambda graph, inputs: api.measure(inputs, graph=graph)):
        with pytest.raises(UsageError, match="is empty"):
            call("heart_rate", nothing)


@pytest.mark.parametrize("line", ["run heart_rate URL", "run heart_rate -o out/ -i URL", "augment -o out URL"])
def test_a_misplaced_address_is_shown_without_its_password(tmp_path, line):
    result = rppg_engine(*line.split()[:-1], "rtsp://me:hunter two@127.0.0.1:1/a", cwd=tmp_path)
    assert ("rtsp://127.0.0.1:1/a" in result.stderr, "hunter" in result.stderr) == (True, False)
