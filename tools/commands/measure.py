"""`rppg-engine measure`"""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from rppg_engine.tools.commands.options import (
    EndOption,
    FormatOption,
    SetOption,
    StartOption,
    output_folder,
    parse_settings,
)


def measure(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE...",
            help="Videos, patterns of videos, folders of frames, URLs, camera devices, or - for stdin. With none, "
            "the simulated camera plays.",
        ),
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(metavar="N", help="Stop after so many good seconds. By default a whole file, or 30 of a camera."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="A .jsonl or .csv file. A folder/ gets one file per input, made on all cores.",
        ),
    ] = None,
    settings: SetOption = None,
    start: StartOption = None,
    end: EndOption = None,
    waveform: Annotated[
        bool, typer.Option("--waveform", help="Add the whole pulse as one series, with null in its gaps.")
    ] = False,
    pulse: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write that series as a table, with its beats marked.")
    ] = None,
    graph: Annotated[str, typer.Option("--graph", metavar="GRAPH", help="The graph that reads them.")] = "bp_live",
    suffix: FormatOption = None,
) -> None:
    """Give one result for each source and face: heart rate, variability, breathing and pressure."""
    from rppg_engine.engine import UsageError, logs
    from rppg_engine.tools.inputs import expand_inputs
    from rppg_engine.tools.measuring.job import MeasuringJob
    from rppg_engine.tools.measuring.sink import MeasuringRun
    from rppg_engine.tools.running import service

    logs.configure_logging()
    logs.divert_prints()
    job = MeasuringJob(graph, parse_settings(settings), False, start, end, seconds, waveform)
    if folder := output_folder(output, suffix):
        from rppg_engine.tools.running.batch.files import run_files

        if pulse:
            raise UsageError("--pulse writes one file, and -o names a folder; --waveform puts the pulse in each result")
        return run_files(job, sources or [], folder, suffix, None)
    with ExitStack() as stack:
        measuring = MeasuringRun(job.load(output), expand_inputs(sources or []), silent=False, pulse=pulse)
        if os.isatty(1):
            from rppg_engine.tools.measuring.display import print_results

            stack.callback(lambda: print_results(measuring.results()))
        if sys.stderr.isatty():
            from rppg_engine.tools.measuring.display import Progress

            measuring.observer = stack.enter_context(Progress()).update
        try:
            service.execute(measuring.run)
        except service.StoppedEarlyError:
            if not measuring.has_enough:
                raise
    return None
