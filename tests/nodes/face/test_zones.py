import cv2
import numpy as np
import pytest

from rppg_engine.engine import Skip, Tick, UsageError
from rppg_engine.nodes.face.detector import Square
from rppg_engine.nodes.face.zones import Zone, Zones
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.tools import api
from support.faces import opened, rendered

LEFT, RIGHT = {"name": "left", "width": 0.5, "height": 1}, {"name": "right", "x": 0.5, "width": 0.5, "height": 1}


@pytest.fixture(scope="module")
def picture():
    return rendered(seconds=0.1, motion=0)[0]


def zones_seen(picture, source="ward", **parameters):
    faces = opened(api.node("face_tracker", **parameters)).process(Frame.from_rgb(picture), Tick(source))
    return sorted((face.place.box[0] > 0.5, face.place.zone) for face in faces.values())


@pytest.mark.parametrize(
    ("zones", "expected"),
    [
        ([], [(False, None), (True, None)]),
        ([LEFT, RIGHT], [(False, "left"), (True, "right")]),
        ([RIGHT], [(True, "right")]),
        ([LEFT | {"ignore": True}], [(True, None)]),
        ([{"name": "all", "width": 1, "height": 1}, RIGHT | {"ignore": True}], [(False, "all")]),
        ([LEFT | {"source": "hall"}, RIGHT | {"source": "ward"}], [(True, "right")]),
    ],
)
def test_zones_name_faces_and_choose_among_them(picture, zones, expected):
    assert zones_seen(np.hstack([picture, picture]), zones=zones) == expected


def test_an_ignored_poster_takes_nobodys_place(picture):
    person = cv2.copyMakeBorder(cv2.resize(picture, None, fx=0.75, fy=0.75), 0, 48, 0, 64, cv2.BORDER_REPLICATE)
    both = np.hstack([picture, person])
    assert zones_seen(both, max_faces=1) == [(False, None)]
    assert zones_seen(both, max_faces=1, zones=[LEFT | {"ignore": True}]) == [(True, None)]


def test_someone_who_walks_out_of_the_zone_is_lost(picture):
    tracker, wide = opened(api.node("face_tracker", zones=[LEFT])), np.hstack([picture, np.zeros_like(picture)])
    faces = [tracker.process(Frame.from_rgb(np.roll(wide, 4 * step, 1)), Tick(time=step / 30))[0] for step in range(55)]
    assert faces[25].place.zone == "left"
    assert (faces[-1], faces[-1].about.box, faces[-1].about.zone) == (Skip("face_lost"), None, "left")


def test_a_face_on_a_border_stays_in_its_zone():
    zones, names = Zones([Zone(**LEFT), Zone(**RIGHT)], "", (1000, 100)), [None]
    for x in (490, 510, 490, 530, 490, 470):
        names.append(zones.name(Square(x, 50, 100), names[-1]))
    assert names[1:] == ["left", "left", "left", "right", "right", "left"]


@pytest.mark.parametrize(
    ("zone", "cause"),
    [(LEFT | {"width": 300}, "width: should be less"), (RIGHT | {"width": 0.6}, "beyond"), (LEFT | {"box": 1}, "box")],
)
def test_a_wrong_zone_is_named(zone, cause):
    with pytest.raises(UsageError, match=cause):
        api.node("face_tracker", zones=[zone])


def test_every_record_has_its_faces_box_and_zone_before_and_with_a_reading(picture):
    wide = [np.hstack([np.zeros_like(each), each]) for each in rendered(seconds=6, fps=15, motion=0)]
    records = list(api.push(api.load("heart_rate", {"face.zones": [RIGHT], "window.seconds": 5}), wide, 15))
    assert len({record["status"] for record in records}) > 1
    face = opened(api.node("face_tracker")).process(Frame.from_rgb(wide[0]), Tick())[0]
    size = wide[0].shape[1::-1]
    box = [*face.landmarks[:, :2].min(axis=0) / size, *np.ptp(face.landmarks[:, :2], axis=0) / size]
    for record in records:
        assert (record["zone"], record["face_box"]) == ("right", pytest.approx(box, abs=0.02))
