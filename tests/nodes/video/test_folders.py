import os

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes.video.frame_times import read_times
from support.numbered_video import SKIN, colour_of, number_of
from support.recorded import COUNT, assert_plain, captures, pictures


def write_folder(folder, name_of="frame{}.png".format):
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


@pytest.mark.parametrize("suffix", ["png", "ppm", "tif", "webp"])
def test_a_numbered_folder_is_read_in_natural_order_once_its_rate_is_known(tmp_path, suffix):
    write_folder(tmp_path, lambda number: f"frame{number}.{suffix}")
    with pytest.raises(UsageError, match=r"camera\.fps"):
        captures(tmp_path)
    assert_plain(captures(tmp_path, fps=20), fps=20)


def test_a_broken_picture_is_named_and_earlier_ones_are_kept(tmp_path):
    os.truncate(write_folder(tmp_path) / "frame30.png", 100)
    with pytest.raises(RunError, match=r"frame30\.png"):
        captures(tmp_path, read := [], fps=30)
    assert len(read) == 30


def test_start_opens_no_picture_long_before_it(tmp_path):
    os.truncate(write_folder(tmp_path) / "frame3.png", 0)
    read = captures(tmp_path, fps=10, start=2, end=3)
    assert [(number_of(each.value), round(10 * each.time)) for each in read] == [(n, n) for n in range(20, 30)]


def test_sixteen_bit_pictures_share_one_scale(tmp_path):
    for number, (rgb, gain) in enumerate(zip(pictures(3), (4, 4, 1), strict=True)):
        cv2.imwrite(tmp_path / f"{number}.png", rgb[..., ::-1].astype(np.uint16) * gain)
    colours = [colour_of(each.value) for each in captures(tmp_path, fps=30)]
    assert np.array(colours) == pytest.approx(np.outer([1, 1, 0.25], SKIN), abs=2)


FORMS = {
    "seconds": ("timestamps.txt", "", "{s}"),
    "exponents": ("times.txt", "", "{s:e}"),
    "decimal commas": ("timestamps.txt", "", "{comma}"),
    "raspivid": ("timestamps.txt", "# timecode format v2\n", "{ms}.000"),
    "TUM": ("timestamps.txt", "# color images\n# timestamp filename\n", "{unix:.6f} rgb/{name}"),
    "EuRoC": ("timestamps.csv", "#timestamp [ns],filename\n", "{ns},{name}"),
    "no header": ("timestamps.csv", "", "{name},{s}"),
    "header": ("timestamps.csv", "file,t\n", "{name},{s}"),
    "quotes": ("timestamps.csv", '"file","t"\n', '"{name}","{s}"'),
    "frame numbers": ("frame_times.csv", "frame,time_ms\n", "{number},{ms}"),
    "spreadsheet": ("Timestamps.CSV", "Session 4\n\nImage;Time (s)\n", "{name};{comma}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_of_timestamps_times_the_folder(tmp_path, form):
    def line(number):
        s, ms = number / 25, 40 * number
        times = {"s": s, "ms": ms, "ns": 1403636579763555584 + ms * 10**6, "unix": 1305031102.175304 + s}
        return row.format(**times, comma=str(s).replace(".", ","), number=number, name=f"frame{number}.png")

    name, head, row = FORMS[form]
    (write_folder(tmp_path) / name).write_text(head + "\n".join(map(line, range(COUNT))))
    assert_plain(captures(tmp_path), fps=25)


def test_a_named_file_picks_and_orders_the_pictures(tmp_path):
    (tmp_path / "frames").mkdir()
    (tmp_path / "log.csv").write_text("t,file\n0.5,frame7.png\n0.1,frame9.png\n0.2,frame2.png\n")
    read = captures(write_folder(tmp_path / "frames"), timestamps=tmp_path / "log.csv")
    assert [(number_of(each.value), round(each.time, 3)) for each in read] == [(9, 0), (2, 0.1), (7, 0.4)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("0\n0.04\n", "has 2 timestamps for 3 pictures"),
        ("0\n0.08\n0.04\n", "line 3: the time falls"),
        ("0\nsoon\n0.08\n", "line 2: t is 'soon'"),
        ("0\n1\n2\n", "rise by 1, which is not 2 to 500 frames a second"),
        ("when,file\n0,a.png\n", "no header with a column named t"),
        ("t,file\n0,a.png\n0.1,../outside.png\n", "line 3: outside.png is not in the folder"),
        ("t,file\n0,a.png\n0.1,a.png\n", "line 3: a.png .* named twice"),
    ],
)
def test_wrong_timestamps_are_named(tmp_path, text, cause):
    (tmp_path / "outside.png").touch()
    (path := tmp_path / "timestamps.csv").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_times(path, [tmp_path / "frames" / f"{name}.png" for name in "abc"])


@given(st.floats(2.1, 490), st.sampled_from([1, 1e3, 1e6, 1e9]), st.sampled_from([0, 1.7e9]))
def test_the_unit_follows_from_the_step(tmp_path_factory, fps, per_second, origin):
    path = tmp_path_factory.getbasetemp() / "times.txt"
    path.write_text("\n".join(repr((origin + number / fps) * per_second) for number in range(4)))
    assert [time for _, time in read_times(path, [path] * 4)] == pytest.approx(np.arange(4) / fps, abs=1e-5)
