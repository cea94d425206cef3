import cv2
import numpy as np
import pytest

from rppg_engine.nodes.breathing.shoulders import Shoulders
from rppg_engine.nodes.video.frame import Frame

TIMES = np.arange(90) / 10
CLOTH = cv2.GaussianBlur(np.random.default_rng(0).uniform(-900, 1150, (240, 240)).astype(np.float32), (0, 0), 6)


def followed(rises, gains=1 + 0 * TIMES, quarter_turns=0, y=70):
    shoulders, heights = Shoulders(), []
    for time, rise, gain in zip(TIMES, rises, gains, strict=True):
        moved = cv2.warpAffine(CLOTH, np.float32([[1, 0, 0], [0, 1, -rise]]), (240, 240), borderMode=cv2.BORDER_REFLECT)
        luma = np.ascontiguousarray(np.rot90(cv2.convertScaleAbs(moved * gain), -quarter_turns))
        shoulders.follow(Frame((luma,) * 3, "yuv444p", 240, 240, quarter_turns=quarter_turns), time, 120, y, 60)
        heights.append(shoulders.heights)
    return 60 * np.array(heights)[::2]


@pytest.mark.parametrize(("pixels", "quarter_turns"), [(0.25, 0), (0.25, 1), (3, 2)])
def test_a_rise_is_measured_finer_than_a_pixel_however_the_video_is_stored(pixels, quarter_turns):
    rises = pixels * np.sin(1.5 * TIMES)
    assert np.abs(followed(rises, quarter_turns=quarter_turns) - rises[::2, None]).max() < 0.35 * pixels


def test_changing_light_moves_nothing():
    assert np.abs(followed(0 * TIMES, 1 + 0.05 * np.sin(1.5 * TIMES))).max() < 0.03


def test_shoulders_below_the_picture_stand_still():
    assert not followed(np.sin(TIMES), y=200).any()
