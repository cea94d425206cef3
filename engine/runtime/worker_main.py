"""A worker process: runs the hosts that its parent sends, reports on them, and never outlives the parent."""

import gc
import logging
import os
import shutil
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import msgpack

from rppg_engine.engine.graph.node_types import load_module, load_node_type
from rppg_engine.engine.graph.parameters import adapter
from rppg_engine.engine.logs import configure_logging, divert_prints
from rppg_engine.engine.runtime.hosts import LocalHost
from rppg_engine.engine.runtime.memory import MemoryTrimmer, settle_process
from rppg_engine.engine.runtime.position import Position
from rppg_engine.engine.runtime.slots import Slots
from rppg_engine.engine.runtime.stage import Signals
from rppg_engine.engine.transport import codec

REPORT_SECONDS = 0.25
STATISTICS_SECONDS = 1.0
CLOSING_SECONDS = 1.0


def _report(parent: "Connection[Any, Any]", hosts: dict[int, LocalHost], changed: threading.Event) -> None:
    counted, trimmer = 0.0, MemoryTrimmer()
    with suppress(OSError):
        while True:
            if has_changed := changed.wait(REPORT_SECONDS):
                changed.clear()
            now, statuses, statistics = time.monotonic(), {}, {}
            for number, host in list(hosts.items()):
                if host.alive():
                    statuses[number] = host.statuses()
                else:
                    del hosts[number]
            if has_changed or now - counted > STATISTICS_SECONDS:
                counted, statistics = now, {number: hosts[number].statistics() for number in statuses}
            parent.send_bytes(codec.pack((statuses, statistics, has_changed)))
            trimmer.tick(now)


def main() -> None:
    configure_logging()
    divert_prints()
    parent: Connection[Any, Any] = Connection(int(sys.argv[1]))
    slots, changed, folder = Slots(int(sys.argv[2]), time.monotonic), threading.Event(), None
    hosts: dict[int, LocalHost] = {}
    threading.Thread(target=_report, args=(parent, hosts, changed), daemon=True).start()
    while True:
        try:
            number, order = codec.unpack(parent.recv_bytes())
        except (EOFError, OSError):
            break
        if number is None:
            folder = None  # The parent lives, and removes it.
            break
        if isinstance(order, bytes):
            job = msgpack.unpackb(order, strict_map_key=False, unicode_errors="surrogateescape")
            sys.path[:], imports, nodes, packed_plan = job
            plan = codec.unpack(packed_plan)
            folder = plan.folder
            for location in imports:
                load_module(location)
            patterns = {name: adapter(load_node_type(cls)).validate_python(each) for name, (cls, each) in nodes.items()}
            if not gc.get_freeze_count():
                settle_process()
            hosts[number] = LocalHost(plan, patterns, Signals(time.monotonic, slots, changed.set, Position(plan)))
            changed.set()
        elif host := hosts.get(number):
            host.tell(order)
    deadline, left = time.monotonic() + CLOSING_SECONDS, list(hosts.values())
    for host in left:
        host.tell("abort")
    for host in left:
        host.close(deadline)
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
    logging.shutdown()
    os._exit(0)  # A hung node's thread must not hold the process.


if __name__ == "__main__":
    main()
