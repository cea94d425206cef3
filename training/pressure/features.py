"""Fixed maps in front of the net's learnt embeddings."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rppg_engine.nodes.pressure.averaging import CONTEXT_BPM
from rppg_engine.nodes.pressure.observation import GREEN, SECONDS

_HARMONICS = 6
_FLOOR = 0.03  # of an observation's RMS: weaker harmonics are the sensor's noise
_CLEAR = 0.5  # the share of the training rows, the clearest, that sets each feature's scale


class Projection(nn.Module):
    """A fixed linear map. The learnt one that follows could absorb it, so it only conditions the training."""

    centre: Tensor
    matrix: Tensor

    def __init__(self, data: NDArray[np.float32], matrix: NDArray[np.floating]) -> None:
        super().__init__()
        centre = data.mean(axis=0)
        self.register_buffer("centre", torch.tensor(centre))
        self.register_buffer("matrix", torch.tensor(matrix / (((data - centre) @ matrix).std() + 1e-9)).float())

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.centre) @ self.matrix


class Shape(nn.Module):
    """From observations (..., samples) to the log strengths of their harmonics, and `with_phase` also their slope.

    A sensor's filters turn each harmonic's phase, which changes the wave far more than pressure does. Without the
    phases, what was learnt on three sensors held on a fourth; with them it did not.
    """

    cosines: Tensor
    sines: Tensor

    def __init__(self, signals: NDArray[np.float32], clarity: NDArray[np.float64], with_phase: bool) -> None:
        super().__init__()
        green, samples = signals[clarity >= np.quantile(clarity, 1 - _CLEAR), GREEN], signals.shape[-1]
        taper = np.hanning(samples + 2)[1:-1]
        turns = np.outer(np.arange(samples) * SECONDS / samples, np.arange(1, _HARMONICS + 1) * CONTEXT_BPM / 60)
        waves = np.exp(2j * np.pi * turns) * (2 * taper / taper.sum())[:, None]
        self.register_buffer("cosines", torch.tensor(waves.real).float())
        self.register_buffer("sines", torch.tensor(waves.imag).float())
        strengths = self._strengths(torch.tensor(green)).numpy()
        # A floor on the spread, since the first harmonic of a clean observation hardly varies.
        self.standardise = Projection(strengths, np.diag(1 / (strengths.std(axis=0) + _FLOOR)))
        slope = (np.eye(samples) - 0.9 * np.eye(samples, k=-1)) * taper**3
        self.slope = Projection(green, slope) if with_phase else None

    def forward(self, signals: Tensor) -> Tensor:
        strengths: Tensor = self.standardise(self._strengths(signals))
        return strengths if self.slope is None else torch.cat([strengths, self.slope(signals)], dim=-1)

    def _strengths(self, signals: Tensor) -> Tensor:
        real, imaginary = signals @ self.cosines, signals @ self.sines
        return torch.log(torch.sqrt(real * real + imaginary * imaginary) + _FLOOR)
