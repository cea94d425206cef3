import subprocess
from dataclasses import replace

import av
import numpy as np
import pytest

from rppg_engine.engine import RunError, Tick, UsageError
from rppg_engine.nodes.video.files import read_frames
from rppg_engine.nodes.video.frame import Frame, Sound
from rppg_engine.nodes.video.sampling import to_rgb
from rppg_engine.nodes.video.write.writer import VideoWriter
from support.needs import program
from support.writing import write


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-v", "error", *map(str, arguments)], check=True)
    return arguments[-1]


def source(path, *options, size="96x64"):
    inputs = "-f", "lavfi", "-i", f"testsrc=size={size}:rate=25:duration=2", "-f", "lavfi", "-i", "sine=duration=2"
    return ffmpeg(*inputs, "-pix_fmt", "yuv420p", *options, path)


def grey_frames(count, size=(64, 96)):
    noise = np.random.default_rng(0).integers(100, 140, (count, *size, 3), np.uint8)
    return [replace(Frame.from_rgb(rgb), time=index / 30, duration=1 / 30) for index, rgb in enumerate(noise)]


def sound_of(path):
    """Each track's start against the picture's, and its packets."""
    with av.open(str(path)) as container:
        video = container.streams.video[0]
        packets = [packet for packet in container.demux(audio=0) if packet.size]
        lead = packets[0].pts * packets[0].time_base - video.start_time * video.time_base
        return float(lead), [bytes(packet) for packet in packets]


@pytest.mark.parametrize(
    ("name", "options", "size"),
    [
        ("plain.mp4", [], "96x64"),
        ("late.mkv", ["-output_ts_offset", "7", "-c:a", "aac"], "96x64"),
        ("uneven.mp4", ["-vf", "select='not(between(n,10,20))'", "-fps_mode", "vfr"], "96x64"),
        ("odd.mkv", ["-c:v", "ffv1", "-c:a", "flac"], "95x63"),
        ("full.mov", ["-c:v", "mjpeg", "-pix_fmt", "yuvj422p"], "96x64"),
        ("rgb.mkv", ["-c:v", "png", "-pix_fmt", "rgb24", "-c:a", "aac"], "96x64"),
        ("hd.mp4", ["-colorspace", "bt709", "-vf", "setsar=2"], "96x64"),
    ],
)
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_pictures_timing_and_sound_are_kept(tmp_path, name, options, size, suffix):
    original = source(tmp_path / name, *options, size=size)
    copy = write(read_frames(original), tmp_path / f"é: copy{suffix}", crf=0)
    for old, new in zip(read_frames(original), read_frames(copy), strict=True):
        assert new.time == pytest.approx(old.time, abs=1e-3)
        assert np.array_equal(to_rgb(old), to_rgb(new))
    (lead, packets), (new_lead, new_packets) = sound_of(original), sound_of(copy)
    assert new_packets == packets
    assert new_lead == pytest.approx(lead, abs=2e-3)
    with av.open(str(original)) as old, av.open(str(copy)) as new:
        assert (new.streams.video[0].sample_aspect_ratio or 1) == (old.streams.video[0].sample_aspect_ratio or 1)


def test_rotation_and_mirroring_are_kept(tmp_path):
    with av.open(str(source(tmp_path / "a.mp4"))) as plain, av.open(str(turned := tmp_path / "b.mp4"), "w") as tagged:
        video = tagged.add_stream("libx264", 25, width=96, height=64)
        video.set_display_rotation(90, hflip=True)
        for picture in [*plain.decode(video=0), None]:
            tagged.mux(video.encode(picture))
    copy = write(read_frames(turned), tmp_path / "c.mp4", crf=0)
    shown = [ffmpeg("-i", path, "-frames:v", "1", path.with_suffix(".ppm")).read_bytes() for path in (turned, copy)]
    assert shown[0] == shown[1]
    assert shown[0].startswith(b"P6\n64 96")


@pytest.mark.parametrize(
    ("name", "codec", "suffix"),
    [
        ("a.avi", "wmav2", ".mp4"),
        ("a.avi", "pcm_mulaw", ".mp4"),
        ("a.mkv", "libopus", ".mov"),
        ("a.mkv", "flac", ".mov"),
        ("a.ts", "aac", ".mp4"),
        ("a.ts", "aac", ".mkv"),
    ],
)
def test_sound_that_the_container_refuses_as_it_is_becomes_plain_aac(tmp_path, name, codec, suffix):
    copy = write(read_frames(source(tmp_path / name, "-c:a", codec)), tmp_path / f"b{suffix}")
    with av.open(str(copy)) as container:
        assert container.streams.audio[0].codec_context.name == "aac"
        assert sum(part.samples / part.rate for part in container.decode(audio=0)) == pytest.approx(2, abs=0.12)


