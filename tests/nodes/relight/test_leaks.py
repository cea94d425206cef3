"""Places other than a tracked face's colour in which a pulse shows, and the check that reads the output for it."""

import logging
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rppg_engine.engine import Keyed, RunError, Tick
from rppg_engine.engine.files.recording import Recorder
from rppg_engine.nodes.pulse.blood import BLOOD_RGB
from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.nodes.relight import optical
from rppg_engine.nodes.relight.leaks import findings
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import to_rgb
from rppg_engine.tools.evaluation import relight_measures as measures
from support.relighting import OWN, TIMES, colour, footage, green, relit, relit_at_120, sine
from support.writing import write

TEXTURE = cv2.GaussianBlur(np.random.default_rng(0).normal(120, 120, (96, 128, 3)), (0, 0), 2)
OLD = measures.in_band(OWN(TIMES))


def video(picture_at):
    random = np.random.default_rng(1)
    pictures = (picture_at(time) + random.normal(0.5, 0.7, TEXTURE.shape) for time in TIMES)
    return [replace(Frame.from_rgb(rgb.astype("u1")), time=time) for rgb, time in zip(pictures, TIMES, strict=True)]


def without_faces(frames):
    return relit(frames, [Keyed()] * len(frames))


def moved_down(pixels):
    spectrum = np.fft.rfft(TEXTURE, axis=0) * np.exp(-2j * np.pi * np.fft.rfftfreq(96) * pixels)[:, None, None]
    return np.fft.irfft(spectrum, axis=0)


def height(frames):
    _, *others = greys = [cv2.cvtColor(to_rgb(frame), cv2.COLOR_RGB2GRAY) for frame in frames]
    corners = np.float32([[[x, y]] for x in (30, 60, 90) for y in (30, 60)])
    steps = [cv2.calcOpticalFlowPyrLK(a, b, corners, None)[0] - corners for a, b in zip(greys, others, strict=False)]
    return np.cumsum([0, *np.mean(steps, axis=(1, 2))[:, 1]])


def test_a_small_patch_of_any_colour_loses_its_pulse():
    patches = {(20, 20): (200, 150, 120), (20, 80): (90, 110, 150), (60, 51): (50, 35, 25)}

    def picture_at(time):
        picture = TEXTURE.copy()
        for (y, x), rgb in patches.items():
            picture[y : y + 13, x : x + 13] = rgb * (1 - 0.01 * BLOOD_RGB * OWN(time))
        return picture

    before = video(picture_at)
    after = without_faces(before)
    for y, x in patches:
        inside = np.zeros(TEXTURE.shape[:2], bool)
        inside[y : y + 13, x : x + 13] = True
        for name in ("green", "pos", "chrom"):
            was, left = (METHODS[name](colour(frames, inside), 30.0) for frames in (before, after))
            assert measures.remnant(was, left, OLD, sine(120)).down_db >= 15


def test_a_nod_at_each_beat_goes_and_slow_movement_stays():
    before = video(lambda time: moved_down(0.15 * OWN(time) + 0.3 * time))
    was, left = height(before), height(without_faces(before))
    assert measures.remnant(was, left, OLD, sine(120)).down_db >= 18
    assert left[210] - left[30] == pytest.approx(0.3 * 6, abs=0.2)


def test_real_movement_at_a_pulse_rate_is_left_alone():
    before = video(lambda time: moved_down(4 * OWN(time)))
    assert abs(measures.remnant(height(before), height(without_faces(before)), OLD, sine(120)).down_db) < 0.2


def test_a_cut_leaves_no_pulse_and_no_echo_on_either_side():
    scenes = TEXTURE, 1.5 * TEXTURE[::-1] - 10
    before = video(lambda time: scenes[int(time >= 4)] * (1 - 0.005 * BLOOD_RGB * OWN(time)))
    after, everywhere = without_faces(before), np.ones(TEXTURE.shape[:2], bool)
    for part in (slice(75, 120), slice(120, 165)):
        was, left = (colour(frames, everywhere)[1, part] for frames in (before, after))
        assert left.std() < was.std() / 4
        assert left.mean() == pytest.approx(was.mean(), abs=0.3)


