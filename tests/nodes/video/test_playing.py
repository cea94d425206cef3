"""How a live stream is played, on a simulated clock."""

from collections import deque
from functools import cache

import av
import numpy as np
import pytest

from rppg_engine.engine import RunContext, Skip
from rppg_engine.nodes.video.decoding import Decoder, Decoding
from rppg_engine.nodes.video.live.camera_clock import CameraClock
from rppg_engine.nodes.video.live.receiver import Received
from rppg_engine.nodes.video.live.segments import Segments
from rppg_engine.nodes.video.live.stream import play
from support.live import FPS, frames_of, is_frame
from support.numbered_video import encode

TAKEN = np.arange(30 * FPS) / FPS


class OverError(Exception):
    pass


class Script:
    """Stands in for the receiver and the clock: each packet comes at its time, and waiting takes none."""

    connected, refusals = True, 0

    def __init__(self, container, arrivals, segmented):
        self.now, self.reconnects, self.queue = 0.0, 0, deque()
        decoder, clock, segments = Decoder(container, "a", Decoding()), CameraClock("a"), Segments()
        clock.connect(segmented)
        for packet, arrival in zip(container.demux(), arrivals.tolist(), strict=False):
            stamp = packet.dts * decoder.seconds_per_tick
            clock.observe(stamp, arrival, packet.size)
            if segmented:
                segments.schedule(stamp, clock.rate, arrival)
            received = Received(packet, max(arrival, segments.due), decoder, clock.rate, False, None, 0, segmented)
            self.queue.append((arrival, received))

    @property
    def is_filling(self):
        return bool(self.queue) and self.queue[0][0] <= self.now

    def take(self, timeout):
        if not self.queue:
            raise OverError
        self.now = min(self.now + timeout, due := self.queue[0][1].arrival)
        return self.queue.popleft()[1] if self.now == due else None

    def reconnect(self):
        self.reconnects += 1


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    @cache
    def clip(fps):
        pictures, options = np.zeros((TAKEN.size, 16, 16, 3), np.uint8), {"g": "30", "preset": "ultrafast"}
        return encode(tmp_path_factory.mktemp("clip") / "a.mp4", pictures, fps=fps, options=options)

    def played(arrivals, segmented=False, max_latency=0.25, stamped=FPS):
        """The captures, the counters and the reconnects for frames that come at `arrivals`."""
        with av.open(clip(stamped)) as container:
            script, read = Script(container, arrivals, segmented), []
            context = RunContext(lambda: script.now)
            with pytest.raises(OverError):
                read += play(script, max_latency, context)
        return read, context.counters, script.reconnects

    return played


def fetched(seconds, listed, phase):
    """Arrivals of HLS with segments of `seconds`, `listed` of them at the start, the newest `phase` of one ago.

    As FFmpeg does, it looks again after one segment, or after half of one if there was no news.
    """
    published = (np.arange(TAKEN.size // (seconds * FPS)) + 1.0 - listed - phase) * seconds
    published += np.where(published > 0, np.random.default_rng(listed).uniform(0, 0.2, published.size), 0)
    arrivals, now = [], 0.0
    while len(arrivals) < published.size:
        new = (published <= now).sum() - len(arrivals)
        arrivals += [now] * new
        now += 0.02 + (seconds if new else seconds / 2)
    return np.repeat(arrivals, seconds * FPS)


def breaks(read):
    return sum(each.new_epoch for each in frames_of(read)[1:])


@pytest.mark.parametrize(("listed", "phase"), [(1, 0), (1, 0.6), (2, 0), (3, 0)])
@pytest.mark.parametrize("seconds", [1, 2, 6, 10])
def test_healthy_hls_is_one_unbroken_trace(played, seconds, listed, phase):
    read, _, reconnects = played(fetched(seconds, listed, phase), segmented=True)
    frames = read[-TAKEN.size :]
    assert {each.value for each in read[: -TAKEN.size]} == {Skip("warming_up")}
    assert (all(map(is_frame, frames)), breaks(frames), reconnects) == (True, 0, 0)
    assert np.diff([each.time for each in frames]) == pytest.approx(1 / FPS)
    if seconds <= 2 or listed > 1:
        assert np.diff([each.arrival for each in frames]) == pytest.approx(1 / FPS)


@pytest.mark.parametrize(("late", "expected"), [(5, 0), (8, 1)])
def test_late_hls_loses_no_frame_and_breaks_only_after_its_lead_and_a_wait(played, late, expected):
    read, counters, reconnects = played(TAKEN // 2 * 2 + late * (TAKEN >= 10), segmented=True)
    assert (len(frames_of(read)), breaks(read), counters["frames_stale"], reconnects) == (TAKEN.size, expected, 0, 0)
    said = [each.value.reason for each in read if not is_frame(each) and each.time > 5]
    assert list(dict.fromkeys(said)) == ["disconnected", "warming_up"] * expected


def test_a_camera_that_stays_as_late_is_dropped_with_its_connection(played):
    _, counters, reconnects = played(TAKEN + 0.9 * (TAKEN > 3))
    assert counters["frames_stale"]
    assert reconnects


@pytest.mark.parametrize(
    ("silence", "max_latency", "expected"), [(0.4, 0.25, 0), (1.2, 0.25, 1), (1.2, 1, 0), (2.2, 1, 1), (3.2, 10, 1)]
)
def test_a_silence_is_no_break_while_the_frames_after_it_are_of_use(played, silence, max_latency, expected):
    arrivals = np.where(TAKEN > 5, np.maximum(TAKEN, 5 + silence), TAKEN)[:300]
    read, _, _ = played(arrivals, max_latency=max_latency)
    assert breaks(read) == expected
    assert expected or len(read) == 300


def test_a_backlog_counts_as_latency(played):
    read, _, _ = played(np.where(TAKEN > 5, np.maximum(TAKEN, 5.4), TAKEN)[:300])
    assert [each.arrival for each in read] == pytest.approx(TAKEN[:300], abs=0.02)


@pytest.mark.parametrize("stamped", [25, 34])
def test_a_wrong_clock_is_put_right_before_it_passes_for_a_backlog(played, stamped):
    read, _, reconnects = played(TAKEN, stamped=stamped)
    assert (reconnects, breaks(read)) == (0, 1)
    assert np.diff([each.time for each in read[-26 * FPS :]]) == pytest.approx(1 / FPS, rel=0.005)
