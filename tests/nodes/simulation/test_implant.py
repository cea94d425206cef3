import json

import numpy as np
import pytest

from rppg_engine.nodes.simulation.implant import Blood, charted_frames
from rppg_engine.nodes.simulation.trajectory import Trajectory
from rppg_engine.training.datasets.videos import load_clips
from support.clips import clip
from support.command import rppg_engine, run_records


def test_the_pulse_has_its_depth_on_the_face_and_leaves_the_wall_alone():
    _, rgb, charts = next(charted_frames(clip(None, fps=15, seconds=5)))
    (chart,) = charts.values()
    x, y = chart.centre.astype(int)
    colours = []
    for seed in range(4):
        blood, picture = Blood(np.ones_like, 0.003, np.random.default_rng(seed)), rgb + np.float32(1)
        blood.paint(picture, chart, 0.0)
        darkening = 1 - picture / (rgb + np.float32(1))
        face = darkening[y - 25 : y + 25, x - 25 : x + 25].reshape(-1, 3)
        assert np.quantile(face[:, 1], 0.6) == pytest.approx(0.003, rel=0.25)
        assert not darkening[:, : x - 70].any()
        colours.append(face.mean(axis=0) / face[:, 1].mean())
    assert np.ptp(colours, axis=0)[[0, 2]].min() > 0.08


def test_an_implant_is_read_and_scored_apart_and_a_second_one_is_refused(tmp_path):
    arguments = ("--pulse", 90, "--strength", 0.004, "--crf", 8)
    result = rppg_engine("simulate", "--into", clip(None, fps=15, seconds=11), "-o", tmp_path / "a.mp4", *arguments)
    assert result.returncode == 0, result.stderr
    assert run_records("heart_rate", "-i", tmp_path / "a.mp4")[-1]["hr_bpm"] == pytest.approx(90, abs=1)
    assert [each.kind for each in load_clips(tmp_path)] == ["implanted"]
    assert "Implanted video" in rppg_engine("evaluate", tmp_path / "a.mp4", "--extractor", "own").stdout
    again = rppg_engine("simulate", "--into", tmp_path / "a.mp4", "-o", tmp_path / "b.mp4")
    assert (again.returncode, (tmp_path / "b.mp4").exists()) == (2, False)
    assert "a pulse of its own, 90 bpm" in again.stderr


def test_a_portrait_replays_a_heads_movement(tmp_path):
    moving = clip(None, fps=15, seconds=5, motion=1)
    options = ("--seconds", 5, "--fps", 15, "--size", "256x192", "--motion", 0, "--seed", 3)
    assert rppg_engine("simulate", "--motion-from", moving, "-o", tmp_path / "a.mp4", *options).returncode == 0
    source, copy = (Trajectory.read(video).poses for video in (moving, tmp_path / "a.mp4"))
    assert np.corrcoef(source[3], copy[3])[0, 1] > 0.9
    assert json.loads((tmp_path / "a.truth.json").read_text())["scene"]["trajectory"] == moving.name
