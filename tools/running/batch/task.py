"""One file through a graph: the unit of work on a local core and on a cluster alike."""

from dataclasses import replace
from pathlib import Path

from rppg_engine.engine import RunError
from rppg_engine.engine.files.output import partial_name
from rppg_engine.engine.runtime.run import Run
from rppg_engine.nodes.sinks.terminal import Terminal
from rppg_engine.tools.running.jobs import Job


def run_file(job: Job, source: str, output: Path, cores: int = 1) -> str | None:
    """Gives the cause of a failure, or None."""
    for leftover in (output, partial_name(output)):  # What an earlier attempt left is not worth a copy.
        leftover.unlink(missing_ok=True)
    try:
        graph = job.load(str(output))
        steps = {name: step for name, step in graph.steps.items() if not isinstance(step.node, Terminal)}
        Run(replace(graph, steps=steps), [source], cores=cores).execute()
    except RunError as error:
        return str(error)
    return None
