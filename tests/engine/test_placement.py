"""How a run spreads over processes by itself."""

import os
import signal
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from rppg_engine.engine import RunError
from rppg_engine.engine.runtime.plan import count_shared_workers
from rppg_engine.engine.runtime.run import Run
from rppg_engine.engine.runtime.streaming import messages_of
from rppg_engine.tools import api
from support.toy_graphs import chain, graph_file
from support.toy_nodes import Count, Scale

CAMERA = {"items": 10**6, "rate": 10, "paced": True}


def workers():
    return [each for each in psutil.Process().children() if each.is_running() and "shared-" in " ".join(each.cmdline())]


@pytest.mark.parametrize(
    ("live", "sources", "cores", "expected"),
    [
        (1, 4, 16, 0),
        (1, 5, 2, 2),
        (1, 32, 16, 8),
        (1, 99, 2, 2),
        (1, 9, 1, 0),
        (0, 9, 2, 0),
        (0, 9, 16, 8),
        (0, 1, 16, 0),
    ],
)
def test_processes_follow_the_cores_and_not_the_cameras(tmp_path, live, sources, cores, expected):
    graph = api.load(graph_file(tmp_path))
    assert count_shared_workers(graph, [Count(paced=live)] * sources, cores) == expected


def test_nodes_from_python_and_pipes_stay_in_the_callers_process(tmp_path):
    assert not count_shared_workers(chain(Count(), Scale()), [Count(paced=True)] * 32, 16)
    assert not count_shared_workers(api.load(graph_file(tmp_path)), [Count(input="/dev/fd/63")] * 2, 16)


def test_files_that_run_side_by_side_give_the_same_bytes_in_the_same_order(tmp_path):
    def output(cores):
        path = tmp_path / f"{cores}.jsonl"
        graph = api.load(graph_file(tmp_path, {"items": 100}, output={"path": str(path)}))
        run, processes = Run(graph, ["c", "missing", "a", "d", "b"], cores=cores), set()
        run.watch("rows", lambda message: processes.update(workers() if not message.tick.number else ()))
        with pytest.raises(RunError, match="missing: no such input"):
            run.execute()
        return path.read_bytes(), len(processes)

    (alone, none), (spread, two) = output(1), output(4)
    assert (spread, none, two) == (alone, 0, 2)
    assert alone.count(b"\n") == 400
    assert not workers()


@pytest.mark.realtime
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_forty_cameras_share_two_workers_and_a_lost_one_restarts_only_its_own(tmp_path, number):
    graph = api.load(graph_file(tmp_path, CAMERA | {"rate": 2}, max_latency=10)).upstream_of(["rows"])
    run, seen, struck = Run(graph, [str(index) for index in range(40)], cores=2), set(), False
    with closing(messages_of(run, ["rows"])) as stream:
        for _, (tick, _) in stream:
            seen.add((tick.source, tick.epoch > 0))
            if len(seen) == 40 and not struck:
                first, _ = workers()
                os.kill(first.pid, number)
                struck = True
            if len(seen) == 60:
                break
    assert sorted(each.restarts for each in run.statistics().sources.values()) == [0] * 20 + [1] * 20
    assert not workers()
    assert not Path(f"/proc/{first.pid}").exists()
