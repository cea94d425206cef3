import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.video.pushed import PictureClock
from rppg_engine.tools import api
from support.clips import scene

BLACK = np.zeros((48, 64, 3), np.uint8)


@cache
def frames():
    return list(Renderer(scene(72, seconds=12.5, fps=15, size=(160, 160), face_width=80)).frames())


def test_records_come_as_with_push_and_a_result_can_be_had_on_the_way():
    called, buffer = [], np.empty_like(frames()[0][1])
    with api.monitor("heart_rate", on_record=called.append) as monitor:
        assert monitor.result() == []
        for time, rgb in frames():
            buffer[:] = rgb
            assert monitor.feed(buffer, 1000 + time)
            if time == 5:
                assert monitor.result()[0]["status"] == "too_short"
                assert [record["t"] for record in monitor.poll()] == [1, 2, 3, 4, 5]
        (result,) = monitor.result()
    assert (result["hr_bpm"], result["good_seconds"]) == (pytest.approx(72, abs=1), 12)
    assert monitor.result() == [result]
    assert list(monitor) == called[5:]
    pushed = api.push("heart_rate", [(1000 + time, rgb) for time, rgb in frames()])
    assert called == list(pushed)
    with pytest.raises(UsageError, match="closed"):
        monitor.feed(buffer, 2000)


def test_a_thread_feeds_while_asyncio_reads_until_the_seconds_are_reached():
    async def read(monitor):
        async with monitor:
            return [record["t"] async for record in monitor], await monitor.result_async()

    monitor = api.monitor("heart_rate", seconds=11)
    with ThreadPoolExecutor() as pool:
        feeding = pool.submit(lambda: [monitor.feed(rgb, time) for time, rgb in frames()])
        times, (result,) = asyncio.run(read(monitor))
    assert feeding.result()[0]
    assert (times[:11], result["good_seconds"], monitor.done) == ([*range(1, 12)], 11, True)
    assert not monitor.feed(BLACK, 99)


def test_when_pictures_pile_up_they_can_be_dropped(monkeypatch):
    monkeypatch.setattr("rppg_engine.tools.measuring.monitor._WAITING_BYTES", 3 * BLACK.nbytes)
    go_on = threading.Event()
    with api.monitor("heart_rate", on_record=lambda _: go_on.wait()) as monitor:
        taken = [monitor.feed(BLACK, second, wait=False) for second in range(2000)]
        go_on.set()
    assert taken[0]
    assert sum(taken) < 500


def test_a_callback_may_ask_for_the_result_and_its_failure_reaches_the_caller():
    def fail(_record):
        raise RunError(monitor.result()[0]["status"])

    monitor = api.monitor("heart_rate", on_record=fail)
    monitor.feed(BLACK, 0), monitor.feed(BLACK, 1)
    with pytest.raises(RunError, match="no_face"):
        monitor.close()


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([0, 33], "milliseconds"),
        ([1.7e12], "milliseconds"),
        ([0, 0.03, 33, 66], "milliseconds"),
        ([1, 1], "does not rise"),
        ([np.nan], "does not rise"),
        (["1"], "is a str"),
    ],
)
def test_wrong_times_are_named(times, cause):
    clock = PictureClock()
    for time in times[:-1]:
        clock.capture(BLACK, time)
    with pytest.raises(UsageError, match=cause):
        clock.capture(BLACK, times[-1])


def test_a_pause_is_kept_and_a_jump_or_a_new_size_starts_an_epoch():
    clock = PictureClock()
    fed = [(BLACK, 5), (BLACK, 5.5), (BLACK, 15.5), (BLACK, 16), (BLACK, 1e6), (BLACK[:8], 1e6 + 1)]
    placed = [(each.time, each.new_epoch) for each in (clock.capture(*pair) for pair in fed)]
    assert placed == [(0, False), (0.5, False), (10.5, False), (11, False), (11, True), (12, True)]