def test_a_face_that_enters_midway_against_its_twin_without_a_pulse(monkeypatch):
    # The entry itself stirs the pulse band, but alike in both twins.
    monkeypatch.setattr(optical, "_COVER_SHARES", (0, 0, 0))
    face = np.zeros(TEXTURE.shape[:2], bool)
    face[30:70, 40:80] = True

    def entering(depth):
        def skin(time):
            return (TEXTURE / 8 + (180, 140, 110)) * (1 - depth * BLOOD_RGB * OWN(time))

        return video(lambda time: np.where(face[..., None] & (time >= 4), skin(time), TEXTURE))

    twins = entering(0.005), entering(0)
    was, left = (green(a, face) - green(b, face) for a, b in (twins, map(without_faces, twins)))
    assert left[120:165].std() < was[120:165].std() / 4


def test_the_check_passes_a_relit_file_and_gives_the_levels(tmp_path, caplog):
    write(relit_at_120(), tmp_path / "a.mp4", max_mbps=0)
    [record] = caplog.records
    assert record.levelno == logging.INFO
    assert 68 <= int(record.message.split("near ")[1].split()[0]) <= 72
    assert int(record.message.split("after (")[1].split()[0]) <= -18
    assert (tmp_path / "a.mp4").exists()


def test_a_leak_keeps_a_file_from_its_name_and_is_logged_for_a_live_source(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(optical, "ROUNDS", ((2, (1e-6,) * 3),))
    leaking = relit(*footage()[:2], bpm=120)
    with pytest.raises(
        RunError, match=r"a.mp4: the old pulse can still be read by \w+ near x=\d+, y=\d+ from 0 to 8 s"
    ):
        write(leaking, tmp_path / "a.mp4", max_mbps=0)
    assert not (tmp_path / "a.mp4").exists()
    caplog.clear()
    write(leaking, tmp_path / "b.mp4", live=True, max_mbps=0)
    assert "can still be read" in caplog.text
    assert "bpm" not in caplog.text


def test_a_recording_of_relit_frames_holds_nothing_of_the_original(tmp_path):
    recorder = Recorder(path=tmp_path / "a.rppg", origin={})
    recorder.open()
    recorder.process(Tick(), relit_at_120()[0])
    recorder.finish(True)
    recorder.close()
    assert b"Evidence" not in (tmp_path / "a.rppg").read_bytes()
    assert b"Frame" in (tmp_path / "a.rppg").read_bytes()


def steps(seed, wave=0.0, axes=(*-BLOOD_RGB, 0, 0), cells=np.s_[4:12, 4:12]):
    traces = np.random.default_rng(seed).normal(0, [5e-4] * 3 + [0.02] * 2, (len(TIMES), 16, 16, 5))
    traces[:, *cells] += np.multiply.outer(wave * np.ones(len(TIMES)), axes)[:, None, None]
    return np.diff(traces, axis=0, prepend=traces[:1]).astype("f4")


@settings(max_examples=3, deadline=None)
@given(st.integers(0, 1000), st.integers(48, 180), st.integers(0, 15), st.integers(0, 15), st.booleans())
def test_a_leak_in_one_cell_is_placed(seed, bpm, row, column, moves):
    axes = (0, 0, 0, 0, 30) if moves else (*-BLOOD_RGB, 0, 0)
    before = steps(seed, 0.004 * sine(bpm), axes, np.s_[row : row + 1, column : column + 1])
    found = findings(TIMES, before, before, {})[0]
    assert found.bpm == pytest.approx(bpm, abs=3)
    assert found.leak.reading.startswith("motion") == moves
    assert (found.leak.x * 16, found.leak.y * 16) == pytest.approx((column + 0.5, row + 0.5), abs=1.1)


@pytest.mark.parametrize(("target_bpm", "checkable"), [(73, False), (90, True)])
def test_a_target_near_the_old_rate_is_uncheckable_and_no_leak(target_bpm, checkable):
    target, skin = 0.005 * sine(target_bpm), np.pad(np.ones((8, 8), "f4"), 4)
    [found] = findings(TIMES, steps(0, 0.002 * sine(70)), steps(1, target), {0: (target, skin)})
    assert (found.checkable, found.leak) == (checkable, None)


def test_noise_alone_is_no_pulse():
    assert findings(TIMES, steps(0), steps(0), {}) == []
