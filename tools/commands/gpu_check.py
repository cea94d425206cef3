"""`rppg-engine gpu-check`"""

import subprocess
import sys
from typing import Annotated

import typer


def gpu_check(
    batches: Annotated[
        list[int] | None, typer.Option("--batch", min=1, help="Traces in a timed call. Repeatable.")
    ] = None,
) -> None:
    """Compare the signal maths on CUDA with the CPU's, and time both."""
    # It is a script, so that it also runs from a bare checkout on a borrowed machine.
    command = [sys.executable, "-P", "-m", "rppg_engine.tools.rigs.gpu_check"]
    raise typer.Exit(subprocess.call([*command, *(["--batches", *map(str, batches)] if batches else [])]))
