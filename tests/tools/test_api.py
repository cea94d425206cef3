import threading

import numpy as np
import pytest

from rppg_engine.engine import UsageError
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.tools import api
from support.clips import clip, scene
from support.command import run_records
from support.servers import wait_for


def test_records_equal_the_commands():
    records = list(api.records("heart_rate", clip(72)))
    assert [(r["t"], r["hr_bpm"]) for r in records] == [
        (r["t"], r["hr_bpm"]) for r in run_records("heart_rate", "-i", clip(72))
    ]


def test_pushed_frames_may_reuse_one_buffer():
    def frames():
        buffer = np.zeros((192, 256, 3), np.uint8)
        for seconds, rgb in Renderer(scene(84, seconds=10)).frames():
            buffer[:] = rgb
            yield 100 + seconds, buffer

    last = list(api.push("heart_rate", frames()))[-1]
    assert (last["t"], last["hr_bpm"]) == (10, pytest.approx(84, abs=1))


@pytest.mark.parametrize(
    ("frames", "fps", "cause"),
    [
        ([np.zeros((9, 9, 3), np.uint8)], None, "give fps"),
        ([np.zeros((9, 9, 3))], 30, "picture 0 is not a uint8"),
        ([(1, np.zeros((9, 9, 3), np.uint8))] * 2, None, "picture 1 does not rise"),
    ],
)
def test_wrong_frames_are_named(frames, fps, cause):
    with pytest.raises(UsageError, match=cause):
        list(api.push("heart_rate", frames, fps))


def test_leaving_the_loop_stops_the_run():
    before = set(threading.enumerate())
    for _ in api.records("heart_rate", clip(72)):
        break
    wait_for(lambda: not [each for each in set(threading.enumerate()) - before if each.name.startswith("rppg-")])
