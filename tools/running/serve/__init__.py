"""`run --serve`: the live page, Prometheus metrics and a health check."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from rppg_engine.engine import RunError, UsageError
from rppg_engine.engine.runtime.run import Run
from rppg_engine.nodes.sinks.addresses import is_loopback
from rppg_engine.tools.running.serve.application import application
from rppg_engine.tools.running.serve.preview import Preview
from rppg_engine.tools.running.serve.readings import Readings

TOKEN_VARIABLE = "RPPG_ENGINE_TOKEN"
SHORTEST_TOKEN = 16


@contextmanager
def serving(run: Run, address: str, preview: bool) -> Iterator[None]:
    """Serve `run`, which has not started yet, at `[HOST:]PORT`."""
    host, _, port = address.rpartition(":")
    host, token = host.strip("[]") or "127.0.0.1", os.environ.get(TOKEN_VARIABLE) or None
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise UsageError(f"--serve {address}: write PORT or HOST:PORT")
    if not is_loopback(host) and len(token or "") < SHORTEST_TOKEN:
        need = f"set {TOKEN_VARIABLE} to a secret of at least {SHORTEST_TOKEN} characters"
        raise UsageError(f"--serve {address} would show vital signs to the network: {need}")
    steps = list(run.graph.steps.values())
    app = application(run, steps, Readings(run), Preview(run) if preview else None, token)
    try:
        listener = socket.create_server((host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise RunError(f"cannot serve on {address}: {error.strerror}") from None
    config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none", limit_concurrency=64)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="serve", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(0.4)
