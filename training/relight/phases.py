"""The three phases of training: the decoder, separation (step 1) and injection (step 2). Brackets are equations."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, smooth_l1_loss

from rppg_engine.nodes.relight.network import PULSE_UNIT, RePPG
from rppg_engine.training.relight.footage import CLIP_FRAMES, Take
from rppg_engine.training.relight.losses import alpha, beta, pulse_losses

LEARNING_RATE = 1e-3
# The paper gives only alpha and beta, so these weights are ours.
RECON_WEIGHT, SIMILARITY_WEIGHT, RATE_WEIGHT, SIGNATURE_WEIGHT, AMPLITUDE_WEIGHT = 0.1, 10.0, 0.002, 3000.0, 3.0
REMNANT_WEIGHT = 3.0
_PRETRAINING_BATCH = 32
_DRAWN_EVERY = 10

Losses = dict[str, Tensor]


class Clip(NamedTuple):
    pictures: Tensor
    """(frames, 3, side, side)"""
    skin: Tensor
    """(side, side)"""
    pulse: Tensor
    signature: Tensor
    """(3, side, side)"""
    rate_hz: float


class Sampler:
    """Cuts clips from takes, mirrored and tinted at random."""

    def __init__(self, takes: Sequence[Take], seed: int, device: torch.device) -> None:
        self.takes, self.random, self.device = takes, np.random.default_rng(seed), device

    def clips(self, limit: int | None = None) -> Iterator[Clip]:
        """One epoch: every clip, or `limit` of them."""
        places = [(take, start) for take in self.takes for start in take.clip_starts()]
        for index in self.random.permutation(len(places))[:limit]:
            take, start = places[int(index)]
            yield self._cut(take, start, CLIP_FRAMES)

    def mixed_frames(self) -> Tensor:
        """Single frames of many people, half of them masked."""
        takes = (self.takes[index] for index in self.random.integers(len(self.takes), size=_PRETRAINING_BATCH))
        return torch.cat([self.shown(self._cut(take, int(self.random.integers(len(take.pulse))), 1)) for take in takes])

    def shown(self, clip: Clip) -> Tensor:
        """The pictures with or without the skin mask, since the encoder meets both."""
        return clip.pictures * clip.skin if self.random.random() < 0.5 else clip.pictures

    def target(self, clip: Clip) -> Tensor:
        """A pulse to inject: a sinusoid, the clip's own at half or twice its rate, or somebody else's."""
        frames = np.arange(CLIP_FRAMES)
        match self.random.integers(3):
            case 0:
                wave = np.sin(2 * np.pi * (self.random.uniform(0.7, 3) * frames / clip.rate_hz + self.random.random()))
            case 1:
                own = clip.pulse.cpu().numpy()
                beats_hz = np.abs(np.fft.rfft(own)).argmax() * clip.rate_hz / CLIP_FRAMES
                wave = np.interp(frames * (2 if beats_hz < 1.5 else 0.5), frames, own, period=CLIP_FRAMES)
            case _:
                wave = self.takes[int(self.random.integers(len(self.takes)))].pulse[:CLIP_FRAMES]
        return self._tensor((wave - wave.mean()) / wave.std() * self.random.uniform(0.4, 1.0))

    def _cut(self, take: Take, start: int, frames: int) -> Clip:
        across = slice(None, None, self.random.choice([-1, 1]))
        tint = self._tensor(np.exp(self.random.normal(0, 0.07, 3) + self.random.uniform(-0.3, 0.05)))
        pictures = torch.from_numpy(np.load(take.pictures, "r")[start : start + frames].copy())
        pictures = pictures.to(self.device).float() * tint
        pictures = pictures.flip(2) if across.step < 0 else pictures
        return Clip(
            pictures.permute(0, 3, 1, 2),
            self._tensor(take.skin[:, across]),
            self._tensor(take.pulse[start : start + frames]),
            self._tensor(take.signature[:, across]).permute(2, 0, 1),
            take.rate_hz,
        )

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.astype(np.float32)).to(self.device)


def pretraining_losses(model: RePPG, pictures: Tensor) -> Losses:
    return {"similarity": mse_loss(model.decoder(*model.encoder(pictures)), pictures)}


def separation_losses(model: RePPG, clip: Clip, pictures: Tensor, epoch: int, epochs: int) -> Losses:
    """Step 1 (9): the pulse channels give the PPG, ReconNet gives them back, and the decoder gives the picture."""
    pulse_features, appearance = model.encoder(pictures)
    read = model.ppg_net(pulse_features)
    found = pulse_losses(read, clip.pulse, clip.rate_hz)
    # A clip's frames are nearly alike, so a few of them say all there is about appearance.
    few = slice(None, None, _DRAWN_EVERY)
    return {
        "rppg": alpha(epoch, epochs) * found.pearson,
        "frequency": beta(epoch, epochs) * (found.spectrum + found.divergence),
        "rate": RATE_WEIGHT * found.rate_bpm,
        "recon": RECON_WEIGHT * mse_loss(model.recon_net(clip.pulse), pulse_features),
        "similarity": SIMILARITY_WEIGHT * mse_loss(model.decoder(pulse_features[few], appearance[few]), pictures[few]),
        # Ours. The others leave sign and size nearly free, and both are needed to take a pulse out.
        "amplitude": AMPLITUDE_WEIGHT
        * smooth_l1_loss(read.diff(), clip.pulse.diff(), beta=0.05)
        / clip.pulse.diff().std(),
    }


def injection_losses(model: RePPG, clip: Clip, pictures: Tensor, target: Tensor, epoch: int, epochs: int) -> Losses:
    """Step 2 (12): the target can be read from ReconNet's features (10) and from the skin of the new video (11)."""
    with torch.no_grad():
        own, appearance = model.encoder(pictures)
        read = model.ppg_net(own)
    injected = model.recon_net(target)
    drawn = model.decoder(injected, appearance)
    change = drawn - model.draw(appearance, clip.pulse)
    found_again, _ = model.encoder((clip.pictures + change * clip.skin) * clip.skin)
    wanted = clip.pictures * clip.signature * (target - clip.pulse)[:, None, None, None]
    losses = {
        "similarity": SIMILARITY_WEIGHT * mse_loss(drawn, pictures),
        "recon": RECON_WEIGHT * mse_loss(injected, found_again),
        # Ours. The cycle alone is content with any change that PPGNet can read, whether or not it looks like blood.
        "signature": SIGNATURE_WEIGHT
        * smooth_l1_loss(change * clip.skin / PULSE_UNIT, wanted * clip.skin / PULSE_UNIT),
        # Ours. The paper never asks whether the old pulse has gone.
        "remnant": REMNANT_WEIGHT * remnant(model, clip, pictures, read),
    }
    for name, features in (("hourglass", injected), ("cycle", found_again)):
        found = pulse_losses(model.ppg_net(features), target, clip.rate_hz)
        losses[name] = alpha(epoch, epochs) * (found.pearson + found.rate_bpm)
        losses[name] += beta(epoch, epochs) * (found.spectrum + found.divergence)
    return losses


