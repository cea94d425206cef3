"""`rppg-engine train relight`."""

import tempfile
from pathlib import Path
from typing import Annotated, Literal

import typer


def train_relight(
    data: Annotated[Path | None, typer.Option(help="A folder of UBFC-rPPG or PURE, or a CSV manifest.")] = None,
    faces: Annotated[Path | None, typer.Option(help="A folder of portraits to render clips from.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The weights file.")] = Path("reppg.npz"),
    size: Annotated[int, typer.Option(min=32, max=256, help="The aligned face's side. The paper has 256.")] = 64,
    pretraining_epochs: Annotated[int, typer.Option(min=1, help="Each of 100 batches of single frames.")] = 3,
    step1_epochs: Annotated[int, typer.Option(min=1)] = 9,
    step2_epochs: Annotated[int, typer.Option(min=1)] = 20,
    step2_clips: Annotated[int | None, typer.Option(min=1, help="Clips in an epoch of step 2. Unset: all.")] = None,
    footage: Annotated[
        list[str] | None,
        typer.Option(metavar="VIDEO", help="Real video to implant pulses in, or a quoted pattern. Repeatable."),
    ] = None,
    implants: Annotated[int, typer.Option(min=1, help="Pulses to implant in each face of --footage.")] = 4,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    device: Annotated[Literal["cpu", "cuda"], typer.Option(help="Where the networks train.")] = "cpu",
) -> None:
    """Train the neural relighter. If it is stopped, the same command carries on from NAME.checkpoint."""
    from rppg_engine.engine import RunError, UsageError

    try:
        import torch
    except ModuleNotFoundError:
        raise RunError("training needs torch: install rppg-engine[train]") from None
    from rppg_engine.engine.files.fingerprint import fingerprint
    from rppg_engine.engine.files.output import Output
    from rppg_engine.nodes.relight.network import REDUCTION, RePPG, torch_device
    from rppg_engine.tools.inputs import expand_inputs, require
    from rppg_engine.training.relight import footage as sources
    from rppg_engine.training.relight import train
    from rppg_engine.training.relight.checkpoint import Checkpoint
    from rppg_engine.training.relight.phases import Sampler

    if not (data or footage or faces):
        raise UsageError("give --data with recordings, --footage with real video, --faces with portraits, or several")
    require(data, faces, footage)
    if size % REDUCTION:
        raise UsageError(f"--size {size}: give a multiple of {REDUCTION}")
    if output.suffix != ".npz" or output.is_dir() or not output.parent.is_dir():
        raise UsageError(f"-o {output}: give the name of an .npz file in a folder that exists")
    place = torch_device(device)
    torch.manual_seed(seed)
    # Tiny gradients would otherwise take the processor's slow path.
    torch.set_flush_denormal(True)
    jobs = sources.implanted([Path(video) for video in expand_inputs(footage or [])], implants, seed)
    jobs += (sources.recorded(data) if data else []) + (sources.rendered(faces, seed) if faces else [])
    schedule = train.Schedule(pretraining_epochs, step1_epochs, step2_epochs, step2_clips)
    saved = output.with_suffix(".checkpoint")
    with Output(output, private=False) as file:
        with tempfile.TemporaryDirectory(prefix="relight-faces-", dir=output.parent) as folder:
            fitted, validated = train.split_by_person(sources.takes(jobs, size, Path(folder)))
            counts = (len({take.person for take in takes}) for takes in (fitted, validated))
            typer.echo("Fitting on {} people, validating on {} others".format(*counts))
            model = RePPG(size).to(place, memory_format=torch.channels_last)  # type: ignore[call-overload]
            checkpoint = Checkpoint(saved, fingerprint(size, seed, schedule, *(take.pulse for take in fitted)))
            if checkpoint.state:
                typer.echo(f"Carrying on from {saved}")
            for phase, epoch, losses in train.train(model, Sampler(fitted, seed, place), schedule, checkpoint):
                typer.echo(f"{phase}, epoch {epoch}: {_listed(losses)}")
            for kind in sorted({take.kind for take in validated}):
                sampler = Sampler([take for take in validated if take.kind == kind], seed, place)
                typer.echo(f"Validation, {kind}: {_listed(train.validate(model, sampler))}")
        model.save(file.draft)
        file.publish()
        saved.unlink()
    typer.echo(f"Wrote {output}. Use it with --set relight.method=neural --set relight.weights={output}", err=True)


def _listed(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3g}" for name, value in figures.items())
