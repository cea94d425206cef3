from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.engine import Keyed, Skip, Tick
from rppg_engine.nodes.face.atlas import atlas
from rppg_engine.nodes.face.box import BoxRoi
from rppg_engine.nodes.face.drawing import caption
from rppg_engine.nodes.face.overlay import Overlay
from rppg_engine.nodes.face.payloads import TEXELS, Face, Skin
from rppg_engine.nodes.face.regions import forehead_weights
from rppg_engine.nodes.face.roi import FaceRoi
from rppg_engine.nodes.face.skin import SkinMask
from rppg_engine.nodes.face.smoothing import Schedule
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.scene import Subject
from rppg_engine.nodes.video.files import read_frames
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.tools import api
from support.clips import clip
from support.command import rppg_engine
from support.faces import follow, opened, portraits, rendered

LIGHT, DARK = (220, 175, 150), (70, 48, 38)
CHEEK, OTHER_CHEEK, CHIN, FOREHEAD = np.s_[15:19, 5:9], np.s_[15:19, 23:27], np.s_[28:30, 13:19], np.s_[1:3, 12:20]


def plain_face(colour, part=np.s_[:0, :0], cover=(0, 0, 0)):
    texture = np.ones((4, TEXELS, TEXELS), np.float32)
    texture[:3] = np.reshape(colour, (3, 1, 1))
    texture[(slice(3), *part)] = np.reshape(cover, (3, 1, 1))
    return Face(np.zeros((468, 3), np.float32), texture, 1.0, 100.0, (0.0,) * 6, (0.0,) * 3)


def masks(faces):
    node = opened(SkinMask())
    return np.array([node.process(face, Tick(time=index / 30)).mask for index, face in enumerate(faces)])


@pytest.fixture(scope="module")
def picture():
    return rendered(seconds=0.1, motion=0)[0]


@pytest.mark.parametrize("skin", [LIGHT, DARK, (90, 90, 90)])
@pytest.mark.parametrize(
    ("covered", "probe", "gain"),
    [(np.s_[21:, :], CHIN, 0.35), (np.s_[:6, :], FOREHEAD, 0.35), (np.s_[:6, :], FOREHEAD, (0.7, 1, 1.5))],
    ids=["beard", "fringe", "blue cap"],
)
def test_what_differs_from_the_own_tone_is_left_out(skin, covered, probe, gain):
    bare, mask = masks([plain_face(skin)])[0], masks([plain_face(skin, covered, np.multiply(skin, gain))])[0]
    assert bare[probe].mean() > 0.9
    assert mask[probe].max() < 0.05
    assert mask[CHEEK].min() > 0.9


def test_every_real_skin_tone_keeps_most_of_its_area(data):
    first_sights = [follow([portrait])[0][0] for portrait in portraits(data)]
    assert min(seen.skin.mask.sum() for seen in first_sights) > 0.6 * atlas().skin_area.sum()


def test_a_hand_of_a_like_tone_fades_out_without_a_step():
    covered = plain_face(LIGHT, np.s_[13:22, :11], (190, 140, 118))
    history = masks([plain_face(LIGHT)] * 30 + [covered] * 90)
    assert history[-1][CHEEK].max() < 0.15
    assert history[-1][OTHER_CHEEK].min() > 0.9
    assert np.abs(np.diff(history, axis=0)).max() < 0.1


def test_clipped_skin_is_left_out():
    assert masks([plain_face((245, 225, 215), np.s_[13:22, :11], (255, 255, 245))])[0][CHEEK].max() == 0


def test_a_change_of_mask_does_not_step_the_colour():
    face, node = plain_face(LIGHT, np.s_[:, :16], DARK), opened(FaceRoi(grid=1))
    whole, right = np.ones((2, TEXELS, TEXELS), np.float32)
    right[:, :16] = 0
    colours = np.array([node.process(face, Skin(right if i else whole), Tick(time=i / 30)).rgb[0] for i in range(600)])
    assert np.abs(np.diff(colours, axis=0)).max() < 0.02 * (LIGHT[0] - DARK[0])
    assert colours[-1] == pytest.approx(LIGHT, abs=0.1)


def test_the_schedule_has_no_beat():
    schedule, beats = Schedule(0.8), []
    for time in np.arange(0, 200, 1 / 30):
        if schedule.due(time):
            schedule.restart(time)
            beats.append(time)
    assert np.diff(beats).mean() == pytest.approx(0.8, abs=0.08)
    assert np.abs(np.exp(2j * np.pi * np.outer(np.arange(0.7, 3.4, 0.002), beats)).mean(axis=1)).max() < 0.3


