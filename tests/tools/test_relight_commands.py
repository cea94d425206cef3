import json
import re
import signal
import subprocess
from contextlib import contextmanager, suppress

import av
import numpy as np
import pytest

from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.nodes.video.files import read_frames
from rppg_engine.tools import api
from rppg_engine.tools.evaluation import relight_measures as measures
from support.clips import clip
from support.command import COMMAND, UNHURRIED, rppg_engine
from support.needs import program
from support.servers import PATIENCE, media_server, publishing, wait_for


@contextmanager
def running(*arguments):
    with subprocess.Popen([COMMAND, "run", "relight", *map(str, arguments)], stderr=subprocess.PIPE, text=True) as run:
        try:
            yield run
        finally:
            run.kill()


def test_a_real_face(tmp_path, data):
    original, output = data / "clips" / "still-face.mp4", tmp_path / "out.mp4"
    result = rppg_engine("run", "relight", "-i", original, "-o", output, "--set", "relight.bpm=120")
    assert (result.returncode, result.stdout) == (0, "")
    assert re.fullmatch(r"info: .*near 5[234] bpm, in colour: .*\(-[23]\d dB\); in motion: .* dB\)\n", result.stderr)
    before, after = measures.read_regions(original), measures.read_regions(output)
    for extractor in METHODS.values():
        assert np.abs(measures.window_rates(after["face"], extractor) - 120).mean() <= 1
    old = measures.in_band(METHODS["pos"](before["face"], 30.0), (0.73, 1.03))
    target = np.sin(2 * np.pi * 2 * np.arange(len(old)) / 30)
    for region, least_db in (("face", 20), ("neck", 15)):
        left = measures.remnant(*(METHODS["pos"](video[region], 30.0) for video in (before, after)), old, target)
        assert left.down_db >= least_db
        assert left.correlation <= 0.3
    psnr, ssim = measures.fidelity(original, output)
    assert psnr >= 38
    assert ssim >= 0.96
    with av.open(str(output)) as container:
        assert "pulse in this video was rewritten" in container.metadata["comment"]
        assert container.streams.audio


def test_what_lies_outside_the_picture_is_not_read_as_skin(tmp_path):
    whole, cut = clip(72, seconds=6, size=(160, 160), face_width=80), tmp_path / "cut.mp4"
    options = "-vf", "crop=100:160:0:0", "-pix_fmt", "yuv420p", "-crf", "10"
    subprocess.run([program("ffmpeg"), "-v", "error", "-i", whole, *options, cut], check=True)
    before, after = (measures.read_regions(path)["face"].mean(axis=1) for path in (whole, cut))
    assert after == pytest.approx(before, rel=0.1)


def test_the_same_file_gives_the_same_bytes_wherever_the_writer_runs(tmp_path):
    for name, placement in (("a", {}), ("b", {"output.process": "own"})):
        api.run(api.load("relight", {"output.path": str(tmp_path / f"{name}.mp4")} | placement), clip(72, seconds=2.5))
    assert (tmp_path / "a.mp4").read_bytes() == (tmp_path / "b.mp4").read_bytes()


def test_an_input_is_never_overwritten_and_two_inputs_do_not_share_an_output(tmp_path):
    (video := tmp_path / "a.mp4").write_bytes(original := clip(72, seconds=2.5).read_bytes())
    assert rppg_engine("run", "relight", "-i", video, "-o", video).returncode == 2
    assert rppg_engine("run", "relight", "-i", video, "-i", clip(72), "-o", tmp_path / "b.mp4").returncode == 2
    assert list(tmp_path.iterdir()) == [video]
    assert video.read_bytes() == original


@pytest.mark.realtime
def test_an_interrupted_run_leaves_only_a_partial_file(tmp_path):
    partial = tmp_path / "out.partial.mp4"
    with running("-o", tmp_path / "out.mp4", "--set=output.preset=ultrafast") as run:
        wait_for(lambda: partial.exists() and partial.stat().st_size > 1000)
        run.send_signal(signal.SIGINT)
        assert "out.partial.mp4" in run.communicate(timeout=PATIENCE)[1]
    assert list(tmp_path.iterdir()) == [partial]
    assert len(list(read_frames(partial))) >= 5


@pytest.mark.realtime
def test_rtsp_to_rtsp_with_sound_and_a_server_that_restarts(tmp_path):
    sound = "-f lavfi -i sine=duration=9.8 -r 15 -g 15 -bf 0 -crf 8 -preset superfast"
    camera, recorded = tmp_path / "camera.mp4", tmp_path / "recorded.mp4"
    subprocess.run([program("ffmpeg"), "-v", "error", "-i", clip(72, seconds=10), *sound.split(), camera], check=True)
    (tmp_path / "far").mkdir()

    def published():
        with suppress(av.FFmpegError), av.open(far.url("out"), options={"rtsp_transport": "tcp"}, timeout=10) as stream:
            return bool(stream.streams.audio)

    with (
        media_server(tmp_path) as near,
        media_server(tmp_path / "far") as far,
        publishing(camera, near.url("in")),
        running("-i", near.url("in"), "-o", far.url("out"), "--set", "relight.bpm=120", UNHURRIED),
    ):
        wait_for(published)
        far.kill()
        far.start()
        wait_for(published)
        record = "-rtsp_transport", "tcp", "-i", far.url("out"), "-t", "12", "-c", "copy", recorded
        subprocess.run([program("ffmpeg"), "-v", "error", *record], check=True, timeout=PATIENCE)
    rates = measures.window_rates(measures.read_regions(recorded)["face"], METHODS["pos"])
    # A slow machine thins the frames, which costs some precision.
    assert np.median(rates) == pytest.approx(120, abs=3)


def test_a_refused_stream_names_the_cause_without_the_password(tmp_path):
    with media_server(tmp_path) as server:
        url = server.url("out").replace("://", "://me:s3cr#t@")
    result = rppg_engine("run", "relight", "-i", clip(72, seconds=2.5), "-o", url)
    assert result.returncode == 1
    assert "connection refused" in result.stderr
    assert "s3cr" not in result.stderr


def test_the_report_tells_relighting_from_a_plain_copy(tmp_path, monkeypatch):
    from rppg_engine.tools.evaluation import relight
    from rppg_engine.training.datasets.videos import load_clips

    monkeypatch.setattr(relight, "_LEAST_TARGETS", 1)
    clips = load_clips(clip(80, seconds=6, size=(160, 160), face_width=80))
    report = json.loads(json.dumps(relight.evaluate_relighting(clips, tmp_path, {"relight.method": "optical"})))
    trials = {(trial["test"], trial["method"]): trial for trial in report["trials"]}
    relit, copied = trials["sweep", "optical"], trials["sweep", "none"]
    assert relit["rates"]["omit"] == pytest.approx([50, 50], abs=1.5)
    assert copied["rates"]["green"] == pytest.approx([80, 80], abs=3)
    assert relit["remnants"]["face green"]["down_db"] > 12
    assert abs(copied["remnants"]["face green"]["down_db"]) < 2
    # Beside this head is a flag, over which the tracker's tremor reads 0.001 even in the original.
    assert trials["fixed", "optical"]["background"] < 0.002 < 0.004 < trials["unmasked", "optical"]["background"]
    assert trials["shared", "optical"]["waveform_r"] > 0.9
    tables = relight.render(report | {"groups": {clips[0].name: ["light: day"]}})
    assert tables.count("## ") == 7
    assert re.search(r"optical +\| light: day .* 0 of 1", tables)
    assert re.search(r"none +\| face green .* 1 of 1", tables)
    assert not list(tmp_path.iterdir())
