"""`rppg-engine soak`"""

import re
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from rppg_engine.tools.commands.options import SetOption, parse_settings


def soak(
    graph: Annotated[str, typer.Argument(help="A graph that includes heart_rate.")] = "bp_live",
    minutes: Annotated[float, typer.Option(min=0, help="How long to run.")] = 30,
    cameras: Annotated[int, typer.Option(min=1, help="How many RTSP cameras to render.")] = 4,
    size: Annotated[str, typer.Option(metavar="WIDTHxHEIGHT", help="Of their pictures.")] = "640x480",
    fault_every: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="0 tests load alone.")] = 60,
    seed: Annotated[int, typer.Option(help="Fixes the order and length of the faults.")] = 0,
    settings: SetOption = None,
    keep: Annotated[Path | None, typer.Option(metavar="FOLDER", help="A new folder for records and logs.")] = None,
) -> None:
    """Run a graph on rendered RTSP cameras while killing and stalling things, and judge the outcome.

    Needs mediamtx and mosquitto on PATH, and starts them on loopback.
    """
    from rppg_engine.engine import RunError, UsageError
    from rppg_engine.tools.rigs.soak.trial import Trial
    from rppg_engine.tools.running.service import stop_on_signals

    sides = re.fullmatch(r"(\d{2,3}[02468])x(\d{2,3}[02468])", size)
    if not sides:
        raise UsageError(f"--size {size}: write even sides of 100 pixels or more, as in 1280x720")
    if keep:
        try:
            keep.mkdir(parents=True)
        except OSError as error:
            raise UsageError(f"--keep {keep}: {error.strerror}") from None
    stop_on_signals()
    pixels = int(sides[1]), int(sides[2])
    trial = Trial(graph, parse_settings(settings), 60 * minutes, cameras, pixels, fault_every, seed)
    with tempfile.TemporaryDirectory(prefix="soak-") as temporary:
        checks = trial.run(keep.resolve() if keep else Path(temporary), typer.echo)
    for check in checks:
        typer.echo(f"{'pass' if check.passed else 'FAIL'}  {check.name}: {check.figure}")
    if failed := [check.name for check in checks if not check.passed]:
        raise RunError(f"the soak failed: {'; '.join(failed)}")
