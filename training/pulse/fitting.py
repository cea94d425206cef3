"""Fitting the three nets in turn, each on what the one before it gives, and then calibrating the last."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from scipy.optimize import minimize_scalar
from scipy.signal import hilbert

from rppg_engine.engine import RunError
from rppg_engine.engine.display import progress
from rppg_engine.nodes.pulse import model, pooling
from rppg_engine.nodes.pulse.band import narrowed
from rppg_engine.nodes.pulse.blend import narrow_blend
from rppg_engine.nodes.pulse.changes import differences
from rppg_engine.nodes.pulse.evidence import pooled_evidence, window_evidence
from rppg_engine.nodes.pulse.layers import Weights
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.stacking import TRACES
from rppg_engine.training.pulse.examples import Stretch, waveform_batch
from rppg_engine.training.pulse.traces import RATE_HZ
from rppg_engine.training.pulse.variation import Variations

logger = logging.getLogger(__name__)

_VIEW_WEIGHT = 0.35  # of each view's own loss, which keeps it useful where the training clips favour the other
_FEATURE_SHIFT = 0.2
_WAVEFORM_BATCH, _WINDOW_BATCH = 16, 96


def fresh_weights(random: Generator) -> Weights:
    """Output layers start near zero, so each net starts from the rule that it corrects."""
    weights = {}
    for name, (inputs, outputs) in model.SIZES.items():
        scale = 0.05 if name.endswith((".out", ".back")) else 0.8
        matrix = random.normal(0, scale / math.sqrt(inputs + 1), (inputs + 1, outputs))
        weights[name] = matrix.astype(np.float32)
    return weights | {"sharpness": np.ones((1, 1), np.float32)}


def fit_blend(weights: Weights, variations: Variations, steps: int, random: Generator) -> Weights:
    def loss(current: Weights) -> torch.Tensor:
        window, volume = waveform_batch(variations, _WAVEFORM_BATCH, random)
        truth = hilbert(narrowed(differences(volume), RATE_HZ)).astype(np.complex64)
        truth /= np.linalg.norm(truth.real, axis=-1, keepdims=True) + 1e-9
        tensors: dict[str, Any] = {name: torch.from_numpy(getattr(window, name)) for name in TRACES}
        pulses, shares, views = narrow_blend(replace(window, **tensors), current)
        waveforms = torch.nn.functional.normalize(
            torch.cat([(pulses * shares).sum(1, True), views], 1), dim=-1, eps=1e-3
        )
        # A codec delays a small change, so the part that is a quarter of a beat late counts too.
        along, across = (waveforms @ torch.from_numpy(np.stack([truth.real, truth.imag], -1))).unbind(-1)
        explained = along * along.abs() + 0.5 * across * across
        losses = (-explained - 0.3 * along + 0.1 * torch.log(1.02 - explained.clamp(max=1))).mean(0)
        return torch.as_tensor(losses[0] + _VIEW_WEIGHT * losses[1:].sum())

    return _fit("blend", weights, loss, steps, 6e-3)


def fit_window(weights: Weights, examples: Iterable[Stretch], epochs: float, random: Generator) -> Weights:
    kept = [(each.by_rate.astype(np.float16), each.overall, each.targets) for each in examples]

    def evidence(by_rate: torch.Tensor, overall: torch.Tensor, current: Weights) -> Any:
        # Real video shifts each feature a little from where the training clips have it.
        shifts = (random.normal(0, _FEATURE_SHIFT, (len(each), each.shape[-1])) for each in (by_rate, overall))
        first, second = (torch.from_numpy(each).float() for each in shifts)
        return window_evidence(by_rate + first[:, None], overall + second, current)

    return _fit_chances("window", evidence, weights, kept, epochs, random)


def fit_pool(weights: Weights, examples: Iterable[Stretch], epochs: float, random: Generator) -> Weights:
    kept: list[tuple[Floats, ...]] = []
    earlier = None
    for stretch in examples:
        own = pooling.own_evidence(stretch.by_rate, stretch.overall, stretch.capture_hz, weights)
        memory, kind = pooling.Memory(), random.random()
        if earlier and kind < 0.06:  # A rate can jump, and a pulse can end.
            memory.advance([time - earlier[0][-1] - 3 for time in earlier[0]], earlier[1])
        forward = memory.advance(stretch.times, own)
        sums = pooling.both_ways(stretch.times, own) if kind > 0.7 else forward
        kept.append((*pooling.pooled_features(own, sums), stretch.targets))
        earlier = stretch.times, own
    return _fit_chances("pool", pooled_evidence, weights, kept, epochs, random)


def outcomes(weights: Weights, stretches: Sequence[Stretch]) -> tuple[Floats, Floats]:
    """For each window, read as a camera's are: its quality, and its error in bpm. Where there is no rate, infinite."""
    estimates = []
    for stretch in stretches:
        own = pooling.own_evidence(stretch.by_rate, stretch.overall, stretch.capture_hz, weights)
        estimates += pooling.estimate(own, pooling.Memory().advance(stretch.times, own), weights)
    bpm, quality = np.array([each[:2] for each in estimates], np.float32).T
    return quality, np.nan_to_num(np.abs(bpm - np.concatenate([each.bpm for each in stretches])), nan=np.inf)


