import itertools
import json
import os
import subprocess
import time
from contextlib import contextmanager
from datetime import datetime

import numpy as np
import pytest

from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.tools.rigs.soak.cameras import render_loop
from support.clips import scene
from support.command import COMMAND, UNHURRIED, parse_records, rppg_engine, run_records
from support.live import Frames
from support.numbered_video import encode
from support.rtsp_relay import Relay, shifted
from support.servers import PATIENCE, media_server, publishing

SHORT = ("--set", "window.seconds=5")
FINE = {"crf": "8", "preset": "superfast"}


@pytest.fixture(scope="module")
def faces():
    return [rgb for _, rgb in Renderer(scene(78, seconds=7, strength=0.005)).frames()]


@contextmanager
def watching(*arguments):
    """A live run, and its records as they come."""
    command, pipes = [COMMAND, "run", *map(str, arguments), UNHURRIED], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipes, stderr=pipes, text=True) as process:
        try:
            yield process, map(json.loads, process.stdout)
        finally:
            process.kill()


def rates(records):
    return {row["t"]: row["hr_bpm"] for row in records if row["status"] == "ok"}


def test_every_kind_of_file_gives_the_rates_of_plain_h264(tmp_path, faces):
    hevc = FINE | {"x265-params": "log-level=none:pools=none:frame-threads=1"}
    vp9 = {"crf": "2", "b": "0", "deadline": "realtime", "cpu-used": "8"}
    paths = [
        encode(tmp_path / "plain.mp4", faces, options=FINE | {"bf": "0"}),
        encode(tmp_path / "phone.mov", map(np.rot90, faces), options=FINE, rotation={"degrees": -90}, audio=7),
        encode(tmp_path / "12:30 café.ts", faces, options=FINE, start=3600, color_range="JPEG"),
        encode(tmp_path / "ten-bit.mp4", faces, "libx265", "yuv420p10le", options=hevc, colorspace="ITU709"),
        encode(tmp_path / "odd.webm", [rgb[1:, 1:] for rgb in faces], "libvpx-vp9", options=vp9),
        encode(tmp_path / "mjpeg.avi", faces, "mjpeg", "yuvj422p", options={"qmin": "1", "qmax": "1"}),
    ]
    records = run_records("heart_rate", *SHORT, *itertools.chain(*(("-i", path) for path in paths)))
    for path in paths:
        own = rates(row for row in records if row["source"] == str(path))
        assert own == pytest.approx({5: 78, 6: 78, 7: 78}, abs=1), path.name


def test_readings_carry_on_after_a_change_of_resolution(tmp_path, faces):
    doubled = [rgb.repeat(2, 0).repeat(2, 1) for rgb in faces[:30]]
    parts = [
        encode(tmp_path / f"{start}.ts", each, options=FINE, start=start) for start, each in ((1, doubled), (2, faces))
    ]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    read = rates(run_records("heart_rate", *SHORT, "-i", tmp_path / "both.ts"))
    assert read == pytest.approx({6: 78, 7: 78, 8: 78}, abs=1)


def test_a_truncated_file_keeps_its_records_says_where_it_broke_and_fails(tmp_path, faces):
    path = encode(tmp_path / "a.mp4", faces, options=FINE, muxer={"movflags": "faststart"})
    os.truncate(path, int(path.stat().st_size * 0.94))
    result = rppg_engine("run", "heart_rate", *SHORT, "-i", path)
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: {path} is cut short at 6.")
    assert rates(parse_records(result.stdout)) == pytest.approx({5: 78, 6: 78}, abs=1)


def test_unreadable_inputs_get_one_line_each(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("no video")
    causes = {"missing.mp4": "does not exist", "empty.mp4": "is empty", "text.mp4": "is not a video"}
    result = rppg_engine("run", "heart_rate", *(f"--input={name}" for name in causes), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    for line, (name, cause) in zip(result.stderr.splitlines(), causes.items(), strict=True):
        assert f"{name} {cause}" in line


@pytest.mark.realtime
def test_a_wrong_password_ends_the_run_with_one_line(tmp_path):
    with media_server(tmp_path, readers={"me": "right"}) as server:
        result = rppg_engine("run", "heart_rate", "-i", server.url().replace("//", "//me:wr@ng#@"), timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (2, f"error: {server.url()}: the user name or password was refused\n")
    assert parse_records(result.stdout)[-1]["status"] == "password_refused"


@pytest.mark.realtime
def test_a_refused_password_beside_a_working_camera_leaves_the_run_restartable(tmp_path):
    with media_server(tmp_path, readers={"me": "right"}) as server:
        inputs = [f"-i{server.url(password).replace('//', f'//me:{password}@')}" for password in ("right", "wrong")]
        result = rppg_engine("run", "heart_rate", *inputs, "--end", "6", timeout=PATIENCE)
    assert result.returncode == 1
    assert {row["status"] for row in parse_records(result.stdout)} == {"disconnected", "password_refused"}


@pytest.mark.realtime
def test_cameras_that_stamp_25_or_34_for_30_read_their_true_rate(tmp_path):
    def stamping(fps):
        return Frames(lambda packet, frame: shifted(packet, frame / fps - frame / 30))

    loop = render_loop(tmp_path / "loop.mp4", 72, (256, 192))
    with (
        media_server(tmp_path) as server,
        publishing(loop, server.url()),
        Relay(server.port, stamping(25)) as slow,
        Relay(server.port, stamping(34)) as fast,
    ):
        read = {slow.url: [], fast.url: []}
        with watching("heart_rate", "-i", slow.url, "-i", fast.url, "--end", PATIENCE) as (process, rows):
            for row in (row for row in rows if row["status"] == "ok"):
                read[row["source"]].append(row["hr_bpm"])
                if min(map(len, read.values())) == 3:
                    break
            process.terminate()
            log = process.communicate()[1]
    assert (process.returncode, log.count("going by their arrival")) == (0, 2), log
    for each in read.values():
        assert each == pytest.approx([72] * max(3, len(each)), abs=1.5)


def test_a_part_of_a_video_on_stdin(tmp_path, faces):
    with encode(tmp_path / "a.mp4", faces, options=FINE).open("rb") as video:
        records = run_records("heart_rate", *SHORT, "-i", "-", "--start", "0:01", "--end", "6", stdin=video)
    assert [(row["source"], row["t"]) for row in records] == [("stdin", t) for t in range(2, 7)]
    assert rates(records)[6] == pytest.approx(78, abs=1)


@pytest.mark.realtime
def test_a_real_clip_reads_the_same_from_a_camera_as_from_its_file(tmp_path, data):
    clip = data / "clips/turning-head.mp4"
    from_file = rates(run_records("bp_live", "-i", clip))
    with media_server(tmp_path) as server, watching("bp_live", "-i", server.url(), "--end", PATIENCE) as (_, rows):
        # The clip is short, so it begins once the command has started.
        assert next(rows)["status"] == "disconnected"
        with publishing(clip, server.url()) as sent:
            readings = list(itertools.islice((row for row in rows if row["status"] == "ok"), 5))
    started = time.time() - (time.monotonic() - sent[0])
    assert len(readings) == 5
    for row in readings:
        at = datetime.fromisoformat(row["time"]).timestamp() - row["latency_ms"] / 1000 - started
        # Its place in the clip is known only by the clock, and so to within the machine's own delays.
        around = np.interp([at - 2, at - 1, at], *zip(*from_file.items(), strict=True))
        assert around.min() - 2 <= row["hr_bpm"] <= around.max() + 2
