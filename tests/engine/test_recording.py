import stat

import pytest

from rppg_engine.engine import RunError, UsageError
from rppg_engine.engine.files.recording import Recorder, Replay
from rppg_engine.engine.runtime.run import Run
from support.toy_graphs import chain, messages, plain
from support.toy_nodes import Add, Count, Scale, SkipOdd, Split, Total


def record(graph, node, path):
    Run(graph.copy().add("recorder", Recorder(path=path), value=node)).execute()
    return str(path)


def summary(graph, inputs=()):
    return [(tick.source, tick.epoch, tick.time, plain(body)) for tick, body in messages(graph, inputs)]


@pytest.mark.parametrize("node", ["n0", "n1", "n2"])
def test_a_replay_gives_what_the_source_gave(tmp_path, node):
    graph = chain(Count(epoch_at=12), SkipOdd(), Split(), Total())
    path = record(graph, node, tmp_path / "edge.rppg")
    assert summary(graph, [path]) == summary(graph)
    assert stat.S_IMODE((tmp_path / "edge.rppg").stat().st_mode) == 0o600


def test_a_replay_node_takes_its_type_from_its_input(tmp_path):
    path = record(chain(Count(), Split()), "n1", tmp_path / "edge.rppg")
    assert summary(chain(Replay(), Total()), [path]) == summary(chain(Count(), Split(), Total()))


def test_a_live_take_replaces_an_older_one_whatever_its_first_epoch(tmp_path):
    path = record(chain(Count(), Total()), "n1", tmp_path / "edge.rppg")
    record(
        chain(Count(items=20, rate=100, paced=True, epoch_at=2), Total(seconds=0.1), max_latency=9),
        "n1",
        tmp_path / "edge.rppg",
    )
    assert summary(chain(Replay(), Scale(factor=1)), [path])[0][-1] == sum(range(2, 11))


def test_a_source_that_breaks_costs_no_earlier_take_and_its_replay_fails_too(tmp_path):
    class Finite(Count):
        def duration(self):
            return 3.0

    path = tmp_path / "edge.rppg"
    record(chain(Finite(), Total()), "n0", path)
    whole = path.read_bytes()
    with pytest.raises(RunError, match="broke at 20"):
        record(chain(Finite(break_at=20), Total()), "n0", path)
    assert [each.read_bytes() for each in tmp_path.glob("edge.earlier.*.rppg")] == [whole]
    with pytest.raises(RunError, match=r"breaks off at 2\.00 s"):
        summary(chain(Replay(), Total()), [str(path)])


def test_a_setting_that_a_replay_would_ignore_is_refused(tmp_path):
    path = record(chain(Count(), Scale(factor=3)), "n1", tmp_path / "edge.rppg")
    assert summary(chain(Count(), Scale(), Total()), [path]) == summary(chain(Count(), Scale(factor=3), Total()))
    for other in (Scale(factor=4), SkipOdd()):
        with pytest.raises(UsageError, match="other settings of 'n1'"):
            Run(chain(Count(), other, Total()), [path])


def test_a_node_that_the_recording_never_passed_through_is_refused(tmp_path):
    path = record(chain(Count(), Scale()), "n1", tmp_path / "edge.rppg")
    graph = chain(Count()).add("between", SkipOdd(), number="n0").add("n1", Scale(), number="between")
    with pytest.raises(UsageError, match="other settings of 'between'"):
        Run(graph, [path])


def test_a_graph_that_needs_more_than_the_recording_says_so(tmp_path):
    graph = chain(Count(), Scale()).add("sum", Add(), left="n0", right="n1")
    with pytest.raises(UsageError, match="'sum': it also needs 'n0'"):
        Run(graph, [record(graph, "n1", tmp_path / "edge.rppg")])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[: len(content) // 2], "breaks off at 1"),
        (lambda content: content.replace(b"version\x01", b"version\x02"), "version 2"),
        (lambda content: b"t,ppg\n", "not a recording"),
        (lambda content: b"", "not a recording"),
    ],
)
def test_a_damaged_recording_is_named(tmp_path, damage, cause):
    graph, path = chain(Count(), Total()), tmp_path / "edge.rppg"
    record(graph, "n0", path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RunError, match=cause):
        summary(graph, [str(path)])
