import numpy as np
import pytest

from rppg_engine.engine import Node, RunError, UsageError
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.runtime.plan import FRAME_CREDITS
from rppg_engine.engine.runtime.run import Run
from rppg_engine.engine.runtime.streaming import tap
from support.toy_graphs import chain, messages, plain, values
from support.toy_nodes import Add, Count, Delay, Scale, SkipOdd, Slow, Split, Stamp, Total, Trouble
from support.toy_payloads import Number


def diamond(processes=(None,) * 4, size=1):
    return (
        Graph()
        .add("count", Count(items=200, size=size), processes[0])
        .add("double", Scale(), processes[1], number="count")
        .add("even", SkipOdd(), processes[2], number="count.number")
        .add("sum", Add(), processes[3], left="double", right="even")
    )


@pytest.mark.parametrize(
    "processes", [(None,) * 4, ("a", "b", "c", "d"), (None, "a", None, None), ("a", "b", "a", "a")]
)
def test_a_join_matches_ticks_and_passes_skips_in_any_placement(processes):
    results = messages(diamond(processes, size=20_000))
    assert [plain(body) for _, body in results] == ["odd" if n % 2 else 3 * n for n in range(200)]
    assert all(np.all(body.array == body.value) for _, body in results[::2])


def test_a_periodic_node_answers_for_the_period_that_the_stream_just_fills():
    results = messages(chain(Count(items=30), Total()))
    assert [(tick.time, body.value) for tick, body in results] == [(1.0, 55), (2.0, 210), (3.0, 435)]


def test_a_stream_shorter_than_the_period_gets_one_answer():
    ((tick, body),) = messages(chain(Count(items=3), Total()))
    assert (tick.time, body.value) == (pytest.approx(0.3), 3)


def test_each_key_has_its_own_state_until_it_leaves():
    assert values(chain(Count(), Split(), Total())) == [{0: 55, 1: 45}, {1: 200}, {}]


def test_a_skip_of_the_whole_tick_keeps_the_keys():
    assert values(chain(Count(), SkipOdd(), Split(), Total()))[:2] == [{0: 30, 1: 24}, {1: 104}]


@pytest.mark.parametrize(("between", "expected"), [((), sum(range(12, 21))), ((Split(),), {1: sum(range(12, 21))})])
def test_an_epoch_resets_state(between, expected):
    results = messages(chain(Count(epoch_at=12), *between, Total()))
    assert [tick.epoch for tick, _ in results] == [0, 1, 1]
    assert plain(results[1].body) == expected


def test_a_buffered_node_loses_nothing_at_an_epoch_or_the_end():
    results = messages(chain(Count(epoch_at=12), Delay()))
    assert [(body.value, tick.epoch) for tick, body in results] == [(n, int(n >= 12)) for n in range(30)]


@pytest.mark.parametrize("process", [None, "slow"])
def test_a_latest_input_is_exact(process):
    graph = chain(Count(), Total()).add("late", Slow(seconds=0.05), process, number="n1")
    graph.add("stamp", Stamp(), number="n0", total="late")
    assert values(graph) == [-1] * 10 + [55] * 10 + [210] * 10


@pytest.mark.parametrize("processes", [(), (1,)])
def test_a_file_waits_for_a_slow_consumer(processes):
    run = Run(chain(Count(items=100), Slow(seconds=0.004), processes=processes))
    ahead = []
    run.watch(
        "n1", lambda message: ahead.append(run.statistics().sources["count"].nodes["n0"].calls - message.body.value)
    )
    run.execute()
    assert len(ahead) == 100
    assert max(ahead) <= 2 * FRAME_CREDITS + 3


def test_a_latest_input_does_not_cross_an_epoch():
    graph = chain(Count(epoch_at=12), Total()).add("stamp", Stamp(), number="n0", total="n1")
    assert values(graph)[10:21] == [55, 55, *[-1] * 8, sum(range(12, 21))]


@pytest.mark.parametrize("between", [Total(), Delay()])
def test_a_latest_input_that_could_deadlock_is_refused(between):
    with pytest.raises(UsageError, match="made from the ticks of 'n0'"):
        chain(Count(), between, Total(seconds=2.5)).add("stamp", Stamp(), number="n0", total="n2").check()


def test_files_run_in_order_and_a_bad_one_does_not_stop_the_rest():
    seen = []
    with pytest.raises(RunError, match="missing: no such input"):
        seen.extend(message.tick.source for _, message in tap(chain(Count(), Total()), ["b", "missing", "a"], ["n1"]))
    assert seen == ["b"] * 3 + ["a"] * 3


def test_a_source_that_breaks_keeps_the_results_so_far():
    seen = []
    with pytest.raises(RunError, match="count broke at 25"):
        seen.extend(message.body.value for _, message in tap(chain(Count(break_at=25), Total()), [], ["n1"]))
    assert seen == [55, 210]


@pytest.mark.parametrize("processes", [(), (1,)])
def test_an_exception_names_the_node_and_shows_only_the_users_traceback(processes):
    with pytest.raises(RunError) as raised:
        values(chain(Count(), Trouble(how="raise"), processes=processes))
    text = str(raised.value)
    assert "node 'n1' at frame 12" in text
    assert "toy_nodes.py" in text
    assert "ZeroDivisionError: the user's own mistake" in text
    assert "driver.py" not in text


def test_a_wrong_result_type_is_named():
    with pytest.raises(RunError, match=r"'n1'.*returned a ndarray, not a Number"):
        values(chain(Count(), Trouble(how="wrong")))


@pytest.mark.parametrize("size", [1, 20_000])
def test_arrays_arrive_read_only(size):
    with pytest.raises(RunError, match="read-only"):
        values(chain(Count(size=size), Trouble(how="scribble")))


def test_a_class_that_a_worker_cannot_import_is_refused_with_the_reason():
    class Local(Node):
        def process(self, number: Number) -> Number:
            return number

    assert values(chain(Count(items=2), Local())) == [0, 1]
    with pytest.raises(UsageError, match="another process cannot import Local"):
        values(chain(Count(), Local(), processes=[1]))


def test_two_inputs_of_one_name_and_too_many_cameras_are_refused():
    with pytest.raises(UsageError, match="two inputs have the name 'a'"):
        Run(chain(Count(), Scale()), ["a", "a"])
    with pytest.raises(UsageError, match="1025 live sources are over the limit of 1024"):
        Run(chain(Count(paced=True), Scale()), [str(n) for n in range(1025)])


def test_a_watcher_may_take_only_a_sample_of_the_ticks():
    run, seen = Run(chain(Count(items=12, rate=4), Scale(factor=1))), []
    run.watch("n1", lambda message: seen.append(message.body.value), every=1.0)
    run.execute()
    assert seen == [0, 4, 8]
