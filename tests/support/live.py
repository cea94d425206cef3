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
from support.servers import PATIENCE

FPS, LENGTH, KEYFRAMES = 30, 240, 10


def numbered_clip(path, b_frames=0, options=None, **settings):
    usual = {"g": str(KEYFRAMES), "sc_threshold": "0", "bf": str(b_frames), "b_strategy": "0", "crf": "10"}
    options = options or usual | {"preset": "veryfast"}
    return encode(path, (picture(number, noise=255) for number in range(LENGTH)), options=options, **settings)


@contextmanager
def reading(url, max_latency=2, **parameters):
    """With this bound, a machine that stalls for two seconds neither drops a frame nor breaks the stream."""
    video = Video(input=url, **parameters)
    video.open()
    with closing(video.read(max_latency)) as captures:
        yield captures, video.counters


def is_frame(capture):
    return not isinstance(capture.value, Skip)


def up_to(captures, enough):
    """Read on until `enough(all that was read)`."""
    read, deadline = [next(captures)], time.monotonic() + PATIENCE
    while not enough(read):
        assert time.monotonic() < deadline, [
            each._replace(value=None) if is_frame(each) else each for each in read[-3:]
        ]
        read.append(next(captures))
    return read


def until(captures, frames=0, skips=0):
    """Read on to that many frames, and then that many skips. The skips before a first frame are left out."""
    read = up_to(captures, lambda read: is_frame(read[-1]))[-1:] if frames else []
    if frames > 1:
        read += up_to(captures, lambda read: len(frames_of(read)) == frames - 1)
    if skips:
        read += up_to(captures, lambda read: len(read) - len(frames_of(read)) == skips)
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


def sent_at(sent, capture):
    """When a frame was due at its publisher, which gave `sent`, in the lap of the clip nearest to its arrival."""
    due = min(at - index / FPS for index, at in enumerate(sent)) + number_of(capture.value) / FPS
    return due + round((capture.arrival - due) * FPS / LENGTH) * LENGTH / FPS


def places_read(read):
    """Of each frame within its second."""
    return {number_of(each.value) % FPS for each in frames_of(read)}


def frames_of(read):
    return list(filter(is_frame, read))


def assert_unbroken(read):
    frames = frames_of(read)
    assert set(np.diff([number_of(each.value) for each in frames]) % LENGTH) == {1}
    assert not any(each.new_epoch for each in frames[1:])
