"""`rppg-engine models fetch`."""

from pathlib import Path
from typing import Annotated

import typer


def fetch(
    to: Annotated[
        Path | None, typer.Option(help="The folder to fill. Default: RPPG_ENGINE_MODELS, or else the user's cache.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(help="A folder, zip or MediaPipe wheel to fetch from. Default: RPPG_ENGINE_MODELS_URL, or pip."),
    ] = None,
) -> None:
    """Download the face models ahead of time, so that runs need no network."""
    from rppg_engine.nodes.face import models

    folder = to or models.model_folder()
    fetched = models.fetch(folder, url)
    typer.echo(f"The face models are {'now' if fetched else 'already'} in {folder}")
