"""CALM-BP's net (Sun, Gu and Liu 2026, arXiv:2608.21744), as an ensemble whose members train side by side.

Every tensor has the members on its first axis, so one matrix product serves them all.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rppg_engine.nodes.pressure.observation import CHANNELS

WIDTH = 32


class Linear(nn.Module):
    """(members, batch, tokens, inputs) to (members, batch, tokens, outputs)."""

    def __init__(self, members: int, inputs: int, outputs: int, scale: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, inputs, outputs) * scale / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x.flatten(1, 2), self.weight).view(*x.shape[:-1], -1)


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Gather `values` by a softmax over the similarity of the channels' tokens."""
    return torch.softmax(queries @ keys.transpose(-1, -2) * WIDTH**-0.5, dim=-1) @ values


class Transformer(nn.Module):
    """One pre-norm layer across the three channels."""

    def __init__(self, members: int) -> None:
        super().__init__()
        self.query, self.key = Linear(members, WIDTH, WIDTH), Linear(members, WIDTH, WIDTH)
        self.value = Linear(members, WIDTH, WIDTH, 0.3)
        self.expand, self.contract = Linear(members, WIDTH, 2 * WIDTH), Linear(members, 2 * WIDTH, WIDTH, 0.3)

    def forward(self, x: Tensor) -> Tensor:
        normed = functional.layer_norm(x, (WIDTH,))
        x = x + attend(self.query(normed), self.key(normed), self.value(normed))
        update: Tensor = self.contract(torch.relu(self.expand(functional.layer_norm(x, (WIDTH,)))))
        return x + update


class CalmBp(nn.Module):
    """Signals (members, batch, 3, samples) and priors (members, batch, 3, width) to (members, batch, 2) in SDs."""

    def __init__(self, members: int, samples: int, prior_width: int, signal_encoder: bool = True) -> None:
        super().__init__()
        # The inverted embedding: a channel's whole observation is one token.
        self.embed = Linear(members, samples, WIDTH)
        self.channel = nn.Parameter(0.3 * torch.randn(members, 1, len(CHANNELS), WIDTH))
        self.encode = Transformer(members) if signal_encoder else nn.Identity()
        self.project = Linear(members, prior_width, WIDTH, 0.1) if prior_width else None
        self.decode = Transformer(members)
        self.head = Linear(members, len(CHANNELS) * WIDTH, 2, 0.1)

    def forward(self, signals: Tensor, priors: Tensor) -> Tensor:
        tokens = self.encode(self.embed(signals) + self.channel)
        if self.project is not None:
            semantic = self.project(priors)
            tokens = tokens + attend(tokens, semantic, semantic)
        pressure: Tensor = self.head(self.decode(tokens).flatten(2)[:, :, None])[:, :, 0]
        return pressure
