import itertools
import threading
import time

import pytest

from rppg_engine.engine import RunError
from rppg_engine.engine.message import End
from rppg_engine.engine.runtime.run import Run
from rppg_engine.engine.runtime.streaming import messages_of
from support.command import rppg_engine
from support.servers import wait_for
from support.toy_graphs import ENVIRONMENT, chain, graph_file, messages, plain, values
from support.toy_nodes import BatchSize, Buffering, Count, Scale, Slow, Stuck, Total, Trouble


def camera(seconds):
    return Count(items=30 * seconds, rate=30, paced=True)


@pytest.mark.realtime
@pytest.mark.parametrize("processes", [(), (2,)])
def test_a_slow_node_thins_the_frames_and_no_late_value_is_given(processes):
    run = Run(chain(camera(6), Scale(factor=1), Slow(seconds=0.05), Total(seconds=0.5), Scale(), processes=processes))
    seen = [(plain(body), tick.age()) for _, (tick, body) in messages_of(run, ["n4"])]
    assert run.statistics().sources["count"].nodes["n0"].counters["shed_frame"] > 30
    assert max(age for value, age in seen if value != "overloaded") < 0.25
    assert sum(value != "overloaded" for value, _ in seen) >= 6


@pytest.mark.realtime
def test_a_stale_window_is_shed_and_counted():
    run = Run(chain(camera(2), Total(), Slow(seconds=0.9, until=1.5), Scale(), max_latency=1))
    assert [plain(body) == "overloaded" for _, (_, body) in messages_of(run, ["n3"])] == [True, False]
    assert run.statistics().sources["count"].nodes["n3"].counters == {"shed_window": 1}


@pytest.mark.realtime
def test_a_stuck_sink_does_not_stall_measuring():
    run = Run(chain(camera(60), Scale(factor=1)).add("stuck", Stuck(), value="n1"))
    stream = messages_of(run, ["n1"])
    assert [body.value for _, (_, body) in itertools.islice(stream, 40)] == list(range(40))
    started = time.monotonic()
    stream.close()
    assert time.monotonic() - started < 2
    assert run.statistics().sources["count"].nodes["n1"].counters["shed_sink_stuck"] > 20


@pytest.mark.realtime
@pytest.mark.parametrize(("how", "processes"), [("SIGKILL", [1]), ("SIGSTOP", [1]), ("hang", []), ("raise", [])])
def test_a_live_source_restarts_in_a_new_epoch_and_its_neighbour_never_notices(tmp_path, how, processes):
    trouble = Trouble(how=how, once=tmp_path / "done", source="a")
    run = Run(chain(camera(60), trouble, processes=processes, stall_timeout=1), ["a", "b"])
    seen = {"a": [], "b": []}
    for _, (tick, body) in messages_of(run, ["n1"]):
        seen[tick.source].append((tick, body.value))
        if tick.epoch and body.value > 15:
            break
    times = [tick.time for tick, _ in seen["a"]]
    assert times == sorted(times)
    assert [value for _, value in seen["b"]] == list(range(len(seen["b"])))
    assert {name: source.restarts for name, source in run.statistics().sources.items()} == {"a": 1, "b": 0}


@pytest.mark.realtime
def test_a_live_run_ends_although_its_sink_is_restarted_at_the_end():
    run = Run(chain(camera(1), stall_timeout=1).add("stuck", Stuck(), "worker", value="n0"))
    run.execute()
    assert run.statistics().sources["count"].state == "ended"


@pytest.mark.realtime
def test_a_node_that_always_crashes_is_given_up_and_its_restarts_leave_no_thread():
    before = set(threading.enumerate())
    with pytest.raises(RunError, match="ZeroDivisionError"):
        values(chain(Count(rate=2, paced=True), Trouble(how="raise", at=0)))
    wait_for(lambda: set(threading.enumerate()) <= before)


@pytest.mark.realtime
def test_a_source_that_is_late_by_itself_keeps_its_items():
    class Behind(Count):
        def read(self, max_latency):
            return (each._replace(arrival=each.arrival - 0.6 * max_latency) for each in super().read(max_latency))

    graph = chain(Behind(items=150, rate=50, paced=True), Scale(), max_latency=0.5)
    assert sum(not isinstance(body, End) for _, body in messages(graph)) == 150


@pytest.mark.realtime
def test_a_late_window_still_reaches_the_nodes_that_keep_a_history():
    graph = chain(camera(3), Total(), Slow(seconds=0.9, until=1.5), BatchSize(), Scale(factor=1), max_latency=1)
    assert values(graph) == [
        "overloaded",
        sum(range(31)) + sum(range(61)),
        sum(range(31)) + sum(range(61)) + sum(range(90)),
    ]


@pytest.mark.realtime
def test_a_camera_that_does_not_fit_is_closed_says_so_and_is_tried_again_in_a_new_epoch():
    source = Buffering(items=10**6, rate=30, paced=True, seconds=0.013)
    run, seen = (
        Run(chain(source, Scale(factor=1), max_latency=0.5), list("abcd"), cores=1),
        {name: [] for name in "abcd"},
    )
    for _, (tick, body) in messages_of(run, ["n1"]):
        seen[tick.source].append((tick, plain(body)))
        if tick.epoch == 2:
            break
    assert {each.epoch for each, _ in seen["a"]} == {0}
    returned = seen[tick.source]
    assert {value for each, value in returned if each.epoch == 1} == {"overloaded"}
    assert returned[-1][1] == 0
    assert [each.time for each, _ in returned] == sorted(each.time for each, _ in returned)
    assert run.statistics().sources[tick.source].nodes["n0"].counters["shed_camera"] > 60


@pytest.mark.realtime
def test_a_node_that_keeps_hanging_ends_the_process(tmp_path):
    source, trouble = {"items": 10**6, "rate": 10, "paced": True}, {"type": "Trouble", "how": "hang", "at": 0}
    result = rppg_engine("run", graph_file(tmp_path, source, trouble, stall_timeout=0.3), env=ENVIRONMENT, timeout=50)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: 3 threads hang, and only a new process gets rid of them")
    assert "node 'middle' at frame 0" in result.stderr
