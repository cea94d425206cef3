import gc
import os
import socket
from contextlib import closing

import av
import cv2
import numpy as np
import pytest

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes.video.source import Video
from support.numbered_video import SKIN, colour_of, encode, number_of, picture

COUNT = 45
X265 = {"x265-params": "log-level=none:pools=none:frame-threads=1"}


def pictures(count=COUNT, **options):
    return [picture(number, **options) for number in range(count)]


def captures(path, into=None, **parameters):
    into = [] if into is None else into
    with closing(Video(input=str(path), **parameters)) as video:
        video.open()
        for capture in video.read(0.25):
            into.append(capture)
    return into


def assert_plain(read, fps=30):
    assert [number_of(capture.value) for capture in read] == list(range(COUNT))
    assert [capture.time for capture in read] == pytest.approx(np.arange(COUNT) / fps, abs=1.1e-3)
    assert read[-1].time + read[-1].duration == pytest.approx(COUNT / fps, abs=2e-3)
    assert not any(capture.new_epoch for capture in read)
    assert colour_of(read[-1].value) == pytest.approx(SKIN, abs=4)


VARIANTS = {
    "plain.mp4": {"options": {"bf": "0"}},
    "b-frames.mp4": {"options": {"bf": "3", "b_strategy": "0"}},
    "b-frames.avi": {"options": {"bf": "3", "b_strategy": "0"}},
    "bare.h264": {},
    "ten-bit.mp4": {"codec": "libx265", "pixels": "yuv420p10le", "options": X265, "colorspace": "BT2020"},
    "ten-bit-full.mkv": {"pixels": "yuv422p10le", "color_range": "JPEG"},
    "mjpeg.avi": {"codec": "mjpeg", "pixels": "yuvj422p", "color_range": "JPEG"},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"deadline": "realtime", "crf": "10"}},
    "full-range.mp4": {"color_range": "JPEG"},
    "bt709.mp4": {"colorspace": "ITU709"},
    "late.mp4": {"start": 3600},
    "late.mkv": {"start": 3600},
    "late.ts": {"start": 3600},
    "audio-first.mp4": {"audio": 1.5},
    "longer-audio.mkv": {"audio": 4},
    "raw.avi": {"codec": "rawvideo", "pixels": "bgr24"},
    "packed.avi": {"codec": "rawvideo", "pixels": "yuyv422"},
    "lossless.mkv": {"codec": "ffv1", "pixels": "bgr0"},
    "fragments.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}, "options": {"g": "10"}},
    "12:30 caméra #1 %03d?.mp4": {},
}


@pytest.mark.parametrize("name", VARIANTS)
def test_every_kind_of_file_reads_like_plain_h264(tmp_path, name):
    assert_plain(captures(encode(tmp_path / name, pictures(), **VARIANTS[name])))


@pytest.mark.parametrize(
    ("name", "codings"),
    [("b-frames.mp4", "1333233"), ("plain.mp4", "1222222"), ("mjpeg.avi", "1111111"), ("lossless.mkv", "0000000")],
)
def test_each_frame_tells_how_it_was_coded(tmp_path, name, codings):
    read = captures(encode(tmp_path / name, pictures(9), **VARIANTS[name]))
    assert "".join(str(capture.value.coding) for capture in read[:7]) == codings


def test_a_relative_name_that_looks_like_a_protocol_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_plain(captures(encode("concat:a.mp4", pictures())))


def test_odd_sizes(tmp_path):
    read = captures(encode(tmp_path / "odd.mkv", pictures(width=131, height=97), "ffv1"))
    assert read[0].value.size == (131, 97)
    assert_plain(read)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotation_tag_gives_an_upright_picture(tmp_path, turns):
    stored = [np.rot90(rgb, -turns) for rgb in pictures()]
    read = captures(encode(tmp_path / "phone.mp4", stored, rotation={"degrees": 90 * turns}))
    assert read[0].value.size == (128, 96)
    assert_plain(read)


@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_a_mirrored_selfie_is_not_turned_on_its_head(tmp_path, turns):
    stored = [np.rot90(rgb, -turns) for rgb in pictures()]
    assert_plain(captures(encode(tmp_path / "selfie.mp4", stored, rotation={"degrees": 90 * turns, "hflip": True})))


def test_planes_are_the_decoders_own_and_need_no_garbage_collector(tmp_path):
    path = encode(tmp_path / "a.mp4", pictures(), rotation={"degrees": 90})
    gc.collect()
    gc.disable()
    try:
        assert not any(plane.flags.owndata for capture in captures(path) for plane in capture.value.planes)
        assert not [each for each in gc.get_objects() if type(each) is av.VideoFrame and each.width]
    finally:
        gc.enable()


def test_a_change_of_resolution_starts_an_epoch_and_carries_on(tmp_path):
    small = encode(tmp_path / "small.ts", pictures(30), start=1)
    large = encode(tmp_path / "large.ts", pictures(30, width=256, height=192), start=2)
    (tmp_path / "both.ts").write_bytes(small.read_bytes() + large.read_bytes())
    read = captures(tmp_path / "both.ts")
    assert [capture.value.width for capture in read] == [128] * 30 + [256] * 30
    assert [index for index, capture in enumerate(read) if capture.new_epoch] == [30]
    assert read[-1].time == pytest.approx(59 / 30, abs=1e-3)