@pytest.mark.parametrize(("region", "patches"), [("grid", 64), ("forehead", 1), ("cheeks", 2)])
def test_each_region_sees_a_change_of_half_a_percent(picture, region, patches):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, picture.shape)
    tinted = (picture * [1, 0.995, 1] + noise).round().astype(np.uint8)
    before, after = (seen.sample for seen in follow([picture, tinted], roi={"region": region})[0])
    assert before.rgb.shape == (patches, 3)
    change = np.average(after.rgb / before.rgb - 1, axis=0, weights=before.weight)
    assert change == pytest.approx([0, -0.005, 0], abs=0.001)


def test_a_face_that_slides_out_loses_those_patches_and_then_says_why(picture):
    slid = [cv2.warpAffine(picture, np.float32([[1, 0, x], [0, 1, 0]]), (256, 192)) for x in range(0, 200, 2)]
    samples = [seen.sample for seen in follow(slid)[0]]
    last = samples[samples.index(Skip("out_of_frame")) - 1]
    weight = last.weight.reshape(8, 8)
    assert weight[:, 6:].max() < 0.01 < 0.5 < weight[:, :3].max()
    assert np.isfinite(last.rgb).all()


def test_a_face_that_is_too_small_or_has_no_skin_says_why():
    node, face, mask = opened(FaceRoi()), plain_face(LIGHT), np.ones((TEXELS, TEXELS), np.float32)
    assert node.process(replace(face, width=20), Skin(mask), Tick()) == Skip("face_too_small")
    assert node.process(face, Skin(0 * mask), Tick()) == Skip("no_skin")


def test_the_background_follows_the_light_and_not_the_pulse():
    def swing(pictures):
        light = np.array([seen.sample.background[1] for seen in follow(pictures)[0]])
        return np.ptp(light) / light.mean()

    assert swing(rendered(flicker=0.05)) == pytest.approx(0.1, abs=0.02)
    assert swing(rendered(72, strength=0.02, motion=0)) < 0.004


def test_forehead_weights_pick_the_top_middle_of_a_grid():
    weights = forehead_weights(64).reshape(8, 8)
    assert weights[0, 2:6] == pytest.approx(1)
    assert weights[2:].max() == weights[:, 0].max() == 0
    assert forehead_weights(2).tolist() == [1, 1]


@given(st.integers(0, 3), st.integers(1, 4), st.sampled_from([(0, 0, 1, 1), (0.25, 0.5, 0.75, 1)]))
def test_a_box_gives_the_means_of_its_upright_patches(turns, grid, box):
    rgb = np.random.default_rng(0).integers(0, 256, (48, 96, 3), np.uint8)
    frame = replace(Frame.from_rgb(np.rot90(rgb, -turns)), quarter_turns=turns)
    left, top, right, bottom = (np.multiply(box, (96, 48, 96, 48))).astype(int)
    blocks = rgb[top:bottom, left:right].reshape(grid, (bottom - top) // grid, grid, -1, 3)
    assert BoxRoi(box=box, grid=grid).process(frame).rgb == pytest.approx(blocks.mean((1, 3)).reshape(-1, 3), abs=0.01)


def test_an_empty_box_is_refused():
    with pytest.raises(ValueError, match="left, top, right, bottom"):
        BoxRoi(box=(0.5, 0, 0.5, 1))


def test_two_people_side_by_side_each_get_their_own_rate():
    video = clip(subjects=(Subject(None, Rhythm(60), 0.004), Subject(None, Rhythm(95), 0.004)), size=(480, 240), crf=6)
    rates = {record["face"]: record["hr_bpm"] for record in api.records(api.load("heart_rate"), str(video))}
    assert sorted(rates.values()) == pytest.approx([60, 95], abs=1)


def test_the_overlay_draws_on_the_face_alone_and_keeps_the_timing(picture):
    seen, frame = follow([picture])[0][0], replace(Frame.from_rgb(picture), time=3.0)
    drawn = Overlay().process(frame, Keyed({0: seen.face}), Keyed({0: seen.skin}))
    changed = (drawn.pixels()[0] != picture).any(axis=2)
    x, y = seen.face.landmarks[205, :2].astype(int)
    assert changed[y, x]
    assert not changed[:, :60].any()
    assert drawn.time == 3


def test_a_caption_gives_a_pressure_with_its_interval_or_the_reason():
    record = {"status": "ok", "hr_bpm": 71.6, "sbp_mmhg": 120.2, "sbp_interval": [95, 145.4]}
    assert caption(2, record) == ["#2 72 bpm", "SBP 120 (95-145) mmHg"]
    assert caption(2, {"status": "low_quality"}) == ["#2 low quality"]


def test_the_overlay_example_writes_every_frame(tmp_path):
    video = clip(seconds=2)
    result = rppg_engine("run", "graphs/examples/overlay.yaml", "-i", video, "-o", tmp_path / "out.mp4")
    assert result.returncode == 0, result.stderr
    assert [frame.time for frame in read_frames(tmp_path / "out.mp4")] == pytest.approx(np.arange(60) / 30, abs=1e-3)
