"""`rppg-engine train bp`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from rppg_engine.tools.commands.options import SetOption, parse_settings

_STRETCH = "60"  # seconds, unless --set observer.stretch gives another


def train_bp(
    data: Annotated[
        list[Path],
        typer.Option(
            help="An MCD-rPPG folder or a CSV manifest of your videos; or, repeatable, a contact-PPG folder: "
            "ppg-bp, but-ppg, bidmc or icu2015."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the bundle.")] = Path("bp-bundle"),
    encoder: Annotated[
        str, typer.Option(help="The frozen language model: a hub name or a folder.")
    ] = "Qwen/Qwen3-0.6B",
    samples: Annotated[int, typer.Option(min=16, max=120, help="In an observation of 2 s. The paper has 21.")] = 60,
    check: Annotated[
        list[Path] | None, typer.Option(help="A contact-PPG folder that is only scored, such as cali56. Repeatable.")
    ] = None,
    noise: Annotated[
        list[Path] | None, typer.Option(help="A face video whose noise is added to contact PPG. Repeatable.")
    ] = None,
    ablations: Annotated[
        bool | None, typer.Option(help="Also run the paper's ablations and controls. Unset: for MCD-rPPG only.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Fixes the folds, the camera model and the net.")] = 0,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Cross-validate with this many seeds.")] = 3,
    folds: Annotated[int, typer.Option(min=2, help="Folds by person, for under three sources.")] = 10,
    steps: Annotated[
        int | None, typer.Option(min=1, max=10**5, help="Per net. Unset: 300 to 5000, by the data.")
    ] = None,
    device: Annotated[Literal["cpu", "cuda"], typer.Option(help="Where the nets train.")] = "cpu",
    graph: Annotated[str, typer.Option(help="The graph whose `observer` node reads the videos.")] = "bp_live",
    settings: SetOption = None,
) -> None:
    """Train CALM-BP, cross-validate it, and write a bundle. The same command resumes a stopped run."""
    from rppg_engine.engine import RunError
    from rppg_engine.engine.logs import configure_logging
    from rppg_engine.nodes.pressure.bundle import CARD
    from rppg_engine.tools import api
    from rppg_engine.tools.inputs import require

    require(data, check, noise)
    try:
        from rppg_engine.training.pressure import card, train
        from rppg_engine.training.pressure.regressor import Recipe
    except ModuleNotFoundError as error:
        raise RunError(f"training needs {error.name}: install rppg-engine[train]") from None

    configure_logging()
    reader = api.load(graph, {"observer.stretch": _STRETCH} | parse_settings(settings) | {"observer.samples": samples})
    recipe = Recipe(steps=steps, device=device)
    options = train.Options(
        encoder, samples, range(seed, seed + seeds), folds, ablations, recipe, check or (), noise or ()
    )
    typer.echo(card.results(train.train(data, output, reader, options)))
    typer.echo(f"Wrote {output}; see {output / CARD}. Use it with --set defaults.bundle={output}", err=True)
