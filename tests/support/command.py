"""Running the installed command."""

import atexit
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

from rppg_engine.engine.context import ONE_THREAD

COMMAND = str(Path(sys.executable).with_name("rppg-engine"))
UNHURRIED = "--set=max_latency=30"
"""For a live run that is not about latency, so that a slow machine costs it no frame and no reading."""


def rppg_engine(*arguments, fresh=False, **options):
    """As `subprocess.run`. With `fresh`, or any option but `cwd`, it gets an interpreter of its own."""
    command = [COMMAND, *map(str, arguments)]
    if fresh or set(options) - {"cwd"} or threading.current_thread() is not threading.main_thread():
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)
    server = _warm_server()
    with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
        call = {"argv": command, "cwd": str(Path(options.get("cwd") or ".").absolute()), "env": dict(os.environ)}
        try:
            print(json.dumps(call | {"stdout": stdout.name, "stderr": stderr.name}), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
        except BaseException:  # Such as the test's timeout, while the command still runs.
            os.killpg(server.pid, signal.SIGKILL)
            _warm_server.cache_clear()
            raise
        return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())


@cache
def _warm_server():
    command = [sys.executable, "-P", str(Path(__file__).with_name("warm_command.py"))]
    # One thread, as the command sets it: a fork would leave a pool's threads behind.
    environment = os.environ | ONE_THREAD
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = subprocess.Popen(command, env=environment, cwd="/", process_group=0, **pipes)
    atexit.register(server.kill)
    return server


def parse_records(text):
    return [json.loads(line) for line in text.splitlines()]


def run_records(*arguments, **options):
    """The records of `rppg-engine run ...`, which has to succeed."""
    result = rppg_engine("run", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return parse_records(result.stdout)
