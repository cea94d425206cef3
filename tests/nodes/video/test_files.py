import gc
import os
import socket

import av
import cv2
import numpy as np
import pytest

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes.video.decoding import Decoder, Decoding
from rppg_engine.nodes.video.files import VideoFile
from support.numbered_video import encode, number_of
from support.recorded import assert_plain, captures, pictures

X265 = {"x265-params": "log-level=none:pools=none:frame-threads=1"}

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


@pytest.mark.parametrize("threads", [1, 3])
def test_a_damaged_file_stops_at_the_damage(tmp_path, threads):
    path = encode(tmp_path / "a.mp4", pictures(120, noise=255))
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 5000] = bytes(5000)
    path.write_bytes(content)
    with pytest.raises(RunError, match=r"a.mp4 is damaged at [12]\.\d s"):
        captures(path, read := [], threads=threads)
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


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.5,\n{secret}\n#EXT-X-ENDLIST\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.5,\nsecret.ts\n#EXT-X-ENDLIST\n"),
        ("a.mp4", "ffconcat version 1.0\nfile secret.ts\n"),
    ],
)
@pytest.mark.parametrize("recognised", [True, False])
def test_a_playlist_cannot_open_other_files(tmp_path, monkeypatch, name, text, recognised):
    monkeypatch.chdir(tmp_path)
    if not recognised:
        monkeypatch.setattr("rppg_engine.nodes.video.containers._PLAYLISTS", ())
    (tmp_path / name).write_text(text.format(secret=encode(tmp_path / "secret.ts", pictures())))
    with pytest.raises(RunError, match="is a playlist" if recognised else "is not a video"):
        captures(name, read := [])
    assert not read


@pytest.mark.parametrize("hardware", ["abacus", "vaapi", "qsv"])
def test_hardware_that_this_build_cannot_decode_on_is_refused(tmp_path, hardware):
    with pytest.raises(UsageError, match=f"cannot decode on {hardware}; it has"):
        captures(encode(tmp_path / "a.mp4", pictures()), hardware=hardware)


def test_hardware_never_falls_back_to_software(tmp_path):
    path = encode(tmp_path / "a.mkv", pictures(), "ffv1")
    with pytest.raises(RunError, match=r"a\.mkv has no video that can be decoded on cuda"):
        VideoFile(path, Decoding("cuda"))


@pytest.mark.parametrize(("rotate", "tag"), [(90, 0), (180, 0), (270, 0), (-90, 0), (90, 180)])
def test_rotate_turns_the_picture_clockwise_after_its_tag(tmp_path, rotate, tag):
    stored = [np.rot90(rgb, (rotate - tag) // 90) for rgb in pictures()]
    assert_plain(captures(encode(tmp_path / "a.mp4", stored, rotation=tag and {"degrees": tag}), rotate=rotate))


SEEKING = ["plain.mp4", "b-frames.mp4", "b-frames.avi", "bare.h264", "late.mkv", "late.ts", "ten-bit.mp4", "raw.avi"]


@pytest.mark.parametrize("name", SEEKING)
def test_start_and_end_give_those_frames_at_their_own_times(tmp_path, monkeypatch, name):
    settings = VARIANTS[name] | {"options": VARIANTS[name].get("options", {}) | {"g": "20", "preset": "superfast"}}
    path = encode(tmp_path / name, pictures(240), **settings)
    decoded, decode = [], Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *given: decoded.append(1) or decode(*given))
    read = captures(path, start=6.5, end=7)
    assert [number_of(capture.value) for capture in read] == list(range(195, 210))
    assert [capture.time for capture in read] == pytest.approx(np.arange(195, 210) / 30, abs=1.1e-3)
    assert not any(capture.new_epoch for capture in read)
    assert len(decoded) < {"bare.h264": 220, "late.ts": 200}.get(name, 50)


def test_a_span_outside_the_file_is_named(tmp_path):
    path = encode(tmp_path / "a.mp4", pictures())
    assert len(captures(path, start=1, end=99)) == 15
    with pytest.raises(RunError, match=r"a\.mp4 ends at 1\.5 s, before the start at 9 s"):
        captures(path, start=9)
    with pytest.raises(ValueError, match="has to come after the start"):
        captures(path, start=1, end=1)


def test_a_part_of_a_file_carries_just_its_own_sound(tmp_path):
    read = captures(encode(tmp_path / "a.mp4", pictures(90), audio=3), start=1, end=2, audio=True)
    times = [sound.time for capture in read for sound in capture.value.sound]
    assert {capture.value.origin for capture in read} == {None}
    assert (min(times), max(times)) == pytest.approx((1, 2), abs=0.1)
