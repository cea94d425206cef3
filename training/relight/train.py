"""Training rePPG from footage to a weights file."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from rppg_engine.nodes.relight.network import RePPG
from rppg_engine.training.relight import phases
from rppg_engine.training.relight.checkpoint import Checkpoint
from rppg_engine.training.relight.footage import Take
from rppg_engine.training.relight.losses import negative_pearson
from rppg_engine.training.relight.phases import Losses, Sampler

_VALIDATED_ONE_IN = 8
_PRETRAINING_STEPS = 100


@dataclass(frozen=True)
class Schedule:
    pretraining_epochs: int
    separation_epochs: int
    injection_epochs: int
    injection_clips: int | None = None
    """Clips in an epoch of step 2, or all of them."""


def split_by_person(takes: Sequence[Take]) -> tuple[list[Take], list[Take]]:
    """Takes to fit and takes to validate on. A kind of footage with a single person has none to validate on."""
    kinds = (sorted({take.person for take in takes if take.kind == kind}) for kind in {take.kind for take in takes})
    validated = {person for people in kinds for person in people[1::_VALIDATED_ONE_IN]}
    return [take for take in takes if take.person not in validated], [
        take for take in takes if take.person in validated
    ]


def train(
    model: RePPG, sampler: Sampler, schedule: Schedule, checkpoint: Checkpoint
) -> Iterator[tuple[str, int, dict[str, float]]]:
    """Run the three phases from where `checkpoint` stands. Yields the phase, the epoch and its mean losses."""

    def pretraining(_: int) -> Iterator[Losses]:
        for _ in range(_PRETRAINING_STEPS):
            yield phases.pretraining_losses(model, sampler.mixed_frames())

    def warm_up(_: int) -> Iterator[Losses]:
        # The spectral losses are blind to sign and outweigh the rest, and may settle on an inverted pulse.
        for losses in separation(0):
            yield {name: loss for name, loss in losses.items() if name not in ("frequency", "rate")}

    def separation(epoch: int) -> Iterator[Losses]:
        for clip in sampler.clips():
            yield phases.separation_losses(model, clip, sampler.shown(clip), epoch, schedule.separation_epochs)

    def injection(epoch: int) -> Iterator[Losses]:
        for clip in sampler.clips(schedule.injection_clips):
            target = sampler.target(clip)
            yield phases.injection_losses(model, clip, sampler.shown(clip), target, epoch, schedule.injection_epochs)

    plan = (
        ("pre-training", [model.encoder, model.decoder], schedule.pretraining_epochs, pretraining),
        ("warm-up", [model], 1, warm_up),
        ("step 1", [model], schedule.separation_epochs, separation),
        ("step 2", [model.recon_net, model.decoder], schedule.injection_epochs, injection),
    )
    if saved := checkpoint.state:
        model.load_state_dict(saved["model"])
        sampler.random.bit_generator.state = saved["random"]
    first_phase, first_epoch = saved.get("reached", (0, 0))
    for phase, (name, parts, epochs, batches) in enumerate(plan[first_phase:], first_phase):
        # A clip shows one person, so batch statistics are learnt only from the mixed frames of pre-training.
        model.train(batches is pretraining).requires_grad_(False)
        optimiser = torch.optim.Adam([weight.requires_grad_() for part in parts for weight in part.parameters()])
        if saved and phase == first_phase:
            optimiser.load_state_dict(saved["optimiser"])
        for epoch in range(first_epoch if phase == first_phase else 0, epochs):
            losses = phases.run_epoch(optimiser, batches(epoch), epoch, epochs)
            checkpoint.save(
                reached=(phase, epoch + 1),
                model=model.state_dict(),
                optimiser=optimiser.state_dict(),
                random=sampler.random.bit_generator.state,
            )
            yield name, epoch + 1, losses


@torch.no_grad()
def validate(model: RePPG, sampler: Sampler) -> dict[str, float]:
    """Means over clips: the correlations of PPGNet's reading with the true pulse and, once relit, with the target;
    and by how many dB the networks alone would bring the old pulse down.
    """
    figures = []
    for clip in sampler.clips():
        shown = clip.pictures * clip.skin
        features, appearance = model.encoder(shown)
        read, target = model.ppg_net(features), sampler.target(clip)
        change = model.draw(appearance, target) - model.draw(appearance, clip.pulse)
        again = model.ppg_net(model.encoder((clip.pictures + change * clip.skin) * clip.skin)[0])
        correlations = 1 - negative_pearson(read, clip.pulse), 1 - negative_pearson(again, target)
        figures.append([*map(float, correlations), float(phases.remnant(model, clip, shown, read))])
    pulse_r, target_r, left = np.mean(figures, axis=0).tolist()
    return {"r with the pulse": pulse_r, "r with the target": target_r, "old pulse down dB": -10 * math.log10(left)}
