"""A run with `--serve`, and requests to it."""

import subprocess
import sys
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from types import SimpleNamespace

from rppg_engine.tools.rigs.soak.servers import free_port
from support.command import COMMAND
from support.servers import wait_for

TOKEN = "a-token-of-some-length"


def ask(port, path, method="GET", body=None, **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        return SimpleNamespace(status=response.status, text=response.read().decode(errors="replace"))
    finally:
        connection.close()


def short_demo(seconds):
    """The command, with a simulated camera that ends after `seconds`."""
    shorten = f"from rppg_engine.nodes.simulation.camera import SimulatedCamera as C; C.seconds = {seconds}"
    return [sys.executable, "-P", "-c", f"{shorten}; from rppg_engine.tools.cli import main; main()"]


@contextmanager
def serving(*arguments, command=(COMMAND,), port=None, cwd=None):
    port = port or free_port()

    def answers():
        assert process.poll() is None, process.stderr.read()
        with suppress(ConnectionError):
            return ask(port, "/healthz")

    line = [*command, "run", *arguments, "--serve", str(port)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=cwd) as process:
        try:
            wait_for(answers, 120)
            yield port, process
        finally:
            process.kill()
