"""`rppg-engine calibrate`."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from rppg_engine.tools.commands.options import SetOption, parse_settings

_READING = re.compile(r"\s*(\d+(?:[.,]\d+)?)\s*/\s*(\d+(?:[.,]\d+)?)\s*")


def calibrate(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="VIDEO... | TABLE", help="Videos of one person, or a CSV of video, sbp, dbp."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The profile to write, or to add to.")],
    cuff: Annotated[
        list[str] | None, typer.Option(metavar="SBP/DBP", help="The cuff's reading in mmHg: one per video, in order.")
    ] = None,
    person: Annotated[str | None, typer.Option(help="Take only this person's rows of the table.")] = None,
    state: Annotated[
        Literal["resting", "deep-breathing", "post-exercise"] | None, typer.Option(help="Where the table gives none.")
    ] = None,
    date: Annotated[
        str | None,
        typer.Option(
            metavar="YYYY-MM-DD", help="The day of the readings, where the table gives none.", show_default="today"
        ),
    ] = None,
    same_person: Annotated[
        bool, typer.Option("--same-person", help="Accept a face that looks unlike the profile's, as in new glasses.")
    ] = False,
    bundle: Annotated[Path | None, typer.Option(help="Weights from `train bp`; the shipped ones if unset.")] = None,
    graph: Annotated[str, typer.Option(help="The graph that the profile is for.")] = "bp_live",
    settings: SetOption = None,
) -> None:
    """Add videos with cuff readings to a personal profile. Use it with `run --set bp.profile=FILE`."""
    import datetime
    from dataclasses import replace

    from rppg_engine.engine import UsageError
    from rppg_engine.engine.files.output import Output
    from rppg_engine.engine.logs import configure_logging
    from rppg_engine.nodes.pressure.profile import CuffPrior, Profile
    from rppg_engine.tools import api
    from rppg_engine.tools.inputs import require
    from rppg_engine.training.pressure.calibration import make_profile
    from rppg_engine.training.pressure.manifest import LabelledVideo, implausible, read_date, read_manifest

    configure_logging()
    require(inputs)
    if not cuff and len(inputs) == 1 and inputs[0].suffix.lower() in (".csv", ".tsv", ".txt"):
        recordings = read_manifest(inputs[0], needs_person=person is not None, dated=True)
        recordings = [each for each in recordings if person is None or each.person == person.casefold()]
        if not recordings:
            raise UsageError(f"{inputs[0]}: no row for the person {person!r}")
    elif len(cuff or []) != len(inputs):
        raise UsageError(f"give one --cuff SBP/DBP for each video: there are {len(cuff or [])} for {len(inputs)}")
    else:
        recordings = []
        for video, text in zip(inputs, cuff or [], strict=True):
            if not (match := _READING.fullmatch(text)):
                raise UsageError(f"--cuff {text}: write SBP/DBP in mmHg, such as 121/79")
            sbp, dbp = (float(number.replace(",", ".")) for number in match.groups())
            if cause := implausible(sbp, dbp):
                raise UsageError(f"--cuff {text}: {cause}")
            recordings.append(LabelledVideo(f"{video} with --cuff {text}", "", video, (sbp, dbp)))
    try:
        day = read_date(date) if date else None
    except ValueError as error:
        raise UsageError(f"--date: {error}") from None
    if not output.parent.is_dir():
        raise UsageError(f"{output.parent}: no such folder")

    chosen = {"defaults.bundle": bundle, "prompts.state": state}
    loaded = api.load(graph, {key: str(value) for key, value in chosen.items() if value} | parse_settings(settings))
    with Output(output) as file:
        try:
            earlier = Profile.load(output) if output.is_file() else None
        except UsageError:
            raise UsageError(f"{output} exists and is no profile, so it is not replaced") from None
        dated = [replace(each, date=each.date or day) for each in recordings]
        profile = make_profile(dated, loaded, earlier, same_person)
        file.draft.write_bytes(profile.encoded())

    for name, readings in profile.by_state().items():
        today = CuffPrior(readings, datetime.date.today())
        pairs = zip(("SBP", "DBP"), today.pressure, today.half_width, strict=True)
        ranges = ", ".join(f"{what} {mid:.0f} ({mid - half:.0f} to {mid + half:.0f})" for what, mid, half in pairs)
        typer.echo(f"{name}: {ranges} mmHg, 90% intervals from {len(readings)} reading(s)")
    typer.echo(f"Wrote {output}. Use it with --set bp.profile={output}", err=True)
