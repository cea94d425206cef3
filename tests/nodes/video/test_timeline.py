from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.nodes.video.live.publisher_clock import PublisherClock
from rppg_engine.nodes.video.timeline import Timeline

EVEN = [number / 25 for number in range(20)]


def place(stamps):
    timeline = Timeline(1 / 25, 60, Counter())
    placed = [each for item, stamp in enumerate(stamps) for each in timeline.place(item, stamp)]
    placed += timeline.flush()
    return [each.time for each in placed], [each.item for each in placed if each.new_epoch]


@pytest.mark.parametrize("where", [0, 1, 7, 19])
@pytest.mark.parametrize("wrong", [None, 7200.0, -7200.0, 0.0])
def test_a_lone_wrong_stamp_is_repaired(where, wrong):
    stamps = [100 + time for time in EVEN]
    stamps[where] = wrong
    assert place(stamps) == (pytest.approx(EVEN), [])


@pytest.mark.parametrize("jump", [-100, -1, 7200])
def test_a_lasting_jump_starts_an_epoch_and_is_cut_out(jump):
    assert place([100 + time + jump * (time >= 0.4) for time in EVEN]) == (pytest.approx(EVEN), [10])


@pytest.mark.parametrize(("pause", "epochs"), [(0.5, []), (20, [10])])
def test_a_pause_keeps_its_length(pause, epochs):
    stamps = [time + pause * (time >= 0.4) for time in EVEN]
    assert place(stamps) == (pytest.approx(stamps), epochs)


def test_a_sound_stream_is_not_held_back_when_its_rate_falls():
    timeline = Timeline(1 / 30, 1, Counter())
    counts = [len(list(timeline.place(None, stamp))) for stamp in np.arange(20) / 5]
    assert counts[3:] == [1] * 17


@given(st.lists(st.none() | st.floats(-1e6, 1e6) | st.integers(0, 50).map(lambda number: number / 25), max_size=40))
def test_time_starts_at_zero_and_never_falls(stamps):
    times, _ = place(stamps)
    assert times[:1] == [0.0][: len(stamps)]
    assert all(0 <= step <= 60.001 for step in np.diff(times))


@given(st.lists(st.floats(0.001, 2), max_size=40))
def test_rising_stamps_are_kept(steps):
    stamps = np.cumsum([0, *steps]).tolist()
    assert place(stamps) == (pytest.approx(stamps), [])


def delays(stamps, arrivals):
    clock = PublisherClock()
    return [clock.delay(stamp, arrival) for stamp, arrival in zip(stamps, arrivals, strict=True)]


def test_a_backlog_shows_against_the_publishers_clock_until_it_drains():
    stamps = np.arange(100) / 25
    arrivals = np.where((stamps > 2) & (stamps < 3), 3, stamps)
    assert delays(stamps, 500 + arrivals) == pytest.approx(arrivals - stamps, abs=0.025)


def test_a_sender_that_always_sends_in_bursts_has_no_backlog():
    stamps = np.arange(300) / 25
    assert max(delays(stamps, np.ceil(stamps * 5) / 5)) == 0


def test_drift_and_clock_jumps_are_no_backlog():
    arrivals = np.arange(10_000) / 25
    stamps = arrivals * 0.999 - 3600 * (arrivals > 100)
    stamps[50] += 7200
    assert max(delays(stamps, arrivals)) == 0