@pytest.mark.parametrize("offset", [0, 1.95, 500], ids=["back", "overlapping", "forward"])
@pytest.mark.parametrize("codec", ["aac", "s302m"], ids=["copied", "encoded anew"])
def test_sound_follows_the_picture_over_a_jump_of_the_clock(tmp_path, offset, codec):
    options = "-c:v", "libx264", "-bf", 0, "-c:a", codec, "-ac", 2, "-ar", 48000, "-strict", -2
    parts = (source(tmp_path / f"{i}.ts", *options, "-output_ts_offset", at) for i, at in enumerate([0, offset]))
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    with av.open(str(write(read_frames(joined), tmp_path / "a.mp4"))) as container:
        sound = list(container.decode(audio=0))
    assert sum(part.samples / part.rate for part in sound) == pytest.approx(4, abs=0.12)
    assert sound[-1].time == pytest.approx(4, abs=0.12)


def test_live_sound_that_starts_after_the_picture(tmp_path):
    tone = np.sin(np.arange(800, dtype=np.float32) * np.pi / 10)[None]
    frames = [replace(frame, sound_channels=1) for frame in grey_frames(60)]
    frames[6::3] = [replace(frame, sound=(Sound(tone, 8000, frame.time),)) for frame in frames[6::3]]
    with av.open(str(write(frames, tmp_path / "a.mp4", live=True))) as container:
        parts = list(container.decode(audio=0))
    assert parts[0].time == pytest.approx(0.2, abs=0.03)
    samples = np.concatenate([part.to_ndarray()[0] for part in parts])
    assert np.abs(np.fft.rfft(samples, 48000)).argmax() == 400


def test_a_change_of_size_is_scaled_to_the_first(tmp_path):
    frames = grey_frames(3) + grey_frames(6, (128, 192))[3:]
    assert [frame.size for frame in read_frames(write(frames, tmp_path / "a.mp4"))] == [(96, 64)] * 6


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_an_unfinished_file_plays_under_another_name_and_replaces_nothing(tmp_path, suffix):
    (path := tmp_path / f"a{suffix}").write_text("earlier")
    write(grey_frames(20), path, complete=False)
    write(grey_frames(10), path, complete=False)
    assert path.read_text() == "earlier"
    assert [len(list(read_frames(tmp_path / f"a.partial{n}{suffix}"))) for n in ("", "-2")] == [20, 10]


def test_what_a_killed_run_would_leave_plays(tmp_path):
    writer = VideoWriter(path=str(tmp_path / "a.mp4"))
    writer.open()
    for frame in grey_frames(120):
        writer.process(frame, Tick())
    (tmp_path / "left.mp4").write_bytes((tmp_path / "a.partial.mp4").read_bytes())
    writer.close()
    assert len(list(read_frames(tmp_path / "left.mp4"))) >= 60


def test_no_frames_leave_no_file(tmp_path):
    write([], tmp_path / "a.mp4", complete=False)
    assert not list(tmp_path.iterdir())


def test_refusals(tmp_path):
    with pytest.raises(UsageError, match="give -o"):
        VideoWriter().open()
    with pytest.raises(ValueError, match=r"\.mp4"):
        VideoWriter(path="a.csv")
    with pytest.raises(RunError, match="No such file"):
        VideoWriter(path=str(tmp_path / "absent" / "a.mp4")).open()


def test_the_bit_rate_is_capped_and_keyframes_come_as_asked(tmp_path):
    frames = [replace(frame, bit_rate=100_000) for frame in grey_frames(180)]
    sizes = {}
    for cap in (None, 0.1, 0):
        with av.open(str(write(frames, tmp_path / f"{cap}.mp4", max_mbps=cap, keyframe_seconds=2))) as container:
            packets = [packet for packet in container.demux(video=0) if packet.size]
        sizes[cap] = 8 * sum(packet.size for packet in packets) / 6
        assert np.diff([i for i, packet in enumerate(packets) if packet.is_keyframe] + [180]).max() <= 60
    assert sizes[0.1] < 120_000 < 200_000 < sizes[None] < 300_000 < sizes[0]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_place_and_device_pass_only_when_asked_for(tmp_path, suffix):
    tags = "-metadata", "location=+48.8577+002.2950/", "-metadata", "model=Pear 9", "-metadata:s", "handler_name=Pear"
    original = source(tmp_path / "a.mov", *tags)
    plain, kept = (write(read_frames(original), tmp_path / f"{keep}{suffix}", keep_tags=keep) for keep in (False, True))
    for private in (b"Pear", b"48.85", b"loci"):
        assert private not in plain.read_bytes()
    with av.open(str(kept)) as container:
        assert {"Pear 9", "+48.8577+002.2950/"} <= set(container.metadata.values())
