"""Pulses to train on, each with its true rate: recorded ones played at other speeds, and made-up ones."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import hilbert

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pulse.recorded import Recording
from rppg_engine.nodes.signal.arrays import Doubles
from rppg_engine.nodes.tables import read_waveform
from rppg_engine.training.datasets.reference import ppg_rate

HZ = 50.0
_NPZ_HZ = 125.0  # of BIDMC and the PhysioNet Challenge 2015
_STRETCH_SECONDS, _RATE_SECONDS = 40, 8
_STRETCHES_PER_RECORD = 3
_STEADY_SHARE = 0.12
_STEADY = 0.06  # the most by which the rates of one stretch may differ from their median


class Heart(NamedTuple):
    """Sampled at `HZ` from time 0."""

    volume: Doubles
    """Systole up."""
    bpm: Doubles
    """NaN throughout for a rhythm that has no one rate."""

    def waveform(self) -> Recording:
        return Recording(np.arange(len(self.volume)) / HZ, self.volume)


def held_out(record: Path) -> bool:
    """One record in four is never trained on. It depends on the name alone."""
    return zlib.crc32(record.stem.encode()) % 4 == 0


def read_hearts(folders: Sequence[Path]) -> list[Heart]:
    """Stretches with a steady rhythm, from `.npz` files with `ppg` at 125 Hz and from `NAME.ppg.csv` files."""
    hearts: list[Heart] = []
    for folder in folders:
        records = sorted([*folder.glob("*.npz"), *folder.glob("*.ppg.csv")])
        found = [heart for record in records if not held_out(record) for heart in steady_stretches(record)]
        if not found:
            raise UsageError(f"{folder}: found no .npz or .ppg.csv file with {_STRETCH_SECONDS} s of steady pulse")
        hearts += found
    return hearts


def steady_stretches(record: Path) -> Iterator[Heart]:
    if record.suffix == ".csv":
        times, ppg = read_waveform(record)
    else:
        try:
            with np.load(record) as arrays:
                ppg = arrays["ppg"].astype(float).ravel()
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise UsageError(f"{record}: not an archive with the array `ppg` ({error})") from None
        times = np.arange(len(ppg)) / _NPZ_HZ
    grid = np.arange(0, _STRETCH_SECONDS, 1 / HZ)
    ends = np.arange(_RATE_SECONDS, _STRETCH_SECONDS + 1, _RATE_SECONDS // 2)
    for start in np.arange(times[0], times[-1] - _STRETCH_SECONDS, _STRETCH_SECONDS)[:_STRETCHES_PER_RECORD]:
        volume = np.interp(start + grid, times, ppg)
        parts = [volume[round((end - _RATE_SECONDS) * HZ) : round(end * HZ)] for end in ends]
        rates, sizes = np.array([ppg_rate(part, HZ) for part in parts], float), np.std(parts, axis=1)
        if np.abs(rates / np.median(rates) - 1).max() < _STEADY and sizes.max() < 1.6 * sizes.min():
            yield Heart(volume, np.interp(grid, ends - _RATE_SECONDS / 2, rates))


def draw_heart(recorded: Sequence[Heart], seconds: float, random: np.random.Generator, odd: float = 0.2) -> Heart:
    """A regular pulse or, with the chance `odd`, one that is easily read at half or twice its rate."""
    times = np.arange(0, seconds + 1, 1 / HZ)
    if random.random() < odd:
        return _in_a_face(_odd_heart(times, random), 0.3, random)
    if random.random() < _STEADY_SHARE:
        return _steady_heart(times, random)
    return _in_a_face(_regular_heart(recorded, times, random), 1.2, random)


def _in_a_face(heart: Heart, turn_radians: float, random: np.random.Generator) -> Heart:
    """A face's pulse has another shape than a finger's, so its harmonics are turned, and its beats vary in height."""
    turned = (hilbert(heart.volume - heart.volume.mean()) * np.exp(1j * random.normal(0, turn_radians))).real
    heights = np.exp(max(random.uniform(-0.1, 0.35), 0) * _smooth_noise(len(turned), 0.5, random))
    return Heart(turned * heights, heart.bpm)


def _smooth_noise(samples: int, seconds: float, random: np.random.Generator) -> Doubles:
    noise = gaussian_filter1d(random.standard_normal(samples), seconds * HZ)
    return np.asarray(noise / noise.std())


def _steady_heart(times: Doubles, random: np.random.Generator) -> Heart:
    """Every beat like the last, as with a pacemaker or from a simulator."""
    bpm = np.full(len(times), _mean_bpm(random))
    return _from_harmonics(bpm, max(random.uniform(-0.15, 0.7), 0), random)


def _mean_bpm(random: np.random.Generator) -> float:
    """Most hearts rest, and all rates have to be learnt."""
    return max(random.normal(76, 15), 42) if random.random() < 0.55 else float(30 * 7.8 ** random.random() ** 0.75)


def _regular_heart(recorded: Sequence[Heart], times: Doubles, random: np.random.Generator) -> Heart:
    mean = _mean_bpm(random)
    bpm, kind = _wandering(mean, times, random), random.random()
    if mean < 95 and random.random() < 0.22:  # Sinus arrhythmia: a healthy young heart swings widely with the breath.
        breath = np.sin(2 * np.pi * (random.uniform(0.1, 0.33) * times + random.random()))
        bpm *= np.exp(
            random.uniform(0.03, 0.15) * breath + random.uniform(0.02, 0.08) * _smooth_noise(len(bpm), 0.4, random)
        )
    if recorded and kind < 0.6:
        nearness = [abs(np.log(heart.bpm[0] / mean)) + random.exponential(1.5) for heart in recorded]
        return _replayed(recorded[int(np.argmin(nearness))], bpm, random)
    if kind < 0.8:
        return _from_harmonics(bpm, random.uniform(0, 0.8), random)
    return Heart(_from_beats(_beat_times(times, bpm), np.ones(1), times, random), bpm)


def _odd_heart(times: Doubles, random: np.random.Generator) -> Heart:
    kind = random.random()
    if kind < 0.2:  # A slow heart's second harmonic can outweigh the first.
        return _from_harmonics(_wandering(random.uniform(30, 60), times, random), random.uniform(0.7, 1.6), random)
    if kind < 0.5:  # Alternans: every other beat is weak.
        bpm = _wandering(random.uniform(95, 210), times, random)
        return Heart(_from_beats(_beat_times(times, bpm), np.array([1, random.uniform(0.3, 0.8)]), times, random), bpm)
    count = round(5 * times[-1]) + 20
    if kind < 0.76:  # Bigeminy, and now and then trigeminy: an early beat and a pause.
        early = random.uniform(0.6, 0.85)
        pattern = [early, 2 - early] if random.random() < 0.8 else [1, early, 2 - early]
        intervals = np.resize(pattern, count) * random.normal(1, random.uniform(0, 0.03), count)
        bpm_mean = random.uniform(60, 140)
    else:  # Fibrillation.
        intervals, bpm_mean = 1 + random.uniform(0.31, 0.5) * random.uniform(-1, 1, count), random.uniform(75, 185)
    # A beat after a short interval has had less time to fill.
    heights = intervals ** random.uniform(0, 1.5)
    if random.random() < 0.3:
        heights = np.resize([1, random.uniform(0.4, 1)], count)
    beats = np.cumsum(intervals) * 60 / bpm_mean - 3
    return Heart(_from_beats(beats, heights, times, random), np.full(len(times), np.nan))


def _wandering(mean: float, times: Doubles, random: np.random.Generator) -> Doubles:
    """A rate in bpm that follows the breath, the baroreflex, a trend and chance, or is steady."""
    hz = np.array([random.uniform(0.17, 0.35), random.uniform(0.07, 0.12), random.uniform(0.01, 0.04)])
    sizes = random.uniform(0, [5, 3.5, 7, 2.5]) * random.choice([0, 0.3, 0.7, 1, 1.8], p=[0.08, 0.17, 0.25, 0.3, 0.2])
    waves = np.sin(2 * np.pi * (times[:, None] * hz + random.random(3)))
    waves = np.column_stack([waves, _smooth_noise(len(times), 0.4, random)])
    return np.asarray(mean + min(mean / 70, 70 / mean) * waves @ sizes)


def _beat_times(times: Doubles, bpm: Doubles) -> Doubles:
    elapsed = np.cumsum(bpm) / 60 / HZ
    inside = np.interp(np.arange(elapsed[-1]), elapsed, times)
    return np.concatenate([-60 / bpm[0] * np.arange(4, 0, -1), inside])


def _replayed(heart: Heart, bpm: Doubles, random: np.random.Generator) -> Heart:
    """`heart` at whatever speed gives the rate `bpm`. Past its end it goes back by a whole number of beats."""
    own = np.cumsum(heart.bpm) / 60 / HZ
    wanted = (np.cumsum(bpm) / 60 / HZ + random.uniform(0, 5)) % np.floor(own[-1])
    # The pulse in a face is rounder than that in a finger.
    return Heart(gaussian_filter1d(np.interp(wanted, own, heart.volume), random.uniform(0.005, 0.05) * HZ), bpm)


def _from_harmonics(bpm: Doubles, second: float, random: np.random.Generator) -> Heart:
    phase = 2 * np.pi * (np.cumsum(bpm) / 60 / HZ + random.random())
    sizes = np.array([1, second, random.uniform(0, 0.4) * min(second, 1)])
    shifts = random.normal([0, -0.2, -0.2], [0, 0.5, 0.6])
    return Heart(np.sin(phase[:, None] * [1, 2, 3] + shifts) @ sizes, bpm)


def _from_beats(beats: Doubles, heights: Doubles, times: Doubles, random: np.random.Generator) -> Doubles:
    """Each beat rises quickly and drains slowly, with a reflected wave. `heights` repeats as far as needed."""
    rise, fall, reflection = random.uniform(0.07, 0.16), random.uniform(0.18, 0.5), random.uniform(-0.15, 0.25)
    since = np.maximum(times - beats[:, None], 0)
    wave = -np.expm1(-((since / rise) ** 2)) * np.exp(-since / fall)
    wave += max(reflection, 0) * np.exp(-(((since - 0.4) / 0.08) ** 2))
    return np.asarray(np.resize(heights, len(beats)) @ wave)
