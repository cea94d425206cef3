"""Batches and late windows, through `engine.testing`."""

from itertools import accumulate

import numpy as np
import pytest

from rppg_engine.engine import Batched, Keyed, RunError, Skip, Tick
from rppg_engine.engine.message import Message
from rppg_engine.engine.runtime.batches import BATCH_TICKS
from rppg_engine.engine.testing import SimulatedClock, run_node
from support.toy_graphs import chain, plain, values
from support.toy_nodes import Add, BatchSize, Count, Finite, Stamp, Total
from support.toy_payloads import Number


def number(value):
    return Number(value, np.zeros(1))


def results(*arguments, **options):
    return [plain(body) for _, body in run_node(*arguments, **options)]


def test_a_node_is_run_with_its_ports_skips_and_period():
    assert results(Add(), [{"left": number(1), "right": each} for each in (number(2), Skip("why"))]) == [3, "why"]
    assert results(Total(), map(number, range(4)), step=0.5) == [3, 6]


def test_a_batch_spans_keys_and_ticks_and_each_key_keeps_its_own_state():
    inputs = [Keyed({0: number(1), 1: number(10) if index else Skip("late")}) for index in range(5)]
    outputs = [body for _, body in run_node(BatchSize(), inputs)]
    assert [plain(body) for body in outputs[:3]] == [{0: 1, 1: "late"}, {0: 2, 1: 10}, {0: 3, 1: 20}]
    assert [body[0].array[0] for body in outputs] == [9] * 5


class RunningSum(Batched):
    """The sum so far, with the length of the run that each number was in as its array."""

    def reset(self):
        self.total, self.closed = 0, False

    def close(self):
        self.closed = True

    def process(self, number: Number) -> Number:
        raise AssertionError("a run calls process_many")

    def process_many(self, number):
        assert not self.closed
        totals = [*accumulate((each.value for each in number), initial=self.total)][1:]
        self.total = totals[-1]
        return [Number(total, np.array([len(number)])) for total in totals]


@pytest.mark.parametrize("keys", [1, 2, 16])
def test_a_batch_holds_no_more_with_more_keys(keys):
    inputs = [Keyed({key: number(1) for key in range(keys)})] * (BATCH_TICKS + 1)
    outputs = [body[0] for _, body in run_node(RunningSum(), inputs)]
    assert [each.value for each in outputs] == [*range(1, BATCH_TICKS + 2)]
    assert [each.array[0] for each in outputs] == [BATCH_TICKS // keys] * BATCH_TICKS + [1]


def test_a_run_ends_where_its_key_leaves_and_passes_over_skips():
    present = [{0: 1, 1: 10}, {0: Skip("late"), 1: 10}, {0: 1}, {0: 1, 1: 10}]
    inputs = [
        Keyed({key: each if isinstance(each, Skip) else number(each) for key, each in row.items()}) for row in present
    ]
    assert results(RunningSum(), inputs) == [{0: 1, 1: 10}, {0: "late", 1: 20}, {0: 2}, {0: 3, 1: 10}]


@pytest.mark.parametrize("body", [number(1), Keyed({0: number(1)})])
def test_a_run_ends_with_its_epoch(body):
    inputs = [Message(Tick(epoch=n // 3, number=n), body) for n in range(5)]
    assert results(RunningSum(), inputs) in ([1, 2, 3, 1, 2], [{0: n} for n in (1, 2, 3, 1, 2)])


def test_a_result_of_the_wrong_type_in_a_run_is_named():
    class Wrong(RunningSum):
        def process_many(self, number):
            return [each.value for each in number]

    with pytest.raises(RunError, match="it returned a int, not a Number"):
        run_node(Wrong(), [number(1)])


def test_many_keys_do_not_make_one_huge_batch():
    ((_, body),) = run_node(BatchSize(), [Keyed({key: number(key) for key in range(40)})])
    assert [(each.value, each.array[0]) for each in body.values()] == [(n, 32 if n < 32 else 8) for n in range(40)]


def test_a_live_window_waits_for_no_other():
    inputs = [Message(Tick(number=n, max_latency=0.25), Keyed({0: number(1), 1: number(2)})) for n in range(3)]
    assert [body[0].array[0] for _, body in run_node(BatchSize(), inputs, clock=SimulatedClock())] == [2, 2, 2]


def test_a_batched_node_can_be_called_directly():
    node = BatchSize()
    node.reset()
    assert node.process(number(5)).value == 5


def test_a_wrong_number_of_results_is_named():
    class Short(BatchSize):
        def prepare(self, number):
            return super().prepare(number)[1:]

    with pytest.raises(RunError, match="prepare gave 1 results for 2 inputs"):
        run_node(Short(), [number(1), number(2)])


@pytest.mark.parametrize("processes", [(), (2,)])
def test_batches_lose_and_mix_nothing_at_an_epoch_or_a_join(processes):
    def graph(source):
        graph = chain(source(items=400, epoch_at=205), Total(), BatchSize(), processes=processes)
        return graph.add("sum", Add(), left="n2", right="n1")

    assert values(graph(Finite)) == values(graph(Count))


def test_a_latest_input_behind_a_batched_node_does_not_deadlock():
    graph = chain(Finite(), Total(), BatchSize()).add("stamp", Stamp(), number="n0", total="n2")
    assert values(graph)[::10] == [-1, 55, 265]


def test_a_late_window_is_withheld_by_the_clock_that_is_passed_in():
    node, inputs = BatchSize(), [Message(Tick(arrival=at, max_latency=0.25), number(1)) for at in (9.9, 9.7, 9.9)]
    assert results(node, inputs, clock=SimulatedClock(10.0)) == [1, "overloaded", 2]
    assert node.counters == {"shed_window": 1}
