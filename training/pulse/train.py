"""From clips to a folder with weights and their model card. Each finished step is kept, so a stopped run resumes."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from rppg_engine.engine import UsageError
from rppg_engine.engine.display import progress
from rppg_engine.engine.files.fingerprint import fingerprint
from rppg_engine.engine.files.output import OutputFolder, write_file, writing
from rppg_engine.nodes.pulse import model
from rppg_engine.nodes.pulse.layers import Weights
from rppg_engine.training.pulse import fitting
from rppg_engine.training.pulse.card import model_card
from rppg_engine.training.pulse.corpus import Sources, make_corpus
from rppg_engine.training.pulse.examples import Stretch, stretches
from rppg_engine.training.pulse.traces import Traces
from rppg_engine.training.pulse.variation import Variations

WORK = "unfinished"
_BLEND_STEPS = 3000
_WINDOW_STRETCHES, _WINDOW_EPOCHS = 40_000, 6
_POOL_STRETCHES, _POOL_EPOCHS = 5000, 7
_CALIBRATION_STRETCHES = 1000
_LEAST_PEOPLE = 3


def train(sources: Sources, output: Path, effort: float, workers: int, keep_clips: bool) -> str:
    """Write the weights into the folder `output`, and give the model card. `effort` scales every step's length.

    Clips with a reference of their own are too alike to learn lamps and odd rhythms from. With those alone, training
    starts from the shipped weights.
    """
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    with OutputFolder(output, private=False) as folder:
        motions = [(path.name, path.stat().st_size) for path in sources.motions]
        work = output / WORK / fingerprint(motions, *(heart.volume for heart in sources.hearts))
        with writing(work):
            work.mkdir(0o700, parents=True, exist_ok=True)
        try:
            weights, card = _train(make_corpus(sources, work, workers), sources, work, effort)
        except UsageError:
            shutil.rmtree(output / WORK)
            raise
        folder.write({model.WEIGHTS: model.weights_file(weights), model.CARD: card.encode()})
        if not keep_clips:
            shutil.rmtree(output / WORK)
    return card


def split(corpus: Sequence[Traces]) -> tuple[list[Traces], list[Traces]]:
    """The clips to fit on, and those of every fifth person, to calibrate on."""
    people = sorted({traces.person for traces in corpus})
    if len(people) < _LEAST_PEOPLE:
        raise UsageError(f"the clips show {len(people)} people; training needs {_LEAST_PEOPLE}, to calibrate on one")
    apart = set(people[_LEAST_PEOPLE - 1 :: 5])
    return [each for each in corpus if each.person not in apart], [each for each in corpus if each.person in apart]


def _train(corpus: Sequence[Traces], sources: Sources, work: Path, effort: float) -> tuple[Weights, str]:
    fitted, apart = split(corpus)
    if not all(any(np.isfinite(each.bpm).any() for each in part) for part in (fitted, apart)):
        raise UsageError("too few people have a reference with a rate; its times have to be seconds of the video")
    variations = Variations(fitted, sources.hearts)
    generated = bool(sources.footage or sources.people)
    weights = fitting.fresh_weights(np.random.default_rng(sources.seed)) if generated else model.load_weights()
    run = fingerprint(effort, sources.seed, *(each.window.rgb[0, 0] for each in fitted), *(each.bpm for each in fitted))

    def examples(
        source: Variations, count: int, length: float, steps: Sequence[int], random: np.random.Generator
    ) -> Iterator[Stretch]:
        count = max(round(count * effort), 8)
        return progress(islice(stretches(source, length, steps, weights, random), count), "Reading windows", count)

    stages: list[Callable[[np.random.Generator], Weights]] = [
        lambda random: fitting.fit_blend(weights, variations, round(_BLEND_STEPS * effort), random),
        lambda random: fitting.fit_window(
            weights, examples(variations, _WINDOW_STRETCHES, 19, [4], random), _WINDOW_EPOCHS, random
        ),
        lambda random: fitting.fit_pool(
            weights, examples(variations, _POOL_STRETCHES, 28, [1, 2, 2], random), _POOL_EPOCHS, random
        ),
    ]
    for number, stage in enumerate(stages):
        if not (checkpoint := work / f"{run}-{number}.weights").exists():
            content = model.weights_file(stage(np.random.default_rng([sources.seed, number])))
            write_file(checkpoint, content, keep_earlier=False)
        weights = model.load_weights(checkpoint)

    random = np.random.default_rng([sources.seed, len(stages)])
    unseen = list(examples(Variations(apart, sources.hearts), _CALIBRATION_STRETCHES, 28, [2], random))
    weights = fitting.calibrated(weights, unseen)
    return weights, model_card(sources, fitted, apart, unseen, weights)
