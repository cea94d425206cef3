"""How the command behaves as a process."""

import json
import os
import resource
import signal
import socket
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from support.command import COMMAND, parse_records, rppg_engine, run_records
from support.servers import PATIENCE, wait_for
from support.toy_graphs import ENVIRONMENT, graph_file, is_gone
from support.toy_nodes import STUCK_SECONDS

CAMERA = {"items": 10**6, "rate": 30, "paced": True}
IN_WORKER = {"type": "Scale", "process": "worker"}


@pytest.fixture
def temporary():
    """The runs' temporary folder. `tmp_path` can be too long for a socket, and the engine would then use another."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def start(temporary):
    started = []

    def start(*arguments, **environment):
        environment = ENVIRONMENT | {"TMPDIR": str(temporary)} | environment
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([COMMAND, "run", *arguments], env=environment, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_a_consumer_that_starts_late_gets_the_first_message(tmp_path):
    records = run_records(graph_file(tmp_path, middle=IN_WORKER, output={"process": "late"}), env=ENVIRONMENT)
    assert [record["value"] for record in records] == list(range(0, 60, 2))


@pytest.mark.realtime
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("source", [CAMERA, {"items": 10**6}], ids=["camera", "file"])
def test_a_signal_with_messages_unsent_flushes_and_exits_in_time(tmp_path, temporary, start, number, source):
    path = tmp_path / "out.jsonl"
    stuck = {"type": "Trouble", "how": "hang", "at": 20, "once": str(tmp_path / "stuck"), "process": "a"}
    process = start(graph_file(tmp_path, source, stuck, stall_timeout=STUCK_SECONDS), "-o", path)
    wait_for((tmp_path / "stuck").exists)
    wait_for(lambda: any(each.stat().st_size for each in tmp_path.glob("*out*")))  # A file's is partial until its end.
    workers = psutil.Process(process.pid).children()
    process.send_signal(number)
    _, errors = process.communicate(timeout=STUCK_SECONDS / 3)
    assert (process.returncode, "Traceback" in errors) == (0 if source is CAMERA else 1, False)
    assert parse_records(path.read_text())[0]["value"] == 0
    assert all(map(is_gone, workers))
    assert not list(temporary.iterdir())


def test_workers_and_sockets_go_when_the_parent_is_killed(tmp_path, temporary, start):
    process = start(graph_file(tmp_path, CAMERA, IN_WORKER, output={"process": "sink"}))
    process.stdout.readline()
    workers = psutil.Process(process.pid).children()
    (folder,) = temporary.iterdir()
    assert (len(workers), stat.S_IMODE(folder.stat().st_mode)) == (2, 0o700)
    process.kill()
    wait_for(lambda: all(map(is_gone, workers)) and not folder.exists())


@pytest.mark.parametrize(
    ("how", "process", "cause"),
    [("SIGKILL", "a", "died (signal SIGKILL)"), ("SIGSTOP", "a", "no progress"), ("hang", None, "no progress")],
)
def test_on_a_file_a_dead_or_hung_worker_fails_naming_node_and_frame(tmp_path, how, process, cause):
    graph = graph_file(tmp_path, middle={"type": "Trouble", "how": how, "process": process}, stall_timeout=2)
    result = rppg_engine("run", graph, env=ENVIRONMENT, timeout=PATIENCE)
    assert result.returncode == 1
    assert "node 'middle' at frame 12" in result.stderr
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_a_suspended_run_carries_on(tmp_path, start):
    process = start(graph_file(tmp_path, middle={"type": "Slow", "seconds": 0.05, "process": "a"}, stall_timeout=2))
    process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    time.sleep(2.5)
    process.send_signal(signal.SIGCONT)
    assert process.wait(PATIENCE) == 0


def test_a_killed_sink_is_restarted_and_appends(tmp_path, start):
    path = tmp_path / "out.jsonl"
    process = start(graph_file(tmp_path, CAMERA, output={"process": "sink"}), "-o", path)
    wait_for(lambda: path.exists() and path.stat().st_size)
    (sink,) = psutil.Process(process.pid).children()
    sink.kill()
    wait_for(lambda: is_gone(sink))
    before = path.read_text()
    wait_for(lambda: path.read_text().count("\n") > before.count("\n") + 20)
    assert path.read_text().startswith(before)


def test_a_long_temporary_path_and_two_runs_at_once_work(tmp_path, start):
    (long := tmp_path / ("x" * 150)).mkdir()
    graph = graph_file(tmp_path, {"items": 500}, IN_WORKER)
    outputs = [process.communicate()[0] for process in [start(graph, TMPDIR=str(long)) for _ in range(2)]]
    assert outputs[0] == outputs[1]
    assert len(parse_records(outputs[0])) == 500


@pytest.mark.parametrize("source", [CAMERA, {"items": 10**6}], ids=["camera", "file"])
def test_a_closed_stdout_is_a_quiet_exit(tmp_path, start, source):
    process = start(graph_file(tmp_path, source))
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(PATIENCE) == 0
    assert process.stderr.read() == ""


def test_a_full_disk_is_a_clear_error_and_leaves_whole_records(tmp_path):
    path = tmp_path / "out.jsonl"
    result = rppg_engine(
        *("run", graph_file(tmp_path, rows={"padding": 100}), "-o", path),
        env=ENVIRONMENT | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert result.returncode == 1
    assert result.stderr == f"error: node 'output': cannot write {path}: File too large\n"
    assert [record["value"] for record in parse_records(path.read_text())] == [0, 2, 4, 6, 8]


@pytest.mark.parametrize("process", [None, "a"])
def test_what_a_node_prints_stays_out_of_the_records(tmp_path, process):
    graph = graph_file(tmp_path, middle={"type": "Trouble", "how": "print", "process": process})
    result = rppg_engine("run", graph, env=ENVIRONMENT)
    assert (len(parse_records(result.stdout)), result.stderr) == (30, "debugging\n")


def test_a_wrong_input_costs_no_earlier_output(tmp_path):
    (path := tmp_path / "out.jsonl").write_text("earlier\n")
    result = rppg_engine("run", graph_file(tmp_path), "-i", "missing", "-o", path, env=ENVIRONMENT)
    assert (result.returncode, result.stderr) == (1, "error: missing: no such input\n")
    assert path.read_text() == "earlier\n"


def test_an_input_is_never_an_output(tmp_path):
    (path := tmp_path / "in.jsonl").write_text("input\n")
    os.link(path, tmp_path / "link.jsonl")
    result = rppg_engine("run", graph_file(tmp_path), "-i", path, "-o", tmp_path / "link.jsonl", env=ENVIRONMENT)
    assert (result.returncode, path.read_text()) == (2, "input\n")


def test_systemd_hears_of_readiness_and_progress_and_logs_are_json(tmp_path, start):
    trouble = {"type": "Trouble", "how": "raise", "once": str(tmp_path / "done")}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        name = f"rppg-test-{time.monotonic_ns()}"
        systemd.bind(f"\0{name}")
        systemd.settimeout(PATIENCE)
        process = start(graph_file(tmp_path, CAMERA, trouble), "--log-format", "json", NOTIFY_SOCKET=f"@{name}")
        assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
    line = json.loads(process.stderr.readline())
    assert (line["level"], line["event"], line["source"]) == ("warning", "restart", "count")
