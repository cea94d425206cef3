"""Training the net: fixed input maps, then an ensemble in which each member leaves some people or a source out."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rppg_engine.nodes.pressure import wording
from rppg_engine.nodes.pressure.observation import VARIATION
from rppg_engine.training.pressure.examples import Examples, centred, person_weights
from rppg_engine.training.pressure.features import Projection, Shape
from rppg_engine.training.pressure.network import CalmBp

L2 = 1e-4
_BATCH = 64
_LEARNING_RATE = 3e-3
_WARM_UP_STEPS = 20
_EMBEDDING_COMPONENTS = 16  # they hold 99% of the variance between the prompts' embeddings
_CHUNK = 1024


@dataclass(frozen=True)
class Recipe:
    """The defaults are CALM-BP; the alternatives are its ablations."""

    prior: Literal["language", "numeric", "categorical", "none"] = "language"
    signal: Literal["encoded", "embedded", "none"] = "encoded"
    with_phase: bool = True
    """False for weights that have to carry to another kind of sensor."""
    steps: int | None = None
    """Unset, it grows with the data."""
    device: str = "cpu"


class Regressor(nn.Module):
    """Everything that is fitted to turn an observation into a deviation from its source's mean, in mmHg."""

    sd: Tensor

    def __init__(
        self, train: Examples, table: NDArray[np.float32], held_out: list[NDArray[np.int64]], recipe: Recipe, seed: int
    ) -> None:
        super().__init__()
        self.recipe, self.table, self.seed = recipe, table, seed
        self.held_out = held_out
        self.thresholds = wording.fit_thresholds(train.descriptors)
        variance = person_weights(train.person) @ centred(train.pressure, train) ** 2
        self.register_buffer("sd", torch.tensor(np.sqrt(variance + 1e-6)).float())
        self.shape = Shape(train.signals, train.clarity, recipe.with_phase)
        components = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)[2][:_EMBEDDING_COMPONENTS]
        self.reduce = Projection(table, components.T)
        numeric = _numeric(train).reshape(-1, train.descriptors.shape[-1])
        self.standardise = Projection(numeric, np.diag(1 / (numeric.std(axis=0) + 1e-9)))
        torch.manual_seed(seed)
        signal_width, prior_width = (each.shape[-1] for each in self._inputs(train[np.arange(1)]))
        self.net = CalmBp(len(self.held_out), signal_width, prior_width, recipe.signal == "encoded")
        self.to(recipe.device)

    def forward(self, signals: Tensor, embeddings: Tensor) -> Tensor:
        """What is exported: (batch, 3, samples) and (batch, 3, width) to the ensemble's mean, (batch, 2)."""
        inputs = (torch.stack([x] * len(self.held_out)) for x in (self.shape(signals), self.reduce(embeddings)))
        deviations: Tensor = self.net(*inputs).mean(dim=0) * self.sd
        return deviations

    def fit(self, train: Examples) -> None:
        """MSE with L2, people drawn evenly. The state is withheld half of the time, since users may not give it."""
        rng = np.random.default_rng(self.seed)
        steps = self.recipe.steps or int(np.clip(len(train) // 50, 300, 5000))
        signals, priors = self._inputs(train, state=train.state * rng.integers(2, size=len(train)))
        targets = self._tensor(centred(train.pressure, train)) / self.sd
        chances = [person_weights(train.person) * ~np.isin(train.person, people) for people in self.held_out]
        draws = np.stack([rng.choice(len(train), (steps, _BATCH), p=chance / chance.sum()) for chance in chances], 1)
        optimiser = torch.optim.Adam(self.net.parameters(), weight_decay=2 * L2, fused=True)  # the gradient of L2 |w|^2
        for step, rows in enumerate(torch.tensor(draws, device=self.sd.device)):
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / steps)
            optimiser.zero_grad()
            errors = self.net(signals[rows], priors[rows]) - targets[rows]
            errors.square().mean(dim=(1, 2)).sum().backward()
            optimiser.step()

    def prompts(self, examples: Examples) -> NDArray[np.int64]:
        return wording.prompt_numbers(examples.descriptors, self.thresholds, examples.state[:, None])

    @torch.no_grad()
    def predict(
        self, examples: Examples, swap: tuple[NDArray[np.float32], NDArray[np.int64]] | None = None
    ) -> NDArray[np.float32]:
        """The ensemble's deviations (rows, 2). `swap` is another table, and the rows (rows, 3) to take from it."""
        signals, priors = self._inputs(examples)
        priors = priors if swap is None else self.reduce(self._tensor(swap[0]))[torch.tensor(swap[1])]
        rows = np.tile(np.arange(len(examples)), (len(self.held_out), 1))
        return np.asarray(self._members(signals, priors, rows).mean(axis=0))

    @torch.no_grad()
    def predict_held_out(self, examples: Examples) -> NDArray[np.float32]:
        """Deviations (rows, 2) for training people, each from the one member that never saw that person."""
        own = [np.flatnonzero(np.isin(examples.person, people)) for people in self.held_out]
        rows = np.stack([np.resize(each, max(map(len, own))) for each in own])
        deviations = np.empty((len(examples), 2), np.float32)
        for each, answers in zip(own, self._members(*self._inputs(examples), rows), strict=True):
            deviations[each] = answers[: len(each)]
        return deviations

    def _members(self, signals: Tensor, priors: Tensor, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        chunks = torch.split(torch.tensor(rows, device=self.sd.device), _CHUNK, dim=1)
        answers = torch.cat([self.net(signals[chunk], priors[chunk]) for chunk in chunks], dim=1)
        return (answers * self.sd).cpu().numpy()

    def _inputs(self, examples: Examples, state: NDArray[np.int64] | None = None) -> tuple[Tensor, Tensor]:
        state = examples.state if state is None else state
        numbers = wording.prompt_numbers(examples.descriptors, self.thresholds, state[:, None])
        levels = np.unravel_index(np.arange(wording.PROMPT_COUNT), wording.LEVELS)
        one_hot = [self._tensor(np.eye(count)[level]) for count, level in zip(wording.LEVELS, levels, strict=True)]
        rows = torch.tensor(numbers, device=self.sd.device)
        match self.recipe.prior:
            case "language":
                priors = self.reduce(self._tensor(self.table))[rows]
            case "numeric":
                priors = torch.cat([self.standardise(self._tensor(_numeric(examples))), one_hot[-1][rows]], dim=-1)
            case "categorical":
                priors = 2 * torch.cat(one_hot, dim=-1)[rows]
            case "none":
                priors = self._tensor(np.zeros((*numbers.shape, 0)))
        signals = self.shape(self._tensor(examples.signals))
        return torch.zeros_like(signals) if self.recipe.signal == "none" else signals, priors

    def _tensor(self, array: NDArray[np.floating]) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.sd.device)


def _numeric(examples: Examples) -> NDArray[np.float32]:
    """The descriptors as numbers, with the pulse's strength on a log scale."""
    values = examples.descriptors.copy()
    values[..., VARIATION] = np.log(values[..., VARIATION] + 1e-4)
    return values
