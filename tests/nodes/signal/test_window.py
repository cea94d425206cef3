import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.engine import Skip, Tick
from rppg_engine.nodes.signal.window import SlidingWindow
from support.traces import frame_times, samples, started, windows


def clock(times):
    """Samples whose colour is their own time."""
    return samples(np.broadcast_to(times[:, None, None], (times.size, 2, 3)))


def reasons(emitted):
    return [value.reason if isinstance(value, Skip) else "window" for value in emitted.values()]


@pytest.mark.parametrize("fps", [8, 25, 30, 60])
def test_a_clip_one_window_long_gives_one_window(fps):
    times = frame_times(10, fps)
    emitted = windows(times, clock(times))
    assert reasons(emitted) == ["warming_up"] * 9 + ["window"]
    assert emitted[10].capture_hz == pytest.approx(fps)


def test_each_field_keeps_its_place():
    times = frame_times()
    rgb = np.broadcast_to(np.arange(6).reshape(2, 3), (300, 2, 3))
    window = windows(times, samples(rgb, [0.25, 0.5], np.arange(10, 16), [20, 21, 22]))[10]
    assert window.rgb[..., 7].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert window.weight[:, 7].tolist() == [0.25, 0.5]
    assert window.motion[:, 7].tolist() == [10, 11, 12, 13, 14, 15]
    assert window.background[:, 7].tolist() == [20, 21, 22]


@given(st.integers(0, 1000))
def test_uneven_frames_land_on_media_time(seed):
    times = np.cumsum(np.random.default_rng(seed).uniform(0.01, 0.15, 200))
    window = windows(times, clock(times))[12]
    assert window.rgb[1, 2] == pytest.approx(2 + np.arange(300) / 30, abs=1e-4)


def test_fast_frames_are_averaged_and_not_picked():
    times = frame_times(11, 60)
    rgb = np.random.default_rng(0).normal(100, 1, (times.size, 20, 3))
    assert windows(times, samples(rgb))[11].rgb.var() == pytest.approx(0.5, abs=0.03)


def test_a_short_gap_is_bridged_without_weight():
    times = np.delete(frame_times(), slice(150, 168))
    weight = windows(times, clock(times))[10].weight[0]
    assert weight[159] == 0
    assert weight[:150].all()
    assert weight[168:].all()


def test_a_short_loss_costs_only_its_own_samples():
    times = np.delete(frame_times(25), slice(330, 420))
    emitted = windows(times, clock(times))
    assert reasons(emitted)[13:] == ["window"] * 12
    assert emitted[18].capture_hz == pytest.approx(30)
    assert (emitted[18].weight[0] == 0).mean() == pytest.approx(0.26, abs=0.01)


def test_a_long_gap_is_named_until_most_of_the_window_is_seen_again():
    times = np.delete(frame_times(30), slice(330, 525))
    assert reasons(windows(times, clock(times)))[17:] == ["gap"] * 6 + ["window"] * 7


def test_the_upstream_reason_passes_on():
    times = frame_times(13)
    values = clock(times)[:315] + [Skip("no_face")] * 75
    assert reasons(windows(times, values))[9:] == ["window", "no_face", "no_face", "no_face"]


def test_a_reset_empties_the_window():
    node = started(SlidingWindow())
    for time, sample in zip(frame_times(12), clock(frame_times(12)), strict=True):
        if time == 11:
            node.reset()
        node.process(sample, Tick(time=time))
    assert node.emit(12.0) == Skip("warming_up")


def test_memory_does_not_grow_with_the_stream():
    node, sample, held = started(SlidingWindow()), samples(np.ones((1, 64, 3)))[0], {}
    tracemalloc.start()
    for frame in range(1, 30 * 200 + 1):
        node.process(sample, Tick(time=frame / 30))
        if frame % 30 == 0:
            node.emit(frame / 30)
        if frame in (600, 6000):
            held[frame] = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held[6000] < 1.1 * held[600]
