import csv
import json
import os
import pty
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from rppg_engine.engine import Keyed, Skip, Tick, UsageError
from rppg_engine.nodes.pulse.recorded import Recording
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.scene import Subject
from rppg_engine.tools import api
from rppg_engine.tools.measuring.history import Limits
from rppg_engine.tools.measuring.measurement import Measurement
from support.beats import pulse_of, rmssd_ms
from support.clips import clip
from support.command import COMMAND, parse_records, rppg_engine
from support.traces import frame_times, readings, skin, wave

BEATS = np.cumsum(0.85 + 0.05 * np.sin(1.3 * np.arange(45))) - 2
TIMES = np.arange(3300) / 100


@pytest.fixture(scope="module")
def breathing_person():
    subject = Subject(None, Recording(TIMES, pulse_of(BEATS, TIMES)), 0.006, breath=Rhythm(21, harmonics=(1,)))
    return clip(subjects=(subject,), seconds=31, fps=15, size=(200, 240), face_width=80)


def results(*arguments, status=0):
    done = rppg_engine("measure", *arguments)
    assert done.returncode == status, done.stderr
    return parse_records(done.stdout)


def test_a_video_gives_one_result_with_all_vital_signs_and_each_beat_once(breathing_person):
    (result,) = results(breathing_person, "--waveform")
    truth = BEATS[(result["beat_times"][0] - 0.4 < BEATS) & (result["beat_times"][-1] > BEATS)]
    assert [result[name] for name in ("face", "status", "coverage", "good_seconds")] == [0, "ok", 1, 31]
    assert result["hr_bpm"] == pytest.approx(60 / 0.85, abs=1)
    assert result["rmssd_ms"] == pytest.approx(rmssd_ms(truth), rel=0.1)
    assert result["breaths_per_min"] == pytest.approx(21, abs=0.5)
    assert result["hrv_status"] == result["breathing_status"] == "ok"
    assert len(result["beat_times"]) == len(result["beat_confidence"]) == len(truth) > 33
    assert len(result["pulse"]) == 31 * result["pulse_hz"]
    times = result["pulse_start"] + np.arange(len(result["pulse"])) / result["pulse_hz"]
    assert np.interp(result["beat_times"], times, result["pulse"]).min() > 0.8


def test_the_pulse_can_be_written_as_a_table_with_its_beats(tmp_path):
    (result,) = results(clip(72), "--pulse", tmp_path / "pulse.csv")
    rows = list(csv.DictReader((tmp_path / "pulse.csv").read_text().splitlines()))
    assert (len(rows), "pulse" in result) == (360, False)
    assert [float(row["beat_time"]) for row in rows if row["beat_time"]] == result["beat_times"]
    assert min(float(row["ppg"]) for row in rows if row["beat_time"]) > 0.8


def test_the_records_of_each_second_have_them_too(breathing_person):
    *_, early, _, last = api.records("heart_rate", breathing_person)
    assert (early["hrv_status"], early["breathing_status"], early["breaths_per_min"]) == ("warming_up",) * 2 + (None,)
    assert (last["hrv_status"], last["breaths_per_min"]) == ("ok", pytest.approx(21, abs=0.5))


def test_seconds_stop_a_file_early_without_an_error(breathing_person):
    (result,) = results(breathing_person, "--seconds", 12)
    assert (result["status"], result["good_seconds"]) == ("ok", 12)


def test_start_and_end_pick_a_part_here_and_in_run(breathing_person):
    part = ("--start", 8, "--end", 20)
    (result,) = results(breathing_person, *part)
    assert result["seconds"] == 12
    assert 8 < result["beat_times"][0] < result["beat_times"][-1] < 20
    records = parse_records(rppg_engine("run", "heart_rate", "-i", breathing_person, *part).stdout)
    assert [record["t"] for record in records if record["status"] == "ok"] == [18, 19, 20]


def test_a_pattern_a_short_video_and_a_missing_one_share_a_csv(tmp_path):
    shutil.copy(clip(72), tmp_path / "a.mp4")
    shutil.copy(clip(72, seconds=2), tmp_path / "b.mp4")
    done = rppg_engine("measure", tmp_path / "*.mp4", "gone.mp4", "-o", tmp_path / "out.csv", "--set", "bp.age=40")
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "error: gone.mp4 does not exist\n")
    whole, short = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert float(whole["hr_bpm"]) == pytest.approx(72, abs=1)
    assert json.loads(whole["sbp_interval"])[0] < float(whole["sbp_mmhg"])
    assert {short[name] for name in ("status", "hrv_status", "breathing_status", "bp_status")} == {"too_short"}


