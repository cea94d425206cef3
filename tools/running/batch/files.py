"""`run -o FOLDER/`: one result per input, with finished ones skipped and bad ones reported."""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from rppg_engine.engine import RunError, UsageError
from rppg_engine.engine.display import progress
from rppg_engine.engine.files.output import writing
from rppg_engine.engine.graph.parameters import fresh
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.nodes.sinks.writer import RecordWriter
from rppg_engine.nodes.video.urls import public_name
from rppg_engine.tools.running.batch.cluster import run_on_cluster
from rppg_engine.tools.running.batch.folder import ResultsFolder
from rppg_engine.tools.running.batch.local import run_locally
from rppg_engine.tools.running.batch.results import Item, plan_items
from rppg_engine.tools.running.jobs import OUTPUT_NODE, Job, with_output
from rppg_engine.tools.running.service import stop_on_signals


def run_files(job: Job, inputs: Sequence[str], folder: Path, extension: str | None, cluster: str | None) -> None:
    graph = job.load()
    items = _plan(graph, inputs or list(graph.sources.values()), folder, extension)
    done, failed = run_items(job, graph, items, folder, cluster)
    summary = f"{done} done, {len(items) - done - len(failed)} finished earlier, {len(failed)} failed"
    if failed:
        raise RunError(summary)
    print(summary, file=sys.stderr)


class Outcome(NamedTuple):
    done: int
    failed: set[Item]


def run_items(job: Job, graph: Graph, items: Sequence[Item], folder: Path, cluster: str | None = None) -> Outcome:
    """Make the results that `folder` lacks, and print the cause of each failure."""
    failed = set()
    stop_on_signals()
    try:
        with ResultsFolder(folder, graph, items) as results:
            pending = results.pending
            outcomes = run_on_cluster(job, pending, cluster) if cluster and pending else run_locally(job, pending)
            with closing(outcomes), writing(folder):
                for item, failure in progress(outcomes, "Files", len(pending)):
                    results.settle(item, succeeded=failure is None)
                    if failure is not None:
                        failed.add(item)
                        cause = failure if item.source in failure else f"{item.source}: {failure}"
                        print(f"error: {cause}", file=sys.stderr)
    except KeyboardInterrupt:
        raise RunError("stopped; the same command carries on with the files that are not finished") from None
    return Outcome(len(pending) - len(failed), failed)


def _plan(graph: Graph, inputs: Sequence[str], folder: Path, extension: str | None) -> list[Item]:
    if not inputs:
        raise UsageError(f"-o {folder} is a folder, for one result per file; name the files to read")
    for text in inputs:
        if "://" in text or text == "-" or getattr(fresh(graph.source.node, input=text), "live", False):
            raise UsageError(f"{public_name(text)} is no file, as an output folder needs; give -o a file")
    for name, step in graph.steps.items():
        if name != OUTPUT_NODE and any(step.node.writes()):
            raise step.error("every input would write over its file; an output folder takes one result per input")
    writes_records = OUTPUT_NODE in graph.steps and isinstance(graph.steps[OUTPUT_NODE].node, RecordWriter)
    extension = extension or ("jsonl" if writes_records else None)
    items = plan_items(inputs, folder, f".{extension.lstrip('.')}" if extension else None)
    for item in items[:1]:
        with_output(graph, str(item.result))
    return items
