"""Files on this machine's cores."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

from rppg_engine.engine.context import usable_cores
from rppg_engine.engine.logs import configure_logging
from rppg_engine.tools.running.batch.results import Item
from rppg_engine.tools.running.batch.task import run_file
from rppg_engine.tools.running.jobs import Job


def run_locally(job: Job, items: Sequence[Item]) -> Generator[tuple[Item, str | None], None, None]:
    """Yield each item as it ends, with the cause of its failure or None."""
    waiting = list(reversed(items))
    running: dict[Future[str | None], tuple[Item, ProcessPoolExecutor]] = {}
    # One pool to a core: a file that crashes its process breaks that pool, and no other file's.
    idle = [_pool() for _ in range(min(usable_cores(), len(items)))]
    cores = usable_cores() // (len(idle) or 1)
    try:
        while waiting or running:
            while waiting and idle:
                item, pool = waiting.pop(), idle.pop()
                running[pool.submit(run_file, job, item.source, item.unfinished, cores)] = (item, pool)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                item, pool = running.pop(future)
                try:
                    failure = future.result()
                except BrokenProcessPool:
                    pool.shutdown()  # Until the process is quite gone, it holds its output's lock.
                    failure, pool = "its process died", _pool()
                idle.append(pool)
                yield item, failure
    finally:
        for child in multiprocessing.active_children() if running else ():
            child.kill()
        for pool in (*idle, *(pool for _, pool in running.values())):
            pool.shutdown()


def _pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    configure_logging()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
