import itertools
import threading

import pytest

from rppg_engine.engine import RunError
from rppg_engine.engine.transport.handover import from_thread


def read_ahead(items):
    return from_thread(lambda put: all(map(put, items)), ahead=16)


def test_items_come_in_order_and_then_the_error():
    def breaking():
        yield from range(50)
        raise RunError("broke")

    seen = []
    with pytest.raises(RunError, match="broke"):
        seen.extend(read_ahead(breaking()))
    assert seen == list(range(50))


def test_closing_ends_the_reading():
    source, before = itertools.count(), set(threading.enumerate())
    ahead = read_ahead(source)
    assert next(ahead) == 0
    ahead.close()
    assert next(source) < 20
    assert set(threading.enumerate()) <= before
