"""A worker process: runs the nodes that its parent names, reports on them, and never outlives the parent."""

import logging
import os
import shutil
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, cast

import msgpack

from rppg_engine.engine.graph.node_types import load_module, load_node_type
from rppg_engine.engine.graph.parameters import adapter
from rppg_engine.engine.logs import configure_logging, divert_prints
from rppg_engine.engine.runtime.bookmark import Bookmark
from rppg_engine.engine.runtime.hosts import LocalHost, Order
from rppg_engine.engine.runtime.stage import Signals
from rppg_engine.engine.transport import codec

REPORT_SECONDS = 0.25
CLOSING_SECONDS = 1.0


def _report(parent: "Connection[Any, Any]", host: LocalHost, changed: threading.Event) -> None:
    with suppress(OSError):
        while True:
            changed.wait(REPORT_SECONDS)
            changed.clear()
            parent.send_bytes(codec.pack(host.statuses()))


def main() -> None:
    configure_logging()
    divert_prints()
    parent: Connection[Any, Any] = Connection(int(sys.argv[1]))
    job = msgpack.unpackb(parent.recv_bytes(), strict_map_key=False, unicode_errors="surrogateescape")
    sys.path[:], imports, nodes, packed_plan = job
    plan = codec.unpack(packed_plan)
    for location in imports:
        load_module(location)
    patterns = {name: adapter(load_node_type(cls)).validate_python(values) for name, (cls, values) in nodes.items()}
    changed = threading.Event()
    host = LocalHost(plan, patterns, Signals(changed.set, Bookmark(int(sys.argv[2]), plan.nodes)))
    threading.Thread(target=_report, args=(parent, host, changed), daemon=True).start()
    orphaned = False
    try:
        while (order := parent.recv_bytes().decode()) != "abort":
            host.tell(cast(Order, order))
    except (EOFError, OSError):
        orphaned = True
    host.close(time.monotonic() + CLOSING_SECONDS)
    if orphaned:
        shutil.rmtree(plan.sockets, ignore_errors=True)
    logging.shutdown()
    os._exit(0)  # A hung node's thread must not hold the process.


if __name__ == "__main__":
    main()
