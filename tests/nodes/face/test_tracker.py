import time
from dataclasses import replace

import cv2
import numpy as np
import pytest

from rppg_engine.engine import Skip, Tick
from rppg_engine.nodes.face.mesh import Mesh, bounding_square
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.face.search import Search, search_areas
from rppg_engine.nodes.face.stills import find_landmarks
from rppg_engine.nodes.face.tracker import FaceTracker
from rppg_engine.nodes.simulation.scene import Step
from rppg_engine.nodes.video.files import read_frames
from rppg_engine.nodes.video.frame import Frame
from support.faces import follow, opened, portraits, rendered


@pytest.fixture(scope="module")
def picture():
    return rendered(seconds=0.1, motion=0)[0]


@pytest.fixture(scope="module")
def faces(data):
    return portraits(data)


@pytest.fixture(scope="module")
def turning(data):
    return list(read_frames(data / "clips/turning-head.mp4"))


def last_seen(track):
    return max(seen.time for seen in track if isinstance(seen.face, Face))


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (17, 9), (240, 320)])
def test_no_face_gives_no_keys(size):
    assert follow([np.full((*size, 3), 120, np.uint8)] * 3) == {}


def test_flow_keeps_the_landmarks_on_a_moving_face():
    pictures = rendered(motion=1, seconds=4)
    (track,) = follow(pictures).values()
    mesh = Mesh()
    for picture, seen in list(zip(pictures, track, strict=True))[::5]:
        fresh, _ = mesh.fit(Frame.from_rgb(picture), bounding_square(seen.face.landmarks))
        assert np.linalg.norm((fresh - seen.face.landmarks)[:, :2], axis=1).mean() < 0.04 * seen.face.width


@pytest.mark.parametrize(
    "settings",
    [
        {"motion": 1, "fps": 8},
        {"light": 0.3, "noise": 3, "motion": 1},
        {"grey": True},
        {"flicker": 0.2, "steps": (Step(0.7, (1.4, 1.4, 1.4)), Step(1.4, (0.6, 0.7, 0.9)))},
    ],
    ids=str,
)
def test_hard_conditions_keep_one_unbroken_track(settings):
    pictures = rendered(**settings)
    (track,) = follow(pictures, settings.get("fps", 30)).values()
    assert sum(isinstance(seen.face, Face) for seen in track) == len(pictures)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotation_tag_gives_the_upright_landmarks(picture, turns):
    turned = replace(Frame.from_rgb(np.rot90(picture, -turns)), quarter_turns=turns)
    upright, tagged = (follow([frame] * 3)[0][-1].face for frame in (picture, turned))
    assert np.abs(upright.landmarks - tagged.landmarks).max() < 0.5
    assert np.abs(upright.rgb - tagged.rgb).mean() < 1


@pytest.mark.parametrize(("seconds", "numbers"), [(3, [0]), (6, [0, 1])])
def test_a_face_that_leaves_gives_no_stale_sample_and_keeps_its_number_for_a_while(picture, seconds, numbers):
    away = [np.full_like(picture, 128)] * 10 * seconds
    tracks = follow([picture] * 5 + away + [np.roll(picture, 60, axis=1)] * 10, fps=10)
    assert list(tracks) == numbers
    assert {seen.face for seen in tracks[0] if 0.45 < seen.time < 0.45 + seconds} == {Skip("face_lost")}
    assert isinstance(tracks[numbers[-1]][-1].face, Face)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_face_that_is_sideways_or_upside_down_gives_the_upright_texture(picture, turns):
    upright, (turned,) = follow([picture] * 3)[0], follow([np.rot90(picture, turns)] * 3).values()
    assert turned[0].time < 0.1
    assert turned[-1].face.background == pytest.approx(upright[-1].face.background, abs=10)
    right, found = upright[-1].face.rgb, turned[-1].face.rgb
    assert np.abs(right - found).mean() < 0.25 * np.abs(right[:, ::-1, ::-1] - found).mean()


def test_a_face_that_comes_in_upside_down_is_found_and_its_roll_makes_no_jump():
    swaying = [np.rot90(picture, 2) for picture in rendered(motion=1, seconds=8, fps=10)]
    (track,) = follow([np.full_like(swaying[0], 128)] * 10 + swaying, fps=10).values()
    roll = np.abs([seen.face.motion[5] for seen in track])
    assert roll.min() < np.pi < roll.max()
    assert np.abs(np.diff([seen.face.motion[5] for seen in track])).max() < 0.3


def test_turned_searches_add_none_to_those_of_a_busy_scene(picture):
    search, noise = Search(Frame.from_rgb(picture)), np.random.default_rng(0)
    counts = [
        len(search.next_areas(Frame.from_rgb(noise.integers(0, 256, picture.shape, np.uint8)), step / 4, []))
        for step in range(50)
    ]
    assert counts[2:] == [1] * 48


