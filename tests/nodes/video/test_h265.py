import av
import cv2
import numpy as np
import pytest

from rppg_engine.engine import RunError
from support.numbered_video import encode
from support.recorded import assert_plain, captures, pictures

X265 = {"x265-params": "log-level=none:pools=none:frame-threads=1"}


def h265_units(path):
    options = {"x265-params": X265["x265-params"] + ":keyint=15:bframes=0:info=0", "preset": "ultrafast"}
    return encode(path, pictures(noise=255), "libx265", options=options).read_bytes().split(b"\0\0\1")


@pytest.mark.parametrize("fault", ["lost", "garbled"])
def test_h265_damage_that_the_decoder_would_hide_ends_the_file(tmp_path, fault):
    units = h265_units(path := tmp_path / "a.hevc")
    at = [index for index, unit in enumerate(units) if unit[:1] == b"\2"][20]
    units[at] = b"" if fault == "lost" else units[at][:3] + b"\xff" * 40 + units[at][43:]
    path.write_bytes(b"\0\0\1".join([units[0], *filter(None, units[1:])]))
    with av.open(path) as lenient:
        assert not any(picture.is_corrupt for picture in lenient.decode(video=0))
    with pytest.raises(RunError, match=r"a\.hevc is damaged at 0\.7 s"):
        captures(path)


def found_by_ffmpeg(path, threads):
    with av.open(path) as container:
        context = container.streams.video[0].codec_context
        context.options, context.thread_type, context.thread_count = {"err_detect": "explode"}, "SLICE", threads
        try:
            return not list(container.decode(video=0))
        except av.FFmpegError:
            return True


def found_by_us(path, threads):
    try:
        return not captures(path, threads=threads)
    except RunError:
        return True


def test_noise_in_h265_is_found_more_often_than_ffmpeg_finds_it_on_any_number_of_threads(tmp_path):
    options = {"x265-params": "log-level=none:pools=1:frame-threads=1:wpp=1:ctu=16", "preset": "ultrafast"}
    rng = np.random.default_rng(0)
    still = cv2.resize(rng.integers(0, 240, (12, 16, 3), np.uint8), (128, 96))
    noisy = [still + rng.integers(0, 8, still.shape, np.uint8) for _ in range(30)]
    path = encode(tmp_path / "a.mp4", noisy, "libx265", options=options | {"crf": "4"})
    whole, found = path.read_bytes(), []
    for seed in range(12):
        at = len(whole) * (20 + seed) // 36
        path.write_bytes(whole[:at] + np.random.default_rng(seed).bytes(150) + whole[at + 150 :])
        found.append([found_by_ffmpeg(path, 2), found_by_us(path, 1), found_by_us(path, 3)])
    by_ffmpeg, on_one, on_three = np.array(found).T
    assert on_one.tolist() == on_three.tolist()
    assert on_one[by_ffmpeg].all()
    assert on_one.sum() > by_ffmpeg.sum() > 0


def test_a_cameras_malformed_h265_notes_are_no_damage(tmp_path):
    units = h265_units(path := tmp_path / "a.hevc")
    cut_off_note = b"\x4e\x01\x05\xf0abc\x80\0\0\1"
    path.write_bytes(b"\0\0\1".join(cut_off_note * (unit[:1] in (b"\x26", b"\x28", b"\x2a")) + unit for unit in units))
    assert_plain(captures(path))
