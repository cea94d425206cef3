"""Files on a Ray cluster, one to a task. Ray schedules them, and reruns those of a node that is lost."""

import logging
import os
import tempfile
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rppg_engine.engine import RunError, UsageError
from rppg_engine.tools.running.batch.results import Item
from rppg_engine.tools.running.batch.task import run_file
from rppg_engine.tools.running.jobs import Job


def connect(address: str) -> Any:
    """The `ray` module, joined to the cluster at `address`."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise UsageError("--cluster needs Ray: install rppg-engine with its 'cluster' extra") from None
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise RunError(f"cannot join the Ray cluster at {address}: {str(error).splitlines()[0]}") from None
    return ray


def enter(folder: str) -> None:
    """Relative paths mean on a worker what they mean to the user, wherever that folder is shared."""
    with suppress(OSError):
        os.chdir(folder)


def run_on_cluster(job: Job, items: Sequence[Item], address: str) -> Generator[tuple[Item, str | None], None, None]:
    """Yield each item as it ends, with the cause of its failure or None."""
    ray = connect(address)
    task = ray.remote(num_cpus=1)(_run_remotely)
    try:
        running = {task.remote(job, item.source, item.result.suffix, str(Path.cwd())): item for item in items}
        while running:
            (done,), _ = ray.wait(list(running))
            item = running.pop(done)
            try:
                content, failure = ray.get(done)
            except ray.exceptions.RayError as error:
                content, failure = b"", str(error).strip().splitlines()[-1]
            item.unfinished.touch(0o600)
            item.unfinished.write_bytes(content)
            yield item, failure
    finally:
        ray.shutdown()


def _run_remotely(job: Job, source: str, suffix: str, folder: str) -> tuple[bytes, str | None]:
    """The result travels back through Ray, so a task that is run twice never leaves half a file."""
    enter(folder)
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / f"result{suffix}"
        failure = run_file(job, source, output)
        return output.read_bytes() if output.exists() else b"", failure