def test_a_brief_cover_keeps_the_track(picture):
    (track,) = follow([picture] * 5 + [np.zeros_like(picture)] * 3 + [picture] * 5).values()
    assert [isinstance(seen.face, Face) for seen in track] == [True] * 5 + [False] * 3 + [True] * 5


def test_numbers_are_not_reused_after_a_reset_or_a_change_of_size(picture):
    tracker = opened(FaceTracker())
    assert list(follow([picture, cv2.resize(picture, None, fx=1.5, fy=1.5)], tracker=tracker)) == [0, 1]
    tracker.reset()
    assert list(follow([picture], tracker=tracker)) == [2]


@pytest.mark.parametrize("seed", range(3))
def test_a_fringe_that_unsettles_the_mesh_does_not_break_the_track(data, seed):
    assert (
        len(follow(rendered(portrait=data / "faces/003-neutral.jpg", motion=1, seconds=10, fps=15, seed=seed), 15)) == 1
    )


def test_four_faces_by_default_and_more_on_request(faces):
    crowd = np.vstack([np.hstack(faces[:3]), np.hstack(faces[3:6])])
    assert len(follow([crowd] * 3)) == 4
    tracks = follow([crowd] * 20, fps=10, tracker=opened(FaceTracker(max_faces=16)))
    cells = [{tuple(seen.face.landmarks[:, :2].mean(axis=0) // 200) for seen in track} for track in tracks.values()]
    assert [len(each) for each in cells] == [1] * 6
    assert len(set.union(*cells)) == 6


@pytest.mark.parametrize(("left", "top"), [(20, 20), (590, 310), (1100, 560)])
def test_a_40_pixel_face_that_enters_a_720p_frame_is_found_and_kept(data, left, top):
    empty = np.full((720, 1280, 3), 200, np.uint8)
    entered = empty.copy()
    entered[top : top + 100, left : left + 100] = portraits(data, 100)[left % 49]
    (track,) = follow([empty] * 3 + [entered] * 35, fps=10).values()
    assert track[0].time < 2
    assert 25 < track[-1].face.width < 45
    assert track[-1].sample.weight.sum() > 20


@pytest.mark.parametrize("size", [(640, 480), (1280, 720), (1080, 1920), (3840, 2160)])
def test_the_tiles_cover_the_frame(size):
    tiles = np.array([area[:3] for _, area in search_areas(size)[2:]])
    points = np.random.default_rng(0).uniform(0, size, (500, 1, 2))
    assert (np.abs(points - tiles[:, :2]).max(axis=2) <= tiles[:, 2] / 2).any(axis=1).all()


def test_hard_head_turns_are_one_track(turning):
    (track,) = follow(turning, fps=25).values()
    assert sum(isinstance(seen.sample, Skip) for seen in track) <= 3
    assert np.ptp([seen.face.motion[3] for seen in track if isinstance(seen.face, Face)]) > 1


@pytest.mark.parametrize("start", [322, 550])
def test_ten_seconds_in_a_profile_that_the_mesh_rejects_keep_the_track(turning, start):
    profile = turning[start : start + 6]
    (track,) = follow(
        turning[start - 40 : start] + (profile + profile[::-1]) * 21 + turning[start : start + 60], 25
    ).values()
    assert not any(isinstance(seen.sample, Skip) for seen in track)


def test_the_backs_of_heads_give_no_lasting_track(data):
    assert all(len(track) < 30 for track in follow(read_frames(data / "clips/passers-by.mp4"), fps=10).values())


def test_a_late_stream_puts_off_the_mesh_but_not_for_long(picture, monkeypatch):
    tracker, frame, runs = opened(FaceTracker(max_faces=1)), Frame.from_rgb(picture), []
    tracker.process(frame, Tick())
    run = Mesh.__call__
    monkeypatch.setattr(Mesh, "__call__", lambda *arguments: (runs.append(now), run(*arguments))[1])
    for now in np.arange(1, 50) / 10:
        assert list(tracker.process(frame, Tick(time=now, arrival=time.monotonic() - 1, max_latency=0.25))) == [0]
    assert runs == [2, 4]
    assert tracker.counters["shed_model_refresh"] > 0


def test_stills_give_the_largest_face_first(picture):
    small = cv2.copyMakeBorder(cv2.resize(picture, (160, 120)), 0, 72, 0, 0, cv2.BORDER_REPLICATE)
    first, second = find_landmarks(np.hstack([small, picture]))
    assert second[:, 0].max() < 160 < first[:, 0].min()
