"""`run --serve`: the live page, Prometheus metrics and a health check."""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from rppg_engine.engine import RunError, UsageError
from rppg_engine.engine.runtime.run import Run
from rppg_engine.nodes.network.addresses import is_loopback
from rppg_engine.tools.running.serve.application import Site
from rppg_engine.tools.running.serve.visits import Visits, visitors_graph

TOKEN_VARIABLE = "RPPG_ENGINE_TOKEN"
SHORTEST_TOKEN = 16


@contextmanager
def serving(run: Run, address: str, preview: bool, browser_camera: bool = False) -> Iterator[None]:
    """Serve `run`, which has not started yet, at `[HOST:]PORT`."""
    host, _, port = address.rpartition(":")
    host, token = host.strip("[]") or "127.0.0.1", os.environ.get(TOKEN_VARIABLE) or None
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise UsageError(f"--serve {address}: write PORT or HOST:PORT")
    if not is_loopback(host) and len(token or "") < SHORTEST_TOKEN:
        need = f"set {TOKEN_VARIABLE} to a secret of at least {SHORTEST_TOKEN} characters"
        raise UsageError(f"--serve {address} would show vital signs to the network: {need}")
    visits = Visits(visitors_graph(run.graph, shared=bool(run.sources))).routes if browser_camera else []
    site = Site(run, preview, token, visits)
    try:
        listener = socket.create_server((host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise RunError(f"cannot serve on {address}: {error.strerror}") from None
    config = uvicorn.Config(
        site.application, log_config=None, access_log=False, lifespan="off", ws="none", limit_concurrency=64
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="serve", daemon=True)
    thread.start()
    log = logging.getLogger(__name__)
    log.setLevel(logging.INFO)  # This one line is wanted whatever the log's level.
    log.info("the live page is at %s", _url(host, port), extra={"event": "serving"})
    try:
        yield
    finally:
        site.announce_end()
        server.should_exit = True
        thread.join(0.4)


def _url(host: str, port: str) -> str:
    name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{name}:{int(port)}/"
