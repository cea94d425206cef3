"""`rppg-engine run`"""

import os
from contextlib import ExitStack
from enum import StrEnum
from typing import Annotated

import typer

from rppg_engine.tools.commands.options import (
    EndOption,
    FormatOption,
    GraphArgument,
    SetOption,
    StartOption,
    output_folder,
    parse_settings,
)


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def run(
    context: typer.Context,
    graph: GraphArgument,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "-i",
            "--input",
            metavar="SOURCE",
            help="A video, a quoted pattern of videos, a folder of frames, a URL, a camera device, or - for stdin. "
            "Repeatable. With none, the simulated camera plays.",
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="A .jsonl or .csv file, or a video for relight. A folder/ gets one file per input, made on all cores.",
        ),
    ] = None,
    settings: SetOption = None,
    start: StartOption = None,
    end: EndOption = None,
    waveform: Annotated[bool, typer.Option("--waveform", help="Add the pulse waveform to each record.")] = False,
    ungated: Annotated[
        bool, typer.Option("--ungated", help="Add the likeliest rate, also where none is given.")
    ] = False,
    record: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE=FILE.rppg", help="Record a node's output; -i FILE.rppg replays it. Repeatable."),
    ] = None,
    suffix: FormatOption = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster, one source to a task or actor.")
    ] = None,
    serve: Annotated[
        str | None, typer.Option(metavar="[HOST:]PORT", help="Serve the live page, /metrics and /healthz.")
    ] = None,
    preview: Annotated[bool, typer.Option("--preview", help="Show the camera's picture on the live page.")] = False,
    browser_camera: Annotated[
        bool, typer.Option("--browser-camera", help="Let the live page measure its visitor. With no -i, no demo plays.")
    ] = False,
    profile: Annotated[bool, typer.Option("--profile", help="Print each node's CPU time on stderr.")] = False,
    log_format: Annotated[LogFormat | None, typer.Option(help="Format of the log on stderr.")] = None,
) -> None:
    """Run a graph on videos or cameras."""
    from rppg_engine.engine import UsageError, logs
    from rppg_engine.engine.runtime.run import Run
    from rppg_engine.nodes.video.source import Video
    from rppg_engine.nodes.video.urls import public_name
    from rppg_engine.tools.inputs import expand_inputs
    from rppg_engine.tools.running import jobs, service

    if log_format:
        os.environ[logs.FORMAT_VARIABLE] = log_format
    logs.configure_logging()
    logs.divert_prints()
    if context.args:
        raise UsageError(f"give each source with -i, as in -i {public_name(context.args[0])}; quote a pattern")
    if (preview or browser_camera) and serve is None:
        raise UsageError(f"{'--preview' if preview else '--browser-camera'} is part of the live page; add --serve PORT")
    job = jobs.Job(graph, parse_settings(settings), waveform, start, end, ungated=ungated)
    if folder := output_folder(output, suffix):
        from rppg_engine.tools.running.batch.files import run_files

        if record or serve or profile:
            raise UsageError("--record, --serve and --profile are for one run, and -o names a folder")
        return run_files(job, inputs or [], folder, suffix, cluster)
    loaded, sources = job.load(output), expand_inputs(inputs or [])
    if cluster:
        from rppg_engine.tools.running.batch.cameras import relay_from_cluster

        loaded, sources = relay_from_cluster(job, loaded, sources, cluster), []
    jobs.add_recorders(loaded, parse_settings(record, "--record", "NODE=FILE.rppg"))
    running = Run(loaded, sources)
    if browser_camera and all(isinstance(each, Video) and each.input is None for each in running.sources.values()):
        from rppg_engine.tools.running.serve.idle import IdleRun

        if output or record:
            raise UsageError("nothing of a visitor is stored; -o and --record need a source, given with -i")
        running = IdleRun(loaded)
    jobs.warn_of_unused(running.graph)
    with ExitStack() as stack:
        if profile:
            from rppg_engine.tools.running.profile import print_profile

            stack.callback(print_profile, running)
        if serve is not None:
            from rppg_engine.tools.running.serve import serving

            stack.enter_context(serving(running, serve, preview, browser_camera))
        service.execute(running)
    return None
