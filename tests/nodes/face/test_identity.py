"""Who keeps a track, on real footage and on people whom the signature was not fitted on."""

from itertools import combinations, islice, pairwise

import cv2
import numpy as np
import pytest

from rppg_engine.engine import Tick
from rppg_engine.nodes.face.mesh import Mesh, bounding_square
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.face.signature import SAME_PERSON, likeness, signature, unwrap
from rppg_engine.nodes.face.stills import find_landmarks
from rppg_engine.nodes.face.tracker import FaceTracker
from rppg_engine.nodes.video.files import read_frames
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import to_bytes, to_rgb
from rppg_engine.training.datasets.portraits import people
from support.faces import opened


@pytest.fixture(scope="module")
def tracks():
    """For frames, or pictures at 10 a second: the times at which each track, in order, gives a face."""
    tracker = opened(FaceTracker())

    def tracks(pictures):
        tracker.reset()
        times = {}
        for index, picture in enumerate(pictures):
            frame, time = (
                (picture, picture.time) if isinstance(picture, Frame) else (Frame.from_rgb(picture), index / 10)
            )
            for number, face in tracker.process(frame, Tick(time=time)).items():
                times.setdefault(number, []).extend([time] * isinstance(face, Face))
        return list(times.values())

    return tracks


@pytest.fixture(scope="module")
def pairs(data):
    """The neutral and the smiling portrait of each held-out person. The set has all eyes in the same place."""
    paths = [person.portraits for person in people(data / "faces", "held-out")]
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_REDUCED_GRAYSCALE_2
    return [[cv2.imread(str(path), flags) for path in both] for both in paths]


@pytest.fixture(scope="module")
def faces(pairs):
    return [neutral for neutral, _ in pairs]


@pytest.fixture(scope="module")
def talking(data):
    frames = islice(read_frames(data / "footage/call.mp4"), 0, 120, 2)
    return [cv2.resize(to_rgb(frame), (640, 360), interpolation=cv2.INTER_AREA) for frame in frames]


def behind_a_hand(picture, x):
    covered, skin = picture.copy(), np.median(picture[100:160, 300:340], axis=(0, 1))
    for finger in range(4):
        for thickness, shade in ((26, 0.6), (20, 1.2)):
            cv2.line(covered, (x + 24 * finger, 70), (x + 24 * finger + 20, 360), (skin * shade).tolist(), thickness)
    return covered


@pytest.mark.parametrize("clip", ["call.mp4", "expressions.mp4", "reference-still.mp4", "webcam-4.mp4"])
def test_a_person_who_stays_in_view_keeps_one_track(tracks, data, clip):
    frames = []
    (times,) = tracks(frames.append(frame.time) or frame for frame in read_frames(data / "footage" / clip))
    assert len(times) > 0.97 * len(frames)


def test_a_passing_hand_costs_only_the_frames_that_it_hides(tracks, talking):
    (times,) = tracks(behind_a_hand(picture, 20 * index - 200) for index, picture in enumerate(talking))
    assert len(times) > len(talking) - 15
    assert times[-1] == pytest.approx((len(talking) - 1) / 10)


def test_a_lamp_that_is_switched_on_at_one_side_keeps_the_track(tracks, talking):
    lamp = (1.3 + 0.8 * np.tanh((np.arange(640) - 320) / 30))[:, None] * [1, 0.9, 0.7]
    (times,) = tracks(talking[:15] + [to_bytes(picture * lamp) for picture in talking[15:40]])
    assert len(times) >= 38


def test_a_cut_to_another_person_at_the_same_spot_starts_a_new_track(tracks, faces):
    for first, second in pairwise(faces[:15]):
        before, after = tracks([first] * 4 + [second] * 9)
        assert (before[-1], after[0] <= 1.1) == (0.3, True)


def test_a_dissolve_to_another_person_starts_a_new_track(tracks, faces):
    for first, second in pairwise(faces[:6]):
        shares = np.clip(np.arange(60) / 10 - 1, 0, 1)
        assert len(tracks(cv2.addWeighted(first, 1 - share, second, share, 0) for share in shares)) == 2


def test_whoever_comes_after_a_short_absence_keeps_the_number_only_if_it_is_theirs(tracks, pairs):
    empty = [np.full_like(pairs[0][0], 200)] * 15
    for (neutral, smiling), (other, _) in pairwise(pairs[:5]):
        assert [len(tracks([neutral] * 3 + empty + [comer] * 15)) for comer in (smiling, other)] == [1, 2]


def test_two_people_who_change_places_keep_their_numbers(faces):
    tracker, both = opened(FaceTracker()), []
    for index in range(20):
        faces_now = tracker.process(
            Frame.from_rgb(np.hstack(faces[:2][:: 1 if index < 5 else -1])), Tick(time=index / 10)
        )
        both.append({number: face.place.box[0] < 0.5 for number, face in faces_now.items() if isinstance(face, Face)})
    assert len(both[0]) == 2
    assert both[-1] == {number: not left for number, left in both[0].items()}


def test_the_signature_tells_its_owner_from_strangers_also_in_a_mirror(pairs):
    mesh, place = Mesh(), bounding_square(find_landmarks(pairs[0][0])[0])

    def of(picture):
        frame = Frame.from_rgb(picture)
        return signature(unwrap(frame, mesh.fit(frame, place)[0]))

    signatures = [(of(neutral), of(smiling[:, ::-1])) for neutral, smiling in pairs]
    assert np.mean([likeness(*both) >= SAME_PERSON for both in signatures]) >= 0.9
    assert np.mean([likeness(one[0], other[1]) >= SAME_PERSON for one, other in combinations(signatures, 2)]) <= 0.02