def test_fps_replaces_wrong_timestamps(tmp_path):
    assert_plain(captures(encode(tmp_path / "a.mp4", pictures()), fps=20), fps=20)


def test_a_bare_stream_without_times_needs_its_rate(tmp_path):
    path = encode(tmp_path / "bare.mjpeg", pictures(), "mjpeg", "yuvj420p", color_range="JPEG")
    with pytest.raises(UsageError, match=r"camera\.fps"):
        captures(path)
    assert_plain(captures(path, fps=30))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
@pytest.mark.parametrize("share", [0.5, 0.61, 0.8])
def test_a_truncated_file_keeps_its_frames_and_says_where_it_ends(tmp_path, name, share):
    path = encode(tmp_path / name, pictures(120, noise=255), muxer={"movflags": "faststart"})
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(RunError, match=rf"{name} is (cut short|damaged) at [1-3]\.\d s"):
        captures(path, read := [])
    assert len(read) == pytest.approx(120 * share, abs=15)
    assert all(number_of(capture.value) == round(capture.time * 30) for capture in read)


def test_a_damaged_file_stops_at_the_damage(tmp_path):
    path = encode(tmp_path / "a.mp4", pictures(120, noise=255))
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 5000] = bytes(5000)
    path.write_bytes(content)
    with pytest.raises(RunError, match=r"a.mp4 is damaged at [12]\.\d s"):
        captures(path, read := [])
    assert len(read) > 45


def test_a_recording_that_begins_between_keyframes_is_sound(tmp_path):
    path = encode(tmp_path / "a.ts", pictures(90, noise=255), options={"g": "30", "sc_threshold": "0"})
    path.write_bytes(path.read_bytes()[path.stat().st_size // 6 // 188 * 188 :])
    assert [number_of(capture.value) for capture in captures(path)] == list(range(30, 90))


def write_song(path):
    with av.open(path, "w") as output:
        stream = output.add_stream("aac", 16_000, layout="mono")
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 16_000), np.float32), "fltp", "mono")
        samples.sample_rate = 16_000
        output.mux(stream.encode(samples) + stream.encode(None))


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.mp4", lambda path: None, "does not exist"),
        ("a.mp4", lambda path: path.touch(), "is empty"),
        ("a.mp4", write_song, "has no video, only audio"),
        ("a.mp4", lambda path: path.write_text("no video\n" * 500), "is not a video"),
        ("a.txt", lambda path: path.write_text("no video\n" * 500), "is not a video"),
        ("a.mp4", lambda path: os.truncate(encode(path, pictures()), 1500), "cut off before the index"),
        ("a", lambda path: path.mkdir(), "holds no pictures"),
        ("a.png", lambda path: cv2.imwrite(path, np.zeros((6000, 6000), np.uint8)), "limit"),
        ("a.y4m", lambda path: path.write_text("YUV4MPEG2 W9000 H9000 F30:1\nFRAME\n"), "9000x9000; the limit"),
    ],
)
def test_what_is_no_video_gets_one_line_with_the_cause(tmp_path, name, make, cause):
    make(tmp_path / name)
    with pytest.raises(RunError, match=cause) as raised:
        captures(tmp_path / name)
    assert str(tmp_path / name) in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://127.0.0.1:{port}/a.ts\n#EXT-X-ENDLIST\n"),
        ("a.mp4", "ffconcat version 1.0\nfile tcp://127.0.0.1:{port}\n"),
    ],
)
def test_a_playlist_cannot_reach_the_network(tmp_path, name, text):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (tmp_path / name).write_text(text.format(port=listener.getsockname()[1]))
        with pytest.raises(RunError):
            captures(tmp_path / name)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_unknown_hardware_is_refused(tmp_path):
    with pytest.raises(UsageError, match="cannot decode on abacus"):
        captures(encode(tmp_path / "a.mp4", pictures()), hardware="abacus")


def write_folder(folder, name_of):
    for number, rgb in enumerate(pictures()):
        cv2.imwrite(folder / name_of(number), rgb[..., ::-1])
    (folder / "._twin.png").write_bytes(b"\0\5")
    (folder / "notes.txt").write_text("not a frame")
    return folder


@pytest.mark.parametrize(
    "name_of",
    [
        lambda number: f"Image{1392643993642815000 + number * 40_000_000}.png",
        lambda number: f"{1392643993642 + number * 40}.JPG",
        lambda number: f"{1392643993 + number / 25:.2f}".rstrip("0") + "0.bmp",
    ],
)
def test_a_folder_is_timed_by_its_names(tmp_path, name_of):
    assert_plain(captures(write_folder(tmp_path, name_of)), fps=25)


def test_a_numbered_folder_is_read_in_natural_order_once_its_rate_is_known(tmp_path):
    write_folder(tmp_path, "frame{}.png".format)
    with pytest.raises(UsageError, match=r"camera\.fps"):
        captures(tmp_path)
    assert_plain(captures(tmp_path, fps=20), fps=20)


def test_a_broken_picture_is_named_and_earlier_ones_are_kept(tmp_path):
    os.truncate(write_folder(tmp_path, "frame{}.png".format) / "frame30.png", 100)
    with pytest.raises(RunError, match=r"frame30\.png"):
        captures(tmp_path, read := [], fps=30)
    assert len(read) == 30
