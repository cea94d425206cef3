"""Readings beside the truth, and the figures that sum them up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_SNR_BAND_BPM, _SNR_HALF_WIDTH_BPM = (36.0, 240.0), 6.0
_QUALITY_EDGES = (0.15, 0.35, 0.6, 0.8, 0.9, 0.97)


@dataclass(frozen=True, slots=True)
class Reading:
    """What one method made of one window."""

    clip: str
    method: str
    t: float
    status: str
    true_bpm: float | None
    """None on a pulseless clip."""
    bpm: float | None = None
    candidate_bpm: float | None = None
    """The best guess, also where it was withheld."""
    quality: float | None = None
    snr_db: float | None = None


@dataclass(frozen=True)
class Figures:
    """Errors are in bpm and over the answered windows; shares run from 0 to 1. None is undefined."""

    windows: int
    answered: int
    coverage: float | None = None
    mae: float | None = None
    rmse: float | None = None
    bias: float | None = None
    pearson_r: float | None = None
    pte6: float | None = None
    """The share within 6 bpm."""
    over_5: float | None = None
    """The share more than 5 bpm off."""
    silent_or_within_10: float | None = None
    """As a share of all windows."""
    ungated_right: float | None = None
    """The share of all windows whose best guess, given or withheld, is within 5 bpm."""
    snr_db: float | None = None
    """The mean over all windows with a waveform, answered or not."""


def summarise(readings: Sequence[Reading]) -> Figures:
    if not readings:
        return Figures(0, 0)
    answered = sum(reading.bpm is not None for reading in readings)
    pairs = [(each.bpm, each.true_bpm) for each in readings if each.bpm is not None and each.true_bpm is not None]
    ratios = [reading.snr_db for reading in readings if reading.snr_db is not None]
    read, true = np.reshape(pairs, (-1, 2)).T
    error = read - true

    def mean(values: ArrayLike) -> float | None:
        return float(np.asarray(values).mean()) if np.size(values) else None

    return Figures(
        windows=len(readings),
        answered=answered,
        coverage=answered / len(readings),
        mae=mean(np.abs(error)),
        rmse=float(np.sqrt(np.mean(error**2))) if pairs else None,
        bias=mean(error),
        pearson_r=float(np.corrcoef(read, true)[0, 1]) if pairs and min(read.std(), true.std()) > 1e-6 else None,
        pte6=mean(np.abs(error) <= 6),
        over_5=mean(np.abs(error) > 5),
        silent_or_within_10=1 - (answered - int(np.sum(np.abs(error) <= 10))) / len(readings),
        ungated_right=sum(error <= 5 for _, error in _guesses(readings)) / len(readings),
        snr_db=mean(ratios),
    )


def snr_db(waveform: ArrayLike, rate_hz: float, true_bpm: float) -> float | None:
    """Power near the true rate and its double, against the rest of the band (de Haan and Jeanne 2013)."""
    samples = np.asarray(waveform, np.float64)
    if not samples.size:
        return None
    power = np.abs(np.fft.rfft(samples - samples.mean(), 8 * len(samples))) ** 2
    bpm = 60 * np.fft.rfftfreq(8 * len(samples), 1 / rate_hz)
    band = (bpm >= _SNR_BAND_BPM[0]) & (bpm <= _SNR_BAND_BPM[1])
    near = np.minimum(np.abs(bpm - true_bpm), np.abs(bpm - 2 * true_bpm)) <= _SNR_HALF_WIDTH_BPM
    signal, noise = power[band & near].sum(), power[band & ~near].sum()
    return float(10 * np.log10(signal / noise)) if signal > 0 and noise > 0 else None


def error_against_coverage(readings: Sequence[Reading]) -> tuple[list[float], list[float]]:
    """Coverage and MAE as the threshold on quality falls. Windows of equal quality come in together."""
    quality, error = np.reshape(sorted(_guesses(readings), reverse=True), (-1, 2)).T
    taken = np.flatnonzero(np.diff(quality, append=-np.inf)) + 1
    return (taken / len(readings)).tolist(), (np.cumsum(error)[taken - 1] / taken).tolist()


def calibration(readings: Sequence[Reading]) -> list[tuple[float, float, int]]:
    """For each band of quality that has windows: their mean quality, the share within 5 bpm, and their number."""
    quality, error = np.reshape(_guesses(readings), (-1, 2)).T
    bands = np.digitize(quality, _QUALITY_EDGES)
    members = (bands == band for band in np.unique(bands))
    return [(float(quality[each].mean()), float(np.mean(error[each] <= 5)), int(each.sum())) for each in members]


def _guesses(readings: Sequence[Reading]) -> list[tuple[float, float]]:
    """The quality and the error of each best guess."""
    return [
        (reading.quality, abs(reading.candidate_bpm - reading.true_bpm))
        for reading in readings
        if reading.quality is not None and reading.candidate_bpm is not None and reading.true_bpm is not None
    ]
