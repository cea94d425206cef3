import json
import shutil

import pytest
import typer
from typer.testing import CliRunner

from rppg_engine.engine import RunError
from rppg_engine.nodes.simulation.portrait import sample_portrait
from rppg_engine.nodes.video.files import read_frames
from rppg_engine.tools.commands.simulate import simulate
from rppg_engine.training.datasets.videos import load_clips
from support.command import rppg_engine


def call(*arguments):
    app = typer.Typer()
    app.command()(simulate)
    return CliRunner().invoke(app, ["--seconds", "0.5", *map(str, arguments)], catch_exceptions=False)


def test_a_clip_and_its_truth(tmp_path):
    (tmp_path / "ppg.csv").write_text("t;ppg\n" + "".join(f"{i / 10};{i % 8}\n" for i in range(30)))
    pulses = ["--pulse", "60..120", "--pulse", tmp_path / "ppg.csv", "--pulse", "none"]
    result = rppg_engine(
        "simulate", "-o", tmp_path / "a.mp4", "--seconds", 2, "--fps", 10, "--size", "300x100", *pulses
    )
    assert result.returncode == 0, result.stderr
    assert [frame.size for frame in read_frames(tmp_path / "a.mp4")] == [(300, 100)] * 20
    sweep, recorded, pulseless = json.loads((tmp_path / "a.truth.json").read_text())["subjects"]
    assert (sweep["beats"][-1], len(recorded["ppg"]), pulseless["ppg"]) == (3, 121, None)


def test_a_suite_loads_as_a_data_set(tmp_path):
    shutil.copy(sample_portrait(), tmp_path / "005-sample.jpg")
    call("--suite", tmp_path, "-o", tmp_path / "suite")
    clips = load_clips(tmp_path / "suite")
    assert [clip.groups["condition"] for clip in clips] == ["still", "moving", "dim", "flicker", "pulseless-photo"]
    assert [clip.reference.pulseless for clip in clips] == [False] * 4 + [True]
    assert {(clip.person, clip.rendered) for clip in clips} == {("005", True)}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o a.mp4 --pulse 7", "20 to 300"),
        ("-o a.mp4 --pulse 60-90", "cannot read '60-90'"),
        ("-o a.mp4 --size 321x240", "even numbers"),
        ("-o a.mp4 --step 5", "SECONDS:GAIN"),
        ("-o a.mp4 --portrait notes.txt", "not a picture"),
        ("-o face.jpg --portrait face.jpg", "would be overwritten"),
        ("-o notes.txt", "is not a rendered clip"),
        ("-o a.webm", "extension"),
        ("-o missing/a.mp4", "No such file"),
        ("-o suite --suite . --motion 1", "--motion does not apply"),
    ],
)
def test_wrong_arguments_are_named_and_write_nothing(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copy(sample_portrait(), "face.jpg")
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(RunError, match=cause):
        call(*arguments.split())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["face.jpg", "notes.txt"]
