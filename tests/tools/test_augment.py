import subprocess

import numpy as np
import pytest

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.tools import augmenting
from rppg_engine.tools.evaluation import relight_measures as measures
from rppg_engine.tools.running.batch import files
from rppg_engine.tools.running.batch.task import run_file
from rppg_engine.training.datasets.videos import load_clips
from support.needs import program
from support.released import FACE


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    def run_here(job, items):
        return ((item, run_file(job, item.source, item.unfinished)) for item in items)

    monkeypatch.setattr(files, "run_locally", run_here)
    monkeypatch.setattr(files, "stop_on_signals", lambda: None)


def test_the_manifest_lists_what_was_written_and_leaves_out_what_failed(tmp_path, capsys):
    (tmp_path / "broken.mp4").write_text("no video")
    (tmp_path / "set.csv").write_text(f"video,hr_bpm,person,light\n{FACE},66,=ann,day\nbroken.mp4,70,bob,\n")
    times = np.arange(0, 4.01, 0.02)
    np.savetxt(
        wave := tmp_path / "a b.csv", np.c_[times, np.sin(3.5 * np.pi * times)], "%g", ",", header="t,ppg", comments=""
    )
    for _ in range(2):
        with pytest.raises(RunError, match="2 of 4 videos failed"):
            augmenting.augment([str(tmp_path / "set.csv")], [130], [str(wave)], {}, tmp_path / "out")
    assert capsys.readouterr().err.count("broken.mp4 is not a video") == 4
    clips = load_clips(tmp_path / "out")
    assert [(clip.person, clip.kind, clip.groups["light"]) for clip in clips] == [("'=ann", "rendered", "day")] * 2
    assert [clip.reference.bpm(0, 10) for clip in clips] == pytest.approx([130, 105], abs=0.5)
    pulse = measures.in_band(METHODS["pos"](measures.read_regions(clips[1].video)["face"], 30.0))
    reference = np.interp(np.arange(len(pulse)) / 30, clips[1].reference.times, clips[1].reference.ppg)
    assert np.corrcoef(pulse, reference)[0, 1] > 0.9


def test_a_video_without_a_face_gets_no_reference(tmp_path, capsys):
    video = tmp_path / "short.mp4"
    subprocess.run([program("ffmpeg"), "-v", "error", "-f", "lavfi", "-i", "testsrc=size=64x48:d=1", video], check=True)
    with pytest.raises(RunError, match="1 of 1"):
        augmenting.augment([str(video)], [90], [], {}, tmp_path / "out")
    assert "only 0% of the frames have a face" in capsys.readouterr().err
    assert not [*tmp_path.rglob("*.csv"), *tmp_path.glob("out/*/short.mp4")]


@pytest.mark.parametrize(
    ("rates", "settings", "message"),
    [([], {}, "at least one"), ([20], {}, "30 to 240"), ([90], {"relight.factor": "2"}, "--bpm and --waveform")],
)
def test_refusals(tmp_path, rates, settings, message):
    with pytest.raises(UsageError, match=message):
        augmenting.augment([str(FACE)], rates, [], settings, tmp_path / "out")
    assert not list(tmp_path.iterdir())
