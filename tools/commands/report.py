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
    """Draw a run's waveform, spectrogram, rate, quality and pressure range over time."""
    from rppg_engine.engine import RunError, UsageError
    from rppg_engine.tools.inspect.report.page import is_waveform_file, render
    from rppg_engine.tools.inspect.report.series import read_series

    series = read_series(results)
    output = output or results.with_suffix(".html")
    if output.exists() and output.samefile(results):
        raise UsageError(f"{output} is the input, so it cannot be the output")
    if output.suffix.lower() == ".csv" and output.is_file() and not is_waveform_file(output):
        raise UsageError(f"{output} holds something other than a waveform; choose another name")
    content, notes = render(series, output)
    try:
        output.touch(0o600)
        output.write_bytes(content)
    except OSError as error:
        raise RunError(f"cannot write {output}: {error.strerror}") from None
    print(*notes, f"Wrote {output}", sep="\n", file=sys.stderr)
