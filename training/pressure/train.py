"""The whole of `train bp`: read the data, cross-validate, fit on everybody, and write the bundle."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from rppg_engine.engine import UsageError
from rppg_engine.engine.display import progress
from rppg_engine.engine.files.output import EARLIER, OutputFolder
from rppg_engine.engine.graph.parameters import parameters_of
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.nodes.pressure import bundle, wording
from rppg_engine.training.pressure import card, controls, videos
from rppg_engine.training.pressure.checkpoints import FOLDER, Arrays, Checkpoints
from rppg_engine.training.pressure.encoder import Encoder
from rppg_engine.training.pressure.evaluation import MATCHED, Study
from rppg_engine.training.pressure.export import VERSION, export
from rppg_engine.training.pressure.model import Model
from rppg_engine.training.pressure.regressor import Recipe
from rppg_engine.training.pressure.sources import ContactData, VideoData, is_mcd, read_data

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    encoder: str
    samples: int
    seeds: Sequence[int]
    folds: int
    ablations: bool | None
    """Unset, they are run for MCD-rPPG alone."""
    recipe: Recipe
    checks: Sequence[Path] = ()
    noise: Sequence[Path] = ()


def train(data: Sequence[Path], output: Path, graph: Graph, options: Options) -> bundle.Description:
    """`data` is contact-PPG sets, or one table of videos, which go through `graph`. Quick checks come first."""
    if options.recipe.device == "cuda" and not torch.cuda.is_available():
        raise UsageError("--device cuda: torch finds no CUDA device")
    torch.set_num_threads(1)  # the net is too small to gain from more, and sums would depend on their number
    source = read_data(data, options.checks, options.noise)
    if options.ablations is None:
        options = replace(options, ablations=is_mcd(data[0]))
    _prepare(output)
    with OutputFolder(output, private=False) as folder:
        return _train(source, folder, graph, options)


def _train(source: ContactData | VideoData, folder: OutputFolder, graph: Graph, options: Options) -> bundle.Description:
    checkpoints, seed = Checkpoints(folder.path), options.seeds[0]
    wordings = {MATCHED: wording.all_prompts()} | (controls.wordings() if options.ablations else {})
    embeddings = _embed(wordings, options.encoder, checkpoints)
    stretch = parameters_of(graph.steps[videos.OBSERVER].node)["stretch"]
    if isinstance(source, ContactData):
        dataset = source.dataset(graph, options.samples, stretch, seed, checkpoints)
    else:
        dataset = source.dataset(graph, checkpoints)

    people = np.unique(dataset.train.person).size
    folds = min(options.folds, people)
    if people * (folds - 1) // folds < videos.LEAST_PEOPLE - 2:
        raise UsageError(f"--folds {folds} leaves too few of {people} people to train on; use more folds")
    recipe = replace(options.recipe, with_phase=isinstance(source, VideoData))
    study = Study(dataset, embeddings, recipe, options.seeds, folds, bool(options.ablations))
    figures = study.run(checkpoints, partial(progress, description="Cross-validating"))
    if checkpoints.reused:
        log.warning("resumed: %d finished steps were reused", checkpoints.reused)
    regressor = study.fit(dataset.train, seed)
    model = Model(regressor, dataset.train, dataset)
    study.check(model, figures)
    network, table, export_error = export(regressor, dataset.train)
    description = bundle.Description(
        format="rppg-engine bp bundle",
        version=VERSION,
        digest=bundle.digest(network, table),
        encoder=Path(options.encoder).resolve().name if Path(options.encoder).is_dir() else options.encoder,
        samples=options.samples,
        stretch=stretch,
        thresholds=regressor.thresholds,
        states=tuple(wording.STATES[index] for index in np.union1d(dataset.train.state, [0])),
        capture_hz=dataset.capture_hz,
        territory=model.territory,
        calibration=model.calibration,
        report={
            "sources": dataset.sources,
            "checks": [*dataset.sources][dataset.train.source.max() + 1 :],
            "noise": source.describe_noise() if isinstance(source, ContactData) else None,
            "people": people,
            "observations": len(dataset.train),
            "split": "each source left out in turn" if dataset.by_source else f"{folds} folds by person",
            "seeds": list(options.seeds),
            "export_error_mmhg": export_error,
            "figures": figures,
        },
    )
    files = {bundle.NETWORK: network, bundle.EMBEDDINGS: table, bundle.CARD: card.model_card(description).encode()}
    folder.write(files | {bundle.DESCRIPTION: description.encoded()})
    checkpoints.discard()
    return description


def _prepare(output: Path) -> None:
    """An earlier bundle is kept in a subfolder. Anything else in the folder is somebody's data."""
    ours = {bundle.DESCRIPTION, bundle.NETWORK, bundle.EMBEDDINGS, bundle.CARD, FOLDER}
    try:
        output.mkdir(parents=True, exist_ok=True)
        others = sorted(
            path for path in output.glob("[!.]*") if path.name not in ours and not path.match(f"{EARLIER}*Z")
        )
        others += [path for path in output.glob(f"{FOLDER}/[!.]*") if len(path.stem) != 32]
    except OSError as error:
        raise UsageError(f"{output}: {error.strerror}") from None
    if others:
        raise UsageError(
            f"{output}: holds {others[0].name}, which is no part of a bundle; name an empty folder with -o"
        )


def _embed(wordings: dict[str, list[str]], name: str, checkpoints: Checkpoints) -> dict[str, NDArray[np.float32]]:
    encoder = cache(partial(Encoder, name))

    def embed(prompts: list[str]) -> Arrays:
        distinct, rows = np.unique(prompts, return_inverse=True)
        return {"table": encoder().embed(distinct.tolist())[rows]}

    return {
        kind: checkpoints.get((name, prompts), partial(embed, prompts))["table"]
        for kind, prompts in progress(list(wordings.items()), "Encoding prompts")
    }
