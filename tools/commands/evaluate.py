"""`rppg-engine evaluate`."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from rppg_engine.tools.commands.options import SetOption, parse_settings


def evaluate(
    data: Annotated[
        list[Path],
        typer.Argument(help="A CSV manifest, a folder of UBFC-rPPG or PURE, or a video with its reference beside it."),
    ],
    graph: Annotated[str, typer.Option("--graph", "-g", help="A graph file or a shipped graph.")] = "heart_rate",
    settings: SetOption = None,
    extractor: Annotated[
        list[str] | None,
        typer.Option(help="Compare with the graph's own: a method, all (the default), own, or none for peers alone."),
    ] = None,
    peer: Annotated[
        list[str] | None, typer.Option(help="Also run vitallens or open-rppg, installed in a venv of its own.")
    ] = None,
    crf: Annotated[int | None, typer.Option(min=1, max=51, help="First compress each video with H.264 4:2:0.")] = None,
    relight: Annotated[bool, typer.Option("--relight", help="Evaluate the relighter instead. Needs -o.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for report.json and report.html.")
    ] = None,
) -> None:
    """Score a graph's heart rates against references."""
    from rppg_engine.engine import RunError, UsageError
    from rppg_engine.engine.files.output import OutputFolder
    from rppg_engine.engine.logs import configure_logging
    from rppg_engine.tools.evaluation import run
    from rppg_engine.tools.inputs import require

    configure_logging()
    if relight and (not output or extractor or peer or crf or graph != "heart_rate"):
        raise UsageError("--relight needs -o FOLDER, and takes no other option but --set")
    require(data)
    clips, changes = run.gather(data), parse_settings(settings)
    with OutputFolder(output, private=False) if output else nullcontext() as folder:
        if relight and folder:
            from rppg_engine.tools.evaluation.relight import evaluate_relighting, render

            figures = evaluate_relighting(clips, folder.path, changes)
            typer.echo(tables := render(figures))
            folder.write({"relight.json": f"{json.dumps(figures, indent=1)}\n".encode(), "relight.md": tables.encode()})
            return

        report = run.evaluate(clips, graph, changes, extractor or ["all"], peer or [], crf)
        if folder and report.readings:
            run.save(report, folder)
            typer.echo(f"Wrote {folder.path / 'report.json'} and {folder.path / 'report.html'}", err=True)
    run.show(report)
    if report.failures:
        raise RunError("\n  ".join(["left out of the figures:", *report.failures]))
    if not report.results():
        raise RunError("no window has a usable reference; its times have to be seconds from the video's first frame")
