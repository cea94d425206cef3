"""`rppg-engine report`"""

import sys
from pathlib import Path
from typing import Annotated

import typer


def report(
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help="Records, as a .jsonl or .csv file.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            help="An .html page, a .png, .svg or .pdf picture, or the waveform as .csv. By default RESULTS as .html.",
        ),
    ] = None,
) -> None:
    """Draw a run's vital signs, quality and waveform over time."""
    from rppg_engine.engine import UsageError
    from rppg_engine.engine.files.output import Output
    from rppg_engine.tools.inputs import require
    from rppg_engine.tools.inspect.report.page import SUFFIXES, is_waveform_file, render

    require(results)
    if results.is_dir():
        raise UsageError(f"{results} is a folder; name a file of records")
    output = output or results.with_suffix(".html")
    if output.suffix.lower() not in SUFFIXES:
        raise UsageError(f"-o {output}: a report is an .html, .png, .svg or .pdf file, or the waveform as .csv")
    if output.exists() and output.samefile(results):
        raise UsageError(f"{output} is the input, so it cannot be the output")
    if output.suffix.lower() == ".csv" and output.is_file() and not is_waveform_file(output):
        raise UsageError(f"{output} holds something other than a waveform; choose another name")
    with Output(output) as file:
        content, notes = render(results, output.suffix.lower())
        file.draft.write_bytes(content)
    print(*notes, f"Wrote {output}", sep="\n", file=sys.stderr)
