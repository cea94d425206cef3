"""Sound from a live source to a written video: all of it, and in sync."""

import subprocess
import time
from dataclasses import replace

import av
import numpy as np
import pytest

from rppg_engine.engine import Node, Tick
from rppg_engine.nodes.video.frame import Frame, Sound
from rppg_engine.nodes.video.write.writer import VideoWriter
from rppg_engine.tools import api
from support.needs import program
from support.servers import media_server, publishing


class Slow(Node):
    def process(self, frame: Frame) -> Frame:
        time.sleep(0.1)
        return frame


@pytest.mark.realtime
def test_sparse_aac_arrives_whole_on_frames_that_are_thinned(tmp_path):
    inputs = "-f", "lavfi", "-i", "testsrc=size=64x48:rate=25:duration=60", "-f", "lavfi", "-i", "sine=duration=60"
    coding = "-pix_fmt", "yuv420p", "-preset", "ultrafast", "-g", "10", "-aac_coder", "fast", "-b:a", "12k"
    subprocess.run([program("ffmpeg"), "-v", "error", *inputs, *coding, clip := tmp_path / "a.mp4"], check=True)
    frames = []
    with media_server(tmp_path) as server, publishing(clip, server.url()):
        graph = api.load("relight", {"max_latency": 1}).upstream_of(["camera"]).add("slow", Slow(), frame="camera")
        for _, (_, frame) in api.tap(graph, server.url(), "slow"):
            frames += [frame] if isinstance(frame, Frame) else []
            if frames and frames[-1].time - frames[0].time > 5:
                break
    sounds = [sound for frame in frames for sound in frame.sound]
    assert len(frames) < 4 * 25
    assert {frame.sound_channels for frame in frames} == {1}
    heard = sum(sound.samples.shape[1] / sound.rate for sound in sounds[:-1])
    assert heard > 3
    assert heard == pytest.approx(sounds[-1].time - sounds[0].time, abs=0.02)


@pytest.mark.parametrize("starts", [(2, 3, 6), (14,)], ids=["holes", "late"])
def test_sound_that_comes_late_and_seldom_keeps_its_place(tmp_path, starts):
    tone = np.sin(np.arange(4000, dtype=np.float32) * np.pi / 10)[None]
    picture = replace(Frame.from_rgb(np.zeros((16, 16, 3), np.uint8)), duration=0.5, sound_channels=1)
    writer = VideoWriter(path=str(tmp_path / "a.mp4"))
    writer.open()
    for second in np.arange(0, 16, 0.5).tolist():
        sound = (Sound(tone, 8000, second - 1),) if second - 1 in starts else ()
        writer.process(replace(picture, time=second, sound=sound), Tick(max_latency=0.25))
    writer.finish(True)
    writer.close()
    with av.open(str(tmp_path / "a.mp4")) as container:
        parts = list(container.decode(audio=0))
    # Counted in samples, as by a player that ignores the stamps.
    loud = [parts[0].time + index * 1024 / 48000 for index, part in enumerate(parts) if part.to_ndarray().std() > 0.3]
    assert np.array(loud)[np.diff(loud, prepend=-9) > 0.1] == pytest.approx(starts, abs=0.05)
    assert len(loud) * 1024 / 48000 == pytest.approx(len(starts) / 2, rel=0.1)
