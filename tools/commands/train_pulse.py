"""`rppg-engine train pulse`."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _paths(text: str) -> Any:
    return typer.Option(help=f"{text} Repeatable.", show_default=False)


def train_pulse(
    footage: Annotated[
        list[Path] | None, _paths("Real video to implant pulses in: a file, a folder or a pattern.")
    ] = None,
    faces: Annotated[Path | None, typer.Option(help="Portraits to animate. Held-out people are left out.")] = None,
    pulses: Annotated[list[Path] | None, _paths("A folder of recorded pulses. Without any, they are made up.")] = None,
    motion: Annotated[
        list[Path] | None, _paths("Video whose head movement the portraits replay; by default the footage.")
    ] = None,
    data: Annotated[list[Path] | None, _paths("Videos with references: UBFC, PURE, MCD-rPPG or a manifest.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the weights.")] = Path("pulse-model"),
    clips: Annotated[
        int, typer.Option(min=1, max=1000, help="For each face in the footage. A portrait gets a third as many.")
    ] = 48,
    effort: Annotated[float, typer.Option(min=0.0001, max=4, help="Scales the length of the fitting.")] = 1.0,
    keep_clips: Annotated[
        bool, typer.Option("--keep-clips", help="Leave the clips' traces in the folder, for another run.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Fixes the clips and the nets.")] = 0,
) -> None:
    """Train the pulse extractor and the rate estimator. The same command resumes a stopped run."""
    from rppg_engine.engine import RunError, UsageError
    from rppg_engine.engine.context import usable_cores
    from rppg_engine.engine.logs import configure_logging
    from rppg_engine.tools.evaluation.run import gather
    from rppg_engine.tools.inputs import require
    from rppg_engine.tools.simulating import refuse_own_pulse
    from rppg_engine.training.datasets.portraits import people
    from rppg_engine.training.datasets.videos import find_videos
    from rppg_engine.training.pulse.corpus import Sources
    from rppg_engine.training.pulse.rhythms import read_hearts

    configure_logging()
    if not (footage or faces or data):
        raise UsageError("name what to train on: --footage VIDEOS, --faces FOLDER or --data DATASET")
    if motion and not faces:
        raise UsageError("--motion moves the portraits of --faces, which is not given")
    require(footage, faces, pulses, motion, data)
    real = find_videos(footage or [])
    sources = Sources(
        footage=real,
        people=people(faces, "tuning") if faces else (),
        motions=(find_videos(motion) if motion else real) if faces else (),
        hearts=read_hearts(pulses or []),
        recorded=gather(data or []),
        per_face=clips,
        seed=seed,
    )
    for video in real:
        refuse_own_pulse(video, allowed=0.3)
    try:
        from rppg_engine.training.pulse.train import train
    except ModuleNotFoundError as error:
        raise RunError(f"training needs {error.name}: install rppg-engine[train]") from None
    typer.echo(train(sources, output, effort, usable_cores(), keep_clips))
    typer.echo(f"Wrote {output}. Use it with --set defaults.pulse_model={output}", err=True)
