import threading

from rppg_engine.engine.runtime.slots import LEASE_SECONDS, Claimant, Slots
from rppg_engine.engine.testing import SimulatedClock
from support.servers import wait_for


def contend(slots, ranks):
    """Threads that each take a slot once. Gives them, and the order in which they got it, once all wait."""
    order, claimants = [], [Claimant(lambda rank=rank: (1, rank)) for rank in ranks]

    def work(claimant):
        slots.take(claimant)
        order.append(claimant.precedence()[1])
        slots.give_back(claimant)

    threads = [threading.Thread(target=work, args=(each,), daemon=True) for each in claimants]
    for thread in threads:
        thread.start()
    wait_for(lambda: len(slots._queue) == len(ranks))
    return order


def test_a_free_slot_goes_by_precedence():
    slots, holder = Slots(1, SimulatedClock()), Claimant(lambda: (1, 0))
    slots.take(holder)
    order = contend(slots, [3, 1, 2])
    assert order == []
    slots.give_back(holder)
    wait_for(lambda: order == [1, 2, 3])


def test_a_holder_that_hangs_loses_its_slot():
    slots = Slots(1, clock := SimulatedClock())
    slots.take(Claimant(lambda: (1, 0)))
    order = contend(slots, [1])
    clock.now = 2 * LEASE_SECONDS
    wait_for(lambda: order == [1])


def test_a_slow_camera_comes_to_work_beside_the_others():
    slots, slow = Slots(1, clock := SimulatedClock()), Claimant(lambda: (1, 0))
    for _ in range(100):
        slots.take(slow)
        clock.now += 0.04
        slots.give_back(slow)
    slots.take(slow)
    slots.take(Claimant(lambda: (1, 1)))
    assert len(slots._holders) == 1
