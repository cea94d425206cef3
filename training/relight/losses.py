"""The losses and schedules of rePPG's section 3.3. Numbers in brackets are its equations. Pulses are (frames,)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

BAND_HZ = (0.7, 3.0)
_PADDED_LENGTH = 1024
_PEAK_SHARPNESS = 4


class PulseLosses(NamedTuple):
    pearson: Tensor
    spectrum: Tensor
    divergence: Tensor
    rate_bpm: Tensor


def alpha(epoch: int, epochs: int) -> float:
    """The weight of the waveform loss, which falls (2)."""
    return float(0.1 * 0.5 ** (epoch / epochs))


def beta(epoch: int, epochs: int) -> float:
    """The weight of the two spectral losses, which rises (5)."""
    return float(5.0 ** (epoch / epochs))


def negative_pearson(predicted: Tensor, true: Tensor) -> Tensor:
    """One less the correlation (1)."""
    return 1 - torch.cosine_similarity(predicted - predicted.mean(), true - true.mean(), dim=0, eps=1e-12)


def power_spectrum(pulse: Tensor, rate_hz: float) -> tuple[Tensor, Tensor]:
    """The pulse band's rates in bpm, and the share of the band's power at each."""
    taper = torch.hann_window(len(pulse), device=pulse.device)
    power = torch.view_as_real(torch.fft.rfft((pulse - pulse.mean()) * taper, _PADDED_LENGTH)).square().sum(-1)
    hertz = torch.fft.rfftfreq(_PADDED_LENGTH, 1 / rate_hz, device=pulse.device)
    # A slice, since a mask would make the host wait for the device.
    band = slice(*(math.ceil(edge * _PADDED_LENGTH / rate_hz) for edge in BAND_HZ))
    return 60 * hertz[band], power[band] / (power[band].sum() + 1e-20)


def soft_rate(bpm: Tensor, shares: Tensor) -> Tensor:
    """The rate at the spectrum's peak, in a form that has a gradient."""
    return torch.softmax(_PEAK_SHARPNESS * torch.log(shares + 1e-8), dim=0) @ bpm


def pulse_losses(predicted: Tensor, true: Tensor, rate_hz: float) -> PulseLosses:
    """The losses (1), (3), (4) and (7)."""
    bpm, found = power_spectrum(predicted, rate_hz)
    _, wanted = power_spectrum(true, rate_hz)
    return PulseLosses(
        negative_pearson(predicted, true),
        (found - wanted).abs().mean(),
        (wanted * torch.log((wanted + 1e-4) / (found + 1e-4))).sum(),
        (soft_rate(bpm, found) - soft_rate(bpm, wanted)).abs(),
    )
