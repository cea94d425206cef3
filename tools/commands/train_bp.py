"""`rppg-engine train bp`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from rppg_engine.tools.commands.options import SetOption, parse_settings


def train_bp(
    data: Annotated[Path, typer.Option(help="The ppg-bp folder, or a CSV manifest of your own videos.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the bundle.")] = Path("bp-bundle"),
    encoder: Annotated[
        str, typer.Option(help="The frozen language model: a hub name or a folder.")
    ] = "Qwen/Qwen3-0.6B",
    samples: Annotated[int, typer.Option(min=16, max=120, help="In an observation of 2 s. The paper has 21.")] = 60,
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Also run the paper's ablations and controls.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Fixes the folds, the camera model and the net.")] = 0,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Cross-validate with this many seeds.")] = 3,
    folds: Annotated[int, typer.Option(min=2, help="Folds by person.")] = 10,
    steps: Annotated[
        int | None, typer.Option(min=1, max=10**5, help="Per net. Unset: 300 to 5000, by the data.")
    ] = None,
    device: Annotated[Literal["cpu", "cuda"], typer.Option(help="Where the nets train.")] = "cpu",
    graph: Annotated[str, typer.Option(help="The graph whose `observer` node reads the videos.")] = "bp_live",
    settings: SetOption = None,
) -> None:
    """Train CALM-BP, cross-validate it by person, and write a bundle. The same command resumes a stopped run."""
    from rppg_engine.engine import RunError
    from rppg_engine.engine.logs import configure_logging
    from rppg_engine.nodes.pressure.bundle import CARD
    from rppg_engine.tools import api

    try:
        from rppg_engine.training.pressure import card, train
        from rppg_engine.training.pressure.regressor import Recipe
    except ModuleNotFoundError as error:
        raise RunError(f"training needs {error.name}: install rppg-engine[train]") from None

    configure_logging()
    reader = api.load(graph, parse_settings(settings) | {"observer.samples": samples})
    recipe = Recipe(steps=steps, device=device)
    options = train.Options(encoder, samples, range(seed, seed + seeds), folds, ablations, recipe)
    for condition, rows in train.train(data, output, reader, options).report["figures"]["accuracy"].items():
        typer.echo(card.table(rows, card.ACCURACY, condition) + "\n")
    typer.echo(f"Wrote {output}; see {output / CARD}. Use it with --set defaults.bundle={output}", err=True)
