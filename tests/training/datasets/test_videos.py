import json

import cv2
import numpy as np
import pytest

from rppg_engine.engine import UsageError
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.training.datasets.videos import load_clips

TIMES = np.arange(720) / 60
PPG = 50 + 20 * Rhythm(84)(TIMES)


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_ubfc_1(tmp_path):
    video = write(tmp_path / "DATASET_1" / "10-gt" / "vid.avi")
    write(
        video.with_name("gtdump.xmp"),
        "".join(f"{t * 1000:.0f},70,98,{v:.0f}\n" for t, v in zip(TIMES, PPG, strict=True)),
    )
    (clip,) = load_clips(tmp_path)
    assert (clip.video, clip.person, clip.groups) == (video, "10-gt", {"dataset": "UBFC-rPPG 1"})
    assert clip.reference.bpm(0, 10) == pytest.approx(84, abs=0.2)


def test_ubfc_2_with_a_repeated_time_stamp(tmp_path):
    video = write(tmp_path / "subject3" / "vid.avi")
    np.savetxt(video.with_name("ground_truth.txt"), [PPG, PPG * 0 + 70, np.r_[0, TIMES[:-1]]], delimiter="   ")
    (clip,) = load_clips(tmp_path)
    assert (clip.video, clip.person, clip.rendered) == (video, "subject3", False)
    assert clip.reference.bpm(0, 10) == pytest.approx(84, abs=0.2)


@pytest.mark.parametrize("parent", [".", "04-02"])
def test_pure_counts_time_from_the_first_frame(tmp_path, parent):
    start = 1392643993642815000
    frame = write(tmp_path / parent / "04-02" / f"Image{start + 10**9}.png")
    samples = [{"Timestamp": start + round(t * 1e9), "Value": {"waveform": v}} for t, v in zip(TIMES, PPG, strict=True)]
    write(tmp_path / parent / "04-02.json", json.dumps({"/FullPackage": samples}))
    (clip,) = load_clips(tmp_path)
    assert (clip.video, clip.person, clip.groups["condition"]) == (frame.parent, "04", "talking")
    assert clip.reference.times[0] == -1
    assert clip.reference.bpm(0, 10) == pytest.approx(84, abs=0.2)


def test_a_manifest_saved_by_a_spreadsheet(tmp_path):
    for name in ("videos/a.mp4", "b.mp4", "c.mp4"):
        write(tmp_path / name)
    write(tmp_path / "a.csv", "t,ppg\n" + "".join(f"{t},{v}\n" for t, v in zip(TIMES, PPG, strict=True)))
    rows = (
        "Video;Reference;HR bpm;Person;Skin tone;Room\nvideos\\a.mp4;a.csv;;ann;-12,5;lab\n;;\nb.mp4;;61,5\nc.mp4;;0\n"
    )
    a, b, c = load_clips(write(tmp_path / "list.csv", rows))
    assert (a.name, a.person, a.skin_tone, a.groups) == ("videos/a.mp4", "ann", -12.5, {"room": "lab"})
    assert [a.reference.bpm(0, 10), b.reference.bpm(0, 10)] == pytest.approx([84, 61.5], abs=0.2)
    assert [clip.reference.pulseless for clip in (a, b, c)] == [False, False, True]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("gone.mp4,70,", "line 3: video names .*gone.mp4"),
        ("b.mp4,,", "line 3: .*no reference"),
        ("b.mp4,1.2,", "line 3: the rate is 1.2"),
        ("./a.mp4,70,", "line 3: a.mp4 is listed twice"),
        ("b.mp4,,newer.json", "line 3: .*format version 2"),
        ("b.mp4,,other.json", "line 3: .*not a truth file"),
    ],
)
def test_a_bad_row_is_refused_by_line(tmp_path, row, message):
    for name, text in {"a.mp4": "", "b.mp4": "", "newer.json": '{"version": 2}', "other.json": "[]"}.items():
        write(tmp_path / name, text)
    with pytest.raises(UsageError, match=message):
        load_clips(write(tmp_path / "list.csv", f"video,hr_bpm,reference\na.mp4,70,\n{row}\n"))


def test_an_unknown_layout_is_refused(tmp_path):
    write(tmp_path / "a.mp4")
    with pytest.raises(UsageError, match="found no manifest"):
        load_clips(tmp_path)


def test_a_person_or_a_group_typed_in_two_ways_stays_one(tmp_path):
    for name in ("a.mp4", "b.mp4"):
        write(tmp_path / name)
    (tmp_path / "list.csv").write_text(
        "video,hr_bpm,person,room\na.mp4,70,Zo\u00eb,Lab 1\nb.mp4,70,ZOE\u0308,lab  1\n", encoding="utf-8"
    )
    a, b = load_clips(tmp_path / "list.csv")
    assert (a.person, a.groups) == (b.person, b.groups) == ("zo\u00eb", {"room": "lab 1"})


def test_a_manifest_with_the_rates_of_single_windows(tmp_path):
    write(tmp_path / "a.mp4")
    (clip,) = load_clips(write(tmp_path / "list.csv", "video,t,hr_bpm\na.mp4,10,70\na.mp4,12,72\n"))
    assert [clip.reference.bpm(end - 10, end) for end in (10.0, 11.0, 12.0)] == [70, None, 72]
    with pytest.raises(UsageError, match=r"line 3: a\.mp4 is listed twice"):
        load_clips(write(tmp_path / "list.csv", "video,t,hr_bpm\na.mp4,10,70\na.mp4,10,72\n"))


def test_mcd_rppg_of_which_a_part_was_downloaded(tmp_path):
    (tmp_path / "video").mkdir()
    writer = cv2.VideoWriter(str(tmp_path / "video/7_cam_after.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 20, (32, 32))
    for _ in range(4):
        writer.write(np.zeros((32, 32, 3), np.uint8))
    writer.release()
    sync = write(tmp_path / "ppg_sync/7.txt", "".join(f"{value:.0f} 0.004\n" for value in PPG[::3]))
    rows = "7,after,video/7_cam_after.avi,ppg_sync/7.txt\n8,before,video/8_cam_before.avi,ppg_sync/8.txt\n"
    write(tmp_path / "db.csv", f"patient_id,step,video,ppg_sync\n{rows}")
    (clip,) = load_clips(tmp_path)
    assert (clip.person, clip.kind, clip.groups) == ("7", "real", {"dataset": "MCD-rPPG", "step": "after"})
    assert clip.reference.bpm(0, 10) == pytest.approx(84, abs=0.3)
    sync.write_text("no numbers")
    with pytest.raises(UsageError, match=r"line 2: .*not one PPG value for each frame"):
        load_clips(tmp_path / "db.csv")
