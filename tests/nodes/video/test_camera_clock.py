import numpy as np
import pytest

from rppg_engine.nodes.video.live.camera_clock import CameraClock

TAKEN = np.arange(30 * 40) / 30
SIZES = np.where(np.arange(TAKEN.size) % 30, 3000, 30_000)


def in_order(arrivals):
    return np.maximum.accumulate(arrivals)


def random_bursts(rng, taken):
    flushes = np.cumsum(rng.uniform(0.05, 1.2, 400))
    return flushes[np.searchsorted(flushes, taken)]


def stalls(rng, taken):
    arrivals = taken.copy()
    for began in np.cumsum(rng.uniform(1, 5, 40)):
        arrivals[(taken > began) & (taken < began + 0.7)] = began + 0.7
    return arrivals


DELIVERY = {
    "even": lambda rng, taken: taken + rng.uniform(0, 0.005, taken.size),
    "jitter": lambda rng, taken: in_order(taken + rng.exponential(0.04, taken.size)),
    "a burst each second": lambda rng, taken: np.ceil(taken + (phase := rng.random())) - phase,
    "random bursts": random_bursts,
    "stalls": stalls,
    "a relay's stored start": lambda rng, taken: np.maximum(taken, 2 + taken / 50),
}
ONLY_DELAY = {
    "a lasting step": lambda rng, taken: taken + rng.uniform(0.2, 2) * (taken > rng.uniform(1, 20)),
    "wander": lambda rng, taken: taken + 0.13 * np.sin(taken / rng.uniform(1, 4) + 6 * rng.random()),
    "late bursts": lambda rng, taken: np.ceil(taken) + rng.uniform(0, 0.6, 99)[np.ceil(taken).astype(int)],
    "a backlog that drains": lambda rng, taken: np.where(taken < 9, taken, np.maximum(taken, 12 + (taken - 9) / 1.5)),
    "a recording at full speed": lambda rng, taken: taken / 8,
}


def rates(stamps, arrivals, clock=None, segmented=False):
    clock = clock or CameraClock("camera")
    clock.connect(segmented)
    frames = zip(stamps.tolist(), arrivals.tolist(), SIZES.tolist(), strict=True)
    return np.array([clock.observe(*frame) or clock.rate for frame in frames])


@pytest.mark.parametrize("delivery", DELIVERY | ONLY_DELAY)
def test_a_true_clock_is_left_alone(delivery):
    for seed in range(5):
        arrivals = (DELIVERY | ONLY_DELAY)[delivery](np.random.default_rng(seed), TAKEN)
        assert set(rates(1000 + TAKEN, 50 + arrivals)) == {1}, seed


@pytest.mark.parametrize("delivery", DELIVERY)
@pytest.mark.parametrize("stamped", [15, 25, 28, 34])
def test_a_wrong_clock_is_found_before_the_first_window_is_full(delivery, stamped, caplog):
    stamps = TAKEN * 30 / stamped
    found = rates(stamps, DELIVERY[delivery](np.random.default_rng(stamped), TAKEN))
    # Bursts and stalls hide it for longer, which at twice the rate is longer than the window.
    soon = stamps >= 9.5 if stamped > 15 else TAKEN >= 9.5
    assert found[soon] == pytest.approx(stamped / 30, rel=0.015)
    assert caplog.text.count("going by their arrival") == 1


def test_a_small_error_is_found_in_the_end():
    assert rates(TAKEN / 1.015, TAKEN)[-1] == pytest.approx(1.015)


def test_a_clock_that_goes_wrong_and_right_again_is_followed():
    steps = np.where((TAKEN > 10) & (TAKEN < 25), 1 / 25, 1 / 30)
    found = rates(np.cumsum(steps), TAKEN)
    assert found[[30 * 9, 30 * 15, 30 * 24, 30 * 30, -1]] == pytest.approx([1, 25 / 30, 25 / 30, 1, 1], rel=0.01)


def test_a_link_that_is_too_slow_is_no_wrong_clock():
    clock, arrivals = CameraClock("camera"), np.cumsum(SIZES) / SIZES.mean() / 30 * 1.2
    for _ in range(3):
        assert set(rates(TAKEN, arrivals, clock)) == {1}


@pytest.mark.parametrize("pause", [0.3, 1, 2])
def test_nor_is_it_one_when_it_pauses(pause):
    sizes = np.where(np.arange(30 * 12) % 30, 150, 9000)
    arrivals = np.cumsum(sizes) / sizes.mean() / 30 * 1.33
    for at in np.arange(0.5, 12, 0.7):
        clock = CameraClock("camera")
        for frame in zip(TAKEN, arrivals + pause * (arrivals > at), sizes, strict=False):
            clock.observe(*frame)
        assert clock.rate == 1, at


def test_stamps_at_half_speed_are_believed_on_the_second_connection():
    clock = CameraClock("camera")
    assert set(rates(TAKEN / 2, TAKEN, clock)) == {1}
    assert rates(TAKEN / 2, TAKEN, clock)[30 * 4 :] == pytest.approx(2)


def test_segments_that_are_fetched_ever_later_are_no_wrong_clock():
    segment = np.ceil(TAKEN / 2)
    assert set(rates(TAKEN, 2 * segment + 0.1 * (segment % 15), segmented=True)) == {1}
    assert rates(TAKEN * 1.2, 2 * segment, segmented=True)[-1] == pytest.approx(1 / 1.2, rel=0.01)
