"""Reading a recording of numbered pictures through the `video` node."""

from contextlib import closing

import numpy as np
import pytest

from rppg_engine.nodes.video.source import Video
from support.numbered_video import SKIN, colour_of, number_of, picture

COUNT = 45


def pictures(count=COUNT, **options):
    return [picture(number, **options) for number in range(count)]


def captures(source, into=None, **parameters):
    into = [] if into is None else into
    with closing(Video(input=str(source), **parameters)) as video:
        video.open()
        assert not video.live
        for capture in video.read(0.25):
            into.append(capture)
    return into


def assert_plain(read, fps=30, count=COUNT):
    assert [number_of(capture.value) for capture in read] == list(range(count))
    assert [capture.time for capture in read] == pytest.approx(np.arange(count) / fps, abs=1.1e-3)
    assert read[-1].time + read[-1].duration == pytest.approx(count / fps, abs=2e-3)
    assert not any(capture.new_epoch for capture in read)
    assert colour_of(read[-1].value) == pytest.approx(SKIN, abs=4)
