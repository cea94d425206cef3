"""`rppg-engine bp`: checking a bundle through the whole graph, and fitting the prior."""

from pathlib import Path
from typing import Annotated

import typer

from rppg_engine.tools.commands.options import SetOption, parse_settings


def render(
    output: Annotated[Path, typer.Option("--output", "-o", help="An empty folder for the videos and their manifest.")],
    cali56: Annotated[Path | None, typer.Option(help="Render this set's real PPG, and no invented people.")] = None,
    people: Annotated[int, typer.Option(min=1, max=999, help="Invented people, whose pulse shape follows BP.")] = 30,
    portraits: Annotated[Path | None, typer.Option(help="A folder of faces; its held-out people are used.")] = None,
    seconds: Annotated[float, typer.Option(min=10, max=100, help="Length of each video.")] = 14,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the invented people.")] = 0,
) -> None:
    """Render videos with known pressures, and a manifest for `train bp` or `bp score`."""
    import numpy as np

    from rppg_engine.engine import RunError, UsageError
    from rppg_engine.engine.display import progress
    from rppg_engine.engine.files.output import OutputFolder
    from rppg_engine.nodes.pulse.recorded import Recording
    from rppg_engine.tools.inputs import require
    from rppg_engine.training.datasets import portraits as faces
    from rppg_engine.training.pressure import rendering

    require(cali56, portraits)
    sitters = rendering.shaped_sitters(people, seed)
    if cali56:
        try:
            from rppg_engine.training.pressure.contact import cali56_recordings
            from rppg_engine.training.pressure.segments import RATE_HZ
        except ModuleNotFoundError as error:
            raise RunError(f"--cali56 needs {error.name}: install rppg-engine[train]") from None
        sitters = [
            rendering.Sitter(name, pressure, Recording(np.arange(ppg.size) / RATE_HZ, ppg), None, facts)
            for (name, pressure, facts), ppg in cali56_recordings(cali56)
        ]
    pictures = [person.portraits[0] for person in faces.people(portraits, "held-out")] if portraits else []
    if portraits and not pictures:
        raise UsageError(f"{portraits}: none of its people is held out")
    with OutputFolder(output):
        if any(output.glob("[!.]*")):
            raise UsageError(f"{output} is not empty")
        videos = rendering.render(sitters, pictures or [None], seconds, output)
        written = list(progress(videos, "Rendering", len(sitters)))
    typer.echo(f"Wrote {len(written)} videos and their manifest to {output}", err=True)


def score(
    manifest: Annotated[Path, typer.Argument(help="A CSV manifest of videos with pressures, or its folder.")],
    bundle: Annotated[Path | None, typer.Option(help="Weights from `train bp`; the shipped ones if unset.")] = None,
    settings: SetOption = None,
) -> None:
    """Run `bp_live` on each video, and compare its records with the references and with the prior alone."""
    from rppg_engine.engine.logs import configure_logging
    from rppg_engine.tools.evaluation.pressure_scoring import score_manifest
    from rppg_engine.tools.inputs import require

    configure_logging()
    require(manifest)
    typer.echo(
        score_manifest(manifest, ({"defaults.bundle": str(bundle)} if bundle else {}) | parse_settings(settings))
    )


def prior(
    survey: Annotated[Path, typer.Argument(help="A CSV of age, sex, height_cm, weight_kg, sbp and dbp.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The JSON file to write.")],
) -> None:
    """Fit the demographic prior. The shipped one, nodes/pressure/prior.json, is this fit of NHANES."""
    from rppg_engine.engine.files.output import write_file
    from rppg_engine.tools.inputs import require
    from rppg_engine.training.pressure.nhanes import fit_prior, read_survey

    require(survey)
    people, pressure = read_survey(survey)
    write_file(output, fit_prior(people, pressure).encoded(), private=False)
    typer.echo(f"Wrote {output}, from {len(people)} adults", err=True)
