"""The whole of `train bp`: read the data, cross-validate, fit on everybody, and write the bundle."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rppg_engine.engine import UsageError
from rppg_engine.engine.display import progress
from rppg_engine.engine.files.output import EARLIER, OutputFolder
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.nodes.pressure import bundle, wording
from rppg_engine.training.pressure import camera, card, contact, controls, manifest, videos
from rppg_engine.training.pressure.checkpoints import FOLDER, Arrays, Checkpoints
from rppg_engine.training.pressure.encoder import Encoder
from rppg_engine.training.pressure.evaluation import MATCHED, Study
from rppg_engine.training.pressure.export import export
from rppg_engine.training.pressure.model import Model
from rppg_engine.training.pressure.regressor import Recipe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    encoder: str
    samples: int
    seeds: Sequence[int]
    folds: int
    ablations: bool
    recipe: Recipe


def train(data: Path, output: Path, graph: Graph, options: Options) -> bundle.Description:
    """`data` is the `ppg-bp` folder or a manifest, whose videos go through `graph`. Quick checks come first."""
    if options.recipe.device == "cuda" and not torch.cuda.is_available():
        raise UsageError("--device cuda: torch finds no CUDA device")
    torch.set_num_threads(1)  # the net is too small to gain from more, and sums would depend on their number
    source = _read(data)
    _prepare(output)
    with OutputFolder(output, private=False) as folder:
        return _train(source, folder, graph, options)


def _train(source: list[Any], folder: OutputFolder, graph: Graph, options: Options) -> bundle.Description:
    checkpoints = Checkpoints(folder.path)
    wordings = {MATCHED: wording.all_prompts()} | (controls.wordings() if options.ablations else {})
    embeddings = _embed(wordings, options.encoder, checkpoints)
    if isinstance(source[0], contact.Subject):
        dataset = camera.contact_dataset(source, options.samples, options.seeds[0])
    else:
        dataset = videos.video_dataset(progress(source, "Reading videos"), graph, checkpoints)

    folds = min(options.folds, len(dataset.people))
    if len(dataset.people) * (folds - 1) // folds < videos.LEAST_PEOPLE - 2:
        raise UsageError(f"--folds {folds} leaves too few of {len(dataset.people)} people to train on; use more folds")
    study = Study(dataset, embeddings, options.recipe, options.seeds, folds, options.ablations)
    figures = study.run(checkpoints, partial(progress, description="Cross-validating"))
    if checkpoints.reused:
        log.warning("resumed: %d finished steps were reused", checkpoints.reused)
    model = Model(dataset.train, embeddings[MATCHED], options.recipe, options.seeds[0])
    calibration = model.camera_calibration(dataset)
    network, table, export_error = export(model.regressor, dataset.train)
    description = bundle.Description(
        format="rppg-engine bp bundle",
        version=1,
        digest=bundle.digest(network, table),
        encoder=Path(options.encoder).resolve().name if Path(options.encoder).is_dir() else options.encoder,
        samples=options.samples,
        thresholds=model.regressor.thresholds,
        states=tuple(wording.STATES[index] for index in np.union1d(dataset.train.state, [0])),
        capture_hz=dataset.capture_hz,
        territory=model.territory,
        calibration=calibration,
        report={
            "data": dataset.description,
            "people": len(dataset.people),
            "observations": len(dataset.train),
            "folds": folds,
            "seeds": list(options.seeds),
            "export_error_mmhg": export_error,
            "figures": figures,
        },
    )
    files = {bundle.NETWORK: network, bundle.EMBEDDINGS: table, bundle.CARD: card.model_card(description).encode()}
    folder.write(files | {bundle.DESCRIPTION: description.encoded()})
    checkpoints.discard()
    return description


def _read(data: Path) -> list[Any]:
    if (data / contact.PPG_BP_WORKBOOK).exists():
        subjects = contact.read_ppg_bp(data)
        videos.require_people(len(subjects), "in the workbook")
        return subjects
    if data.is_dir() and not (data / manifest.FILE_NAME).exists():
        raise UsageError(f"{data}: holds neither '{contact.PPG_BP_WORKBOOK}' nor {manifest.FILE_NAME}")
    recordings = manifest.read_manifest(data)
    videos.require_people(len({recording.person for recording in recordings}), "in the manifest")
    return recordings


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