def remnant(model: RePPG, clip: Clip, pictures: Tensor, read: Tensor) -> Tensor:
    """The share of the old pulse's power that stays on the skin when the networks undraw the pulse that they `read`."""
    few = slice(None, None, _DRAWN_EVERY)
    drawn = (model.pulse_of_one(pictures[few]) * clip.skin).sum(dim=(0, 2, 3))
    present = (clip.pictures[few] * clip.signature * clip.skin).sum(dim=(0, 2, 3))
    # On differences, so that slow changes of light and pose do not count as a reading.
    share_read = read.diff() @ clip.pulse.diff() / clip.pulse.diff().square().sum()
    return (present - share_read * drawn).square().sum() / present.square().sum()


def run_epoch(optimiser: torch.optim.Optimizer, batches: Iterator[Losses], epoch: int, epochs: int) -> dict[str, float]:
    """Take a step on each batch, and return the mean of each loss."""
    [group] = optimiser.param_groups
    # The last third slows down: the steps of Adam are coarser than the change that is being learnt.
    group["lr"] = LEARNING_RATE * min(1, 3 * (epochs - epoch - 0.5) / epochs)
    history = []
    for losses in batches:
        optimiser.zero_grad()
        torch.stack(list(losses.values())).sum().backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(group["params"], 1.0)
        optimiser.step()
        history.append({name: loss.detach() for name, loss in losses.items()})
    return {name: torch.stack([step[name] for step in history]).mean().item() for name in history[0]}
