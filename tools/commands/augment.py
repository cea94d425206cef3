"""`rppg-engine augment`."""

from pathlib import Path
from typing import Annotated

import typer

from rppg_engine.tools.commands.options import SetOption, parse_settings


def augment(
    data: Annotated[
        list[str],
        typer.Argument(help="A data set or manifest as for evaluate, a video, or a quoted pattern of videos."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the videos and manifest.csv.")],
    bpm: Annotated[list[float] | None, typer.Option(help="Write this rate, 30 to 240. Repeatable.")] = None,
    waveform: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Write this CSV file's t and ppg, or each of a quoted pattern. Repeatable."),
    ] = None,
    settings: SetOption = None,
) -> None:
    """Relight each video of a data set to each target, and list the results for evaluate and train pulse."""
    from rppg_engine.engine.logs import configure_logging
    from rppg_engine.tools import augmenting
    from rppg_engine.tools.inputs import require

    configure_logging()
    require(data, waveform)
    augmenting.augment(data, bpm or [], waveform or [], parse_settings(settings), output)