def calibrated(weights: Weights, stretches: Sequence[Stretch]) -> Weights:
    """With the sharpness that best predicts which windows are right, on people whom the nets have not seen."""

    def with_sharpness(sharpness: float) -> Weights:
        return {**weights, "sharpness": np.full((1, 1), sharpness, np.float32)}

    def log_loss(sharpness: float) -> float:
        quality, error = outcomes(with_sharpness(sharpness), stretches)
        return -float(np.log(np.where(error <= pooling.TOLERANCE_BPM, quality, 1 - quality) + 1e-4).mean())

    return with_sharpness(minimize_scalar(log_loss, bounds=(0.5, 1.3), options={"xatol": 0.02}).x)


def _fit_chances(
    net: str,
    evidence: Callable[..., Any],
    weights: Weights,
    examples: list[tuple[Any, ...]],
    epochs: float,
    random: Generator,
) -> Weights:
    columns = [torch.from_numpy(np.concatenate(column)) for column in zip(*examples, strict=True)]
    examples.clear()

    def loss(current: Weights) -> torch.Tensor:
        rows = torch.from_numpy(random.integers(len(columns[0]), size=_WINDOW_BATCH))
        *inputs, targets = (column[rows].float() for column in columns)
        return -(torch.as_tensor(evidence(*inputs, current)) * targets).sum(-1).mean()

    return _fit(net, weights, loss, math.ceil(epochs * len(columns[0]) / _WINDOW_BATCH), 5e-3)


def _fit(net: str, weights: Weights, loss: Callable[[Weights], torch.Tensor], steps: int, rate: float) -> Weights:
    tensors = {name: torch.tensor(value, requires_grad=name.startswith(f"{net}.")) for name, value in weights.items()}
    free = [tensor for tensor in tensors.values() if tensor.requires_grad]
    optimiser = torch.optim.AdamW(free, rate, betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    recent = []
    for step in progress(range(steps), f"Fitting the {net} net", steps):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 50, 1.5 * (1 - step / steps), 1)
        optimiser.zero_grad()
        (value := loss(tensors)).backward()  # type: ignore[no-untyped-call]
        if not torch.nn.utils.clip_grad_norm_(free, 1.0).isfinite():
            raise RunError(f"the {net} net diverged at step {step}; look for a video or a reference that is damaged")
        optimiser.step()
        recent.append(value.item())
        if (step + 1) % max(steps // 10, 1) == 0:
            logger.info("%s net: step %d of %d, loss %.4f", net, step + 1, steps, np.mean(recent))
            recent.clear()
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}
