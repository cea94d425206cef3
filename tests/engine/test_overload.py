"""The overload policy on a simulated machine with a simulated clock."""

import math
from collections import deque
from dataclasses import dataclass, field

import pytest

from rppg_engine.engine.runtime.overload import Load, Overload, Share, Shed, longest_backlog, precedence

BOUND, INTERVAL, WINDOW, CONNECTING, REPORTS = 0.25, 0.1, 10, 1.5, 0.25


@dataclass
class Camera:
    due: float
    share: Share = field(default_factory=Share)
    queue: deque = field(default_factory=deque)
    unbroken_since: float = 0.0
    frames: int = 0
    readings: set = field(default_factory=set)
    """The seconds that got a timely reading from a whole window."""


def simulate(count, seconds, decoding, nodes=lambda _: 0.0, ranked=True):
    """One core. The costs give a frame's seconds by the time. Unranked is a system that shares the core evenly."""
    cameras = [Camera(index * INTERVAL / count) for index in range(count)]
    policy, now, decided = Overload(BOUND), 0.0, 0.0
    while now < seconds:
        if now >= decided + REPORTS:
            decided = now
            lags = [now - each.queue[0] if each.queue else 0.0 for each in cameras]
            loads = {index: Load(lag, decoding(now), nodes(now), INTERVAL) for index, lag in enumerate(lags)}
            for camera, share in zip(cameras, policy.decide(now, loads).values(), strict=True):
                camera.share = share
                if share.paused:
                    camera.queue.clear()
                    camera.due = camera.unbroken_since = now + CONNECTING
        for camera in cameras:
            while camera.due <= now:
                camera.queue.append(camera.due)
                camera.due += INTERVAL
            if camera.queue and now - camera.queue[0] > longest_backlog(BOUND):
                camera.queue.clear()
                camera.unbroken_since = now
        if not (waiting := [each for each in cameras if each.queue]):
            now = min(each.due for each in cameras)
            continue
        camera = min(waiting, key=lambda c: precedence(c.share, (now - c.queue[0]) / BOUND) if ranked else c.queue[0])
        arrival, camera.frames = camera.queue.popleft(), camera.frames + 1
        now += decoding(now) + (0 if camera.frames % camera.share.stride else nodes(now))
        ends_a_second = math.floor(arrival) > math.floor(arrival - INTERVAL)
        if ends_a_second and arrival - camera.unbroken_since >= WINDOW and now - arrival < Shed.WINDOW.value * BOUND:
            camera.readings.add(math.floor(arrival))
    return cameras


def fitting(count):
    """The cost of a frame at which just that many cameras fit."""
    return lambda _: INTERVAL / (count + 0.5)


def per_second(cameras, start, end):
    return sum(start <= second < end for camera in cameras for second in camera.readings) / (end - start)


@pytest.mark.parametrize("count", [8, 9, 10, 14, 24])
def test_more_cameras_than_fit_cost_the_others_nothing_but_the_turns(count):
    assert per_second(simulate(count, 100, fitting(8)), 20, 99) >= 8 * (0.999 if count == 8 else 0.9)


@pytest.mark.parametrize("count", [9, 16])
def test_cameras_in_processes_of_their_own_are_also_brought_down_to_what_fits(count):
    assert per_second(simulate(count, 150, fitting(8), ranked=False), 60, 149) >= 8 * 0.75


def test_every_camera_gets_a_turn():
    cameras = simulate(4, 400, fitting(2))
    assert min(len(camera.readings) for camera in cameras) > 80


def test_all_cameras_return_when_the_load_goes():
    cameras = simulate(10, 110, lambda now: INTERVAL / (3.5 if now < 40 else 12))
    assert per_second(cameras, 25, 39) == pytest.approx(3, abs=0.2)
    assert per_second(cameras, 99, 109) == 10


def test_the_cameras_that_a_slow_spell_paused_return_at_once_although_earlier_trials_failed():
    cameras = simulate(12, 125, lambda now: INTERVAL / (4.5 if 80 < now < 86 else 8.5))
    assert per_second(cameras, 87, 92) <= 5
    assert per_second(cameras, 114, 124) >= 7


def test_a_stall_of_the_machine_costs_a_late_window_or_two_and_no_camera():
    stalls = iter([0.8])
    cameras = simulate(4, 30, lambda now: next(stalls, 0.012) if 15.5 < now < 15.7 and now % REPORTS > 0.1 else 0.012)
    assert next(stalls, None) is None
    assert all(18 <= len(camera.readings) < 20 for camera in cameras)


@pytest.mark.parametrize(("cost", "stride"), [(0.06, 1), (0.12, 2), (0.3, 4)])
def test_one_camera_with_slow_nodes_is_thinned_and_never_paused(cost, stride):
    (camera,) = simulate(1, 20, lambda _: 0.002, lambda _: cost)
    assert (camera.share.stride, camera.share.paused) == (stride, False)
    assert len(camera.queue) <= stride


def test_every_frame_is_used_again_when_the_nodes_speed_up():
    (camera,) = simulate(1, 20, lambda _: 0.002, lambda now: 0.3 if now < 15 else 0.01)
    assert camera.share.stride == 1


def test_a_costly_camera_that_never_fits_beside_cheap_ones_is_tried_ever_more_rarely():
    policy, shares, trials = Overload(BOUND), {}, 0
    for step in range(4 * 55):
        loads = {each: Load(0.0, 0.005, 0.0, INTERVAL) for each in range(3)} | {3: Load(1.0, 0.085, 0.0, INTERVAL)}
        before, shares = shares, dict(policy.decide(step / 4, loads))
        trials += bool(before) and before[3].paused and not shares[3].paused
    assert trials == 3


def test_a_paused_camera_takes_the_place_of_one_that_has_ended():
    policy, late = Overload(BOUND), Load(lag=1.0)
    for step in range(11):
        shares = policy.decide(step / 4, {0: Load(), 1: late})
    assert [share.paused for share in shares.values()] == [False, True]
    assert not policy.decide(2.6, {1: Load()})[1].paused
