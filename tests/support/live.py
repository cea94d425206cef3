"""Reading a live stream of numbered pictures through the `video` node."""

import itertools
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from rppg_engine.engine import Skip
from rppg_engine.nodes.video.source import Video
from support.numbered_video import encode, number_of, picture
from support.rtsp_relay import rtp_time

FPS, LENGTH, KEYFRAMES = 30, 240, 10


def numbered_clip(path, b_frames=0, options=None, **settings):
    usual = {"g": str(KEYFRAMES), "sc_threshold": "0", "bf": str(b_frames), "b_strategy": "0", "crf": "10"}
    options = options or usual | {"preset": "veryfast"}
    return encode(path, (picture(number, noise=255) for number in range(LENGTH)), options=options, **settings)


@contextmanager
def reading(url, **parameters):
    video = Video(input=url, **parameters)
    video.open()
    with closing(video.read(0.25)) as captures:
        yield captures, video.counters


def is_frame(capture):
    return not isinstance(capture.value, Skip)


def until(captures, frames=0, skips=0, seconds=10):
    """Read on to that many frames, and then that many skips."""
    read, deadline = [], time.monotonic() + seconds
    while frames > 0 or skips > 0:
        assert time.monotonic() < deadline, read[-3:]
        read.append(next(captures))
        skips -= frames <= 0 and not is_frame(read[-1])
        frames -= is_frame(read[-1])
    return read


def assert_in_step(read):
    """Time never falls, and within an epoch each frame stands at the time at which it was taken."""
    assert np.all(np.diff([capture.time for capture in read]) >= 0)
    for before, after in itertools.pairwise(filter(is_frame, read)):
        frames_between = (number_of(after.value) - number_of(before.value)) % LENGTH
        assert after.new_epoch or after.time - before.time == pytest.approx(frames_between / FPS, abs=0.004)


class Frames:
    """Applies `change(packet, frame)` to RTP packets, with frames counted from the first that passes."""

    def __init__(self, change):
        self.change, self.first = change, None

    def __call__(self, packet):
        self.first = rtp_time(packet) if self.first is None else self.first
        return self.change(packet, round((rtp_time(packet) - self.first) % 2**32 * FPS / 90_000))


def frames_of(read):
    return list(filter(is_frame, read))


def assert_unbroken(read, pauses=0):
    frames = frames_of(read)
    assert set(np.diff([number_of(each.value) for each in frames]) % LENGTH) == {1}
    assert sum(each.new_epoch for each in frames[1:]) <= pauses
