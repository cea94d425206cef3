import threading
import time

from rppg_engine.engine.runtime import turns
from rppg_engine.engine.runtime.turns import Turn, Turns


def test_a_turn_waits_for_the_one_before(monkeypatch):
    monkeypatch.setattr(turns, "LEASE_SECONDS", 60)
    shared = Turns()
    held = shared.take()
    waiter = threading.Thread(target=shared.take)
    waiter.start()
    waiter.join(0.1)
    assert waiter.is_alive()
    held.release()
    waiter.join()


def test_a_lane_that_hangs_loses_its_turn_for_good():
    shared = Turns()
    hung = shared.take()
    after = shared.take()
    after.release()
    assert hung.locked()
    assert shared.take() is after


def test_slow_nodes_stop_taking_turns():
    class Counted(Turns):
        taken = 0

        def take(self):
            self.taken += 1
            return super().take()

    turn = Turn(shared := Counted())
    for _ in range(20):
        with turn:
            time.sleep(turns.LEASE_SECONDS)
    assert 0 < shared.taken < 15
