import numpy as np
import pytest

from rppg_engine.nodes.video.files import read_frames
from rppg_engine.nodes.video.sampling import to_rgb
from rppg_engine.tools.inspect.doctor.grading import grade_survey
from rppg_engine.tools.inspect.doctor.survey import survey_source
from rppg_engine.tools.rigs.soak.cameras import render_loop
from support.clips import clip
from support.command import rppg_engine
from support.numbered_video import encode
from support.servers import media_server, publishing


def grades(source, seconds=12, **settings):
    return {each.topic: each for each in grade_survey(survey_source(str(source), seconds, settings))}


def test_a_sound_install_and_a_good_video_pass():
    result = rppg_engine("doctor", clip())
    assert result.returncode == 0, result.stdout + result.stderr
    assert {line.split()[0] for line in result.stdout.splitlines()} == {"ok"}
    assert "median 72 bpm" in result.stdout


def test_missing_models_fail_with_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setenv("RPPG_ENGINE_MODELS", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    result = rppg_engine("doctor")
    assert result.returncode == 1
    assert "FAIL  face models" in result.stdout
    assert "models fetch" in result.stdout


@pytest.mark.parametrize(
    ("settings", "topic"),
    [
        ({"fps": 5}, "frame rate"),
        ({"crf": 40}, "bit rate"),
        ({"light": 0.3}, "light"),
        ({"grey": True}, "light"),
        ({"face_width": 45}, "face size"),
    ],
)
def test_each_shortcoming_is_named(settings, topic):
    found = grades(clip(seconds=1, **settings))
    assert [name for name in found if found[name].grade != "ok"] == [topic, "pulse"]


def test_a_picture_without_a_face(tmp_path):
    found = grades(encode(tmp_path / "wall.mp4", [np.full((96, 128, 3), 128, np.uint8)] * 10))
    assert found["face size"].grade == "FAIL"


@pytest.mark.parametrize(("pulse", "seconds"), [(72, 30), (None, 60)])
def test_a_source_is_watched_for_several_windows_and_longer_if_it_reads_badly(tmp_path, pulse, seconds):
    frames = [to_rgb(frame) for frame in read_frames(clip(pulse, seconds=5, fps=10))]
    path = encode(tmp_path / "a.mp4", frames * 14, fps=10, options={"crf": "4", "preset": "ultrafast"})
    survey = survey_source(str(path), None, {})
    assert max(row["t"] for row in survey.records) == seconds
    assert (survey.share_read() > 0.7) == bool(pulse)


@pytest.mark.realtime
def test_a_cameras_rates_are_measured(tmp_path):
    loop = render_loop(tmp_path / "loop.mp4", 84, (320, 240))
    with media_server(tmp_path) as server, publishing(loop, server.url()):
        survey = survey_source(server.url(), 3, {"max_latency": "10"})
    assert survey.bits_per_second == pytest.approx(8 * loop.stat().st_size / 5, rel=0.25)
    assert float(grade_survey(survey)[0].figure.split()[0]) == pytest.approx(30, abs=1)