def test_a_folder_gets_a_result_for_each_file(tmp_path):
    assert results(clip(72), "-o", f"{tmp_path}/") == []
    (written,) = tmp_path.glob("*.jsonl")
    assert parse_records(written.read_text()) == api.measure(clip(72))


def test_a_terminal_gets_a_table():
    ours, theirs = pty.openpty()
    with subprocess.Popen([COMMAND, "measure", clip(72)], stdout=theirs, stderr=subprocess.DEVNULL) as process:
        assert process.wait() == 0
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "72 bpm, from 12 of 12 s" in shown
    assert "{" not in shown


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"seconds": 0}, "more than 0"), ({"seconds": np.nan}, "more than 0"), ({"graph": "traces"}, "type 'record'")],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(UsageError, match=cause):
        api.measure("face.mp4", **options)


def test_one_file_cannot_take_both_the_results_and_the_pulse(tmp_path):
    result = rppg_engine("measure", clip(72), "-o", "a.csv", "--pulse", "./a.csv", cwd=tmp_path)
    assert (result.returncode, "a.csv is named for two outputs" in result.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


def test_the_real_reference_is_read_within_one_and_a_half_beats(data):
    (result,) = api.measure(data / "footage/reference-still.mp4")
    assert result["hr_bpm"] == pytest.approx(75.8, abs=1.5)


def measurement_of(rates_by_second, **tick):
    measurement = Measurement(Tick("a", **tick), None, Limits(), waveform=True)
    for second, rates in rates_by_second.items():
        if not measurement.is_enough:
            measurement.add(Tick("a", time=second, **tick), (), rates, None)
    return measurement


def steady(bpm, seconds):
    times = frame_times(seconds)
    return readings(times, skin(wave(times, bpm)))


def test_faces_are_kept_apart_and_a_gap_is_marked():
    slow, fast = steady(60, 34), steady(90, 12)
    slow |= dict.fromkeys(range(13, 26), Skip("gap"))
    rates = {t: Keyed({0: fast[t], 1: slow[t]} if t in fast else {1: slow[t]}) for t in slow}
    first, second = measurement_of(rates).results()
    assert [(each["face"], round(each["hr_bpm"])) for each in (first, second)] == [(1, 60), (0, 90)]
    assert (first["coverage"], first["seconds"], first["good_seconds"]) == (12 / 25, 34, 30)
    assert [index / 30 for index, value in enumerate(first["pulse"]) if value is None][::119] == [12, 479 / 30]


def test_a_few_windows_on_a_harmonic_do_not_move_the_rate():
    read = {t: replace(each, evidence=None, bpm=120.0 if t > 18 else each.bpm) for t, each in steady(60, 20).items()}
    assert measurement_of({t: Keyed({0: each}) for t, each in read.items()}).results()[0]["hr_bpm"] == pytest.approx(
        60, abs=0.5
    )


def test_a_camera_is_measured_for_30_good_seconds_and_not_waited_for_for_ever():
    good = measurement_of({t: Keyed({0: each}) for t, each in steady(60, 32).items()}, max_latency=1)
    assert (good.tick.time, good.results()[0]["good_seconds"]) == (30, 30)
    for rates, status in ((Keyed(), "no_face"), (Skip("disconnected"), "disconnected")):
        empty = measurement_of(dict.fromkeys(range(1, 500), rates), max_latency=1)
        assert empty.tick.time == 90
        assert [(each["face"], each["status"], each["hrv_status"]) for each in empty.results()] == [
            (None, status, status)
        ]


def test_a_run_without_a_pulse_does_not_leave_an_earlier_one_under_the_name(tmp_path):
    (table := tmp_path / "pulse.csv").write_text("source,t,pulse\nother.mp4,0,1\n")
    assert rppg_engine("measure", clip(72), "--end", 2, "--pulse", table).returncode == 0
    assert table.read_text() == ""
    assert ["other.mp4" in path.read_text() for path in tmp_path.glob("pulse.earlier.*")] == [True]


def test_python_takes_patterns(tmp_path):
    shutil.copy(clip(72), tmp_path / "a.mp4")
    assert [each["source"] for each in api.measure(tmp_path / "*.mp4")] == [str(tmp_path / "a.mp4")]
