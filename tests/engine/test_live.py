import gc
import itertools
import re
import threading
import time
from contextlib import closing

import pytest

from rppg_engine.engine import Payload, RunError, Sink, Tick
from rppg_engine.engine.runtime.run import Run
from rppg_engine.engine.runtime.streaming import messages_of
from rppg_engine.engine.transport.edges import FarInlet
from support.command import rppg_engine
from support.servers import PATIENCE, wait_for
from support.toy_graphs import ENVIRONMENT, chain, graph_file, plain, values
from support.toy_nodes import (
    STUCK_SECONDS,
    Age,
    BatchSize,
    Buffering,
    Count,
    KilledWhileOpening,
    Scale,
    Slow,
    Stuck,
    Total,
    Trouble,
)


def camera(seconds):
    return Count(items=30 * seconds, rate=30, paced=True)


class Late(Count):
    """A camera whose items up to second `until` have been on this machine for `seconds` already."""

    seconds: float = 0.0
    until: float = 1e9

    def read(self, max_latency):
        for each in super().read(max_latency):
            yield each._replace(arrival=each.arrival - self.seconds * (each.time < self.until))


def late_at_first(seconds):
    """Under `max_latency=20`, its first window is too old for a result, and no slow machine makes a later one so."""
    return Late(items=30 * seconds, rate=30, paced=True, seconds=17.1, until=1.05)


def node_statistics(run, name):
    return run.statistics().sources["count"].nodes[name]


@pytest.mark.realtime
@pytest.mark.parametrize("processes", [(), (2,)])
def test_a_slow_node_thins_the_frames_and_no_late_value_is_given(processes):
    nodes = camera(PATIENCE), Scale(factor=1), Slow(seconds=0.05), Total(seconds=0.5), Age()
    run = Run(chain(*nodes, processes=processes))
    with closing(messages_of(run, ["n4"])) as stream:
        given = (body.value for _, (tick, body) in stream if tick.time > 2 and plain(body) != "overloaded")
        ages = list(itertools.islice(given, 6))
    assert len(ages) == 6
    assert max(ages) < 0.25
    assert node_statistics(run, "n0").counters["shed_frame"] > 30


@pytest.mark.realtime
def test_a_stale_window_is_shed_and_counted():
    run = Run(chain(late_at_first(2), Total(), Scale(), Scale(), max_latency=20))
    assert [plain(body) == "overloaded" for _, (_, body) in messages_of(run, ["n3"])] == [True, False]
    assert node_statistics(run, "n3").counters == {"shed_window": 1}


@pytest.mark.realtime
def test_a_stuck_sink_does_not_stall_measuring(caplog):
    run = Run(chain(camera(60), Scale(factor=1), Total(), max_latency=10).add("stuck", Stuck(), value="n1"))
    stream = messages_of(run, ["n2"])
    assert [body.value for _, (_, body) in itertools.islice(stream, 2)] == [sum(range(31)), sum(range(61))]
    started = time.monotonic()
    stream.close()
    assert time.monotonic() - started < STUCK_SECONDS / 2
    assert node_statistics(run, "n1").counters["shed_sink_stuck"] > 40
    assert re.search("node 'stuck' at frame 0.* did not finish in time", caplog.text)


@pytest.mark.realtime
@pytest.mark.parametrize(("how", "processes"), [("SIGKILL", [1]), ("SIGSTOP", [1]), ("hang", []), ("raise", [])])
def test_a_live_source_restarts_in_a_new_epoch_and_its_neighbour_never_notices(tmp_path, how, processes):
    trouble = Trouble(how=how, once=tmp_path / "done", source="a")
    graph = chain(camera(PATIENCE), trouble, Total(seconds=0.2), processes=processes, stall_timeout=3, max_latency=10)
    run, seen = Run(graph, ["a", "b"]), {"a": [], "b": []}
    for _, (tick, body) in messages_of(run, ["n2"]):
        seen[tick.source].append((tick, body.value))
        if tick.epoch and body.value > sum(range(15)):
            break
    times = [tick.time for tick, _ in seen["a"]]
    assert times == sorted(times)
    assert [value for _, value in seen["b"]] == [sum(range(6 * count + 7)) for count in range(len(seen["b"]))]
    assert {name: source.restarts for name, source in run.statistics().sources.items()} == {"a": 1, "b": 0}


def test_a_cameras_worker_that_dies_while_it_starts_is_replaced_but_not_for_ever(tmp_path):
    def run(**options):
        return Run(chain(camera(1), KilledWhileOpening(**options), processes=[1], max_latency=20))

    assert list(messages_of(once := run(once=tmp_path / "done"), ["n1"]))
    assert once.statistics().sources["count"].restarts == 1
    with pytest.raises(RunError, match="died"):
        list(messages_of(always := run(), ["n1"]))
    assert always.statistics().sources["count"].restarts == 2


@pytest.mark.parametrize("live", [True, False], ids=["restarted", "ended"])
def test_a_sink_keeps_nothing_for_a_lane_that_is_over(tmp_path, live):
    class Looking(Sink):
        def process(self, tick: Tick, value: Payload) -> None:
            if tick.epoch or tick.source == "c":
                inlets = [each for each in gc.get_objects() if type(each) is FarInlet]
                kept.extend(b"0.0" in each.queues for each in inlets if each.edge.consumer == f"looking-{live}")
                raise RunError("seen")

    kept = []
    trouble = Trouble(how="SIGKILL", once=tmp_path / "done") if live else Scale()
    graph = chain(camera(PATIENCE) if live else Count(), trouble, processes=[0, 1], max_latency=20)
    with pytest.raises(RunError, match="seen"):
        Run(graph.add(f"looking-{live}", Looking(), value="n1"), ["a"] if live else ["a", "c"]).execute()
    assert kept == [False]


@pytest.mark.realtime
def test_a_stopped_run_waits_for_a_sink_that_is_slow_to_finish(tmp_path):
    class Closing(Sink):
        def process(self, value: Payload) -> None:
            pass

        def finish(self, complete):
            time.sleep(2)
            (tmp_path / "finished").touch()

    with closing(messages_of(Run(chain(camera(PATIENCE)).add("closing", Closing(), value="n0")), ["n0"])) as stream:
        next(stream)
    assert (tmp_path / "finished").exists()


@pytest.mark.realtime
def test_a_stopped_run_waits_for_a_node_that_writes_a_file(tmp_path):
    class Writing(Scale):
        def writes(self):
            return [self.file]

        def finish(self, complete):
            time.sleep(2)
            self.file.touch()

    with closing(messages_of(Run(chain(camera(PATIENCE), Writing(file=tmp_path / "finished"))), ["n1"])) as stream:
        next(stream)
    assert (tmp_path / "finished").exists()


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
    run = Run(chain(Late(items=150, rate=50, paced=True, seconds=0.3), Scale(), max_latency=0.5))
    list(messages_of(run, ["n1"]))
    assert node_statistics(run, "n1").calls == 150


@pytest.mark.realtime
def test_a_late_window_still_reaches_the_nodes_that_keep_a_history():
    graph = chain(late_at_first(3), Total(), BatchSize(), Scale(factor=1), max_latency=20)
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
    result = rppg_engine(
        "run", graph_file(tmp_path, source, trouble, stall_timeout=0.3), env=ENVIRONMENT, timeout=PATIENCE
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: 3 threads hang, and only a new process gets rid of them")
    assert "node 'middle' at frame 0" in result.stderr
