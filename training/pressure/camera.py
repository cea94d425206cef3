"""A camera model: contact PPG becomes the three colour traces that a forehead would give at 30 fps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pressure.observation import CONTEXT_SECONDS, GREEN, Observed, observe
from rppg_engine.nodes.pressure.wording import STATES
from rppg_engine.training.pressure import contact
from rppg_engine.training.pressure.examples import Dataset, Examples

FPS = 30
_SIGNATURE = np.array([0.33, 0.77, 0.53]) / 0.77  # the pulse in red, green and blue: de Haan and van Leest 2014
_GREEN_STRENGTH = 0.002
_TRAINING_DRAWS = 24
_CHUNK = 512
_AGE_GROUPS = {"under 40": (0, 40), "40 to 54": (40, 55), "55 to 69": (55, 70), "70 and over": (70, 200)}


class Camera(NamedTuple):
    """Ranges, each drawn once per record."""

    high_pass_hz: tuple[float, float] = (0.0, 0.0)
    """A first-order high-pass, as AC coupling and automatic exposure are."""
    smoothing_ms: tuple[float, float] = (0.0, 0.0)
    """The time constant of a first-order low-pass, as softer tissue and temporal denoising are."""
    snr_db: tuple[float, float] = (100.0, 100.0)
    """The green pulse over white noise, which is as strong in each channel."""
    spread: float = 0.0
    """0 to 1: how far the pulse's strength and colour, the tempo and the light's drift vary."""


CLEAN = Camera()
TRAINING = Camera((0.0, 0.15), (0.0, 20.0), (10.0, 45.0), 1.0)
NOISY = TRAINING._replace(snr_db=(5.0, 20.0))
OTHER_SENSORS = {
    "high-pass at 0.5 Hz": TRAINING._replace(high_pass_hz=(0.5, 0.5)),
    "high-pass at 1 Hz": TRAINING._replace(high_pass_hz=(1.0, 1.0)),
    "low-pass at 3 Hz": TRAINING._replace(smoothing_ms=(53.0, 53.0)),
    "both, 0.5 to 3 Hz": TRAINING._replace(high_pass_hz=(0.5, 0.5), smoothing_ms=(53.0, 53.0)),
}


class _Settings(NamedTuple):
    """One draw from a `Camera` per row."""

    high_pass_hz: NDArray[np.float64]
    smoothing_s: NDArray[np.float64]
    noise: NDArray[np.float64]
    tempo: NDArray[np.float64]
    strength: NDArray[np.float64]
    """(rows, 3): RMS of the pulse relative to each colour's level."""


def contact_dataset(subjects: Sequence[contact.Subject], samples: int, seed: int) -> Dataset:
    """`ppg-bp` as the camera model sees it. A record pools all the segments of one person under one camera."""
    rng = np.random.default_rng(seed)
    loops = []
    for subject in subjects:
        periods = [contact.beat_period(segment) for segment in subject.segments]
        loops.append([(contact.loop(s, period), period) for s, period in zip(subject.segments, periods, strict=True)])

    def examples(camera: Camera, draws: int, shots: int) -> Examples:
        rgb, bpm, record = [], [], []
        for person, segments in enumerate(loops):
            settings = _Settings(*(np.repeat(values, shots, axis=0) for values in _draw(camera, draws, rng)))
            for beats, period in segments:
                rgb.append(_film(beats, settings, camera.spread, rng))
                bpm.append(60 * contact.RATE_HZ / period * settings.tempo)
                record.append(person * draws + np.repeat(np.arange(draws), shots))
        records = np.concatenate(record)
        people = records // draws
        pressure = np.array([subject.pressure for subject in subjects], np.float32)[people]
        observed = _observe_still(np.concatenate(rgb), np.concatenate(bpm).astype(np.float32), samples)
        return Examples(*observed, np.zeros_like(people), pressure, people, records)

    train = examples(TRAINING, _TRAINING_DRAWS, 1)
    train.state[:] = STATES.index("resting")  # the set's protocol
    ages = np.array([subject.age for subject in subjects])
    groups = {name: np.flatnonzero((ages >= low) & (ages < high)) for name, (low, high) in _AGE_GROUPS.items()}
    return Dataset(
        description=f"fingertip PPG through a camera model, one cuff reading a person ({contact.PPG_BP_CREDIT})",
        people=[subject.name for subject in subjects],
        train=train,
        tests={"contact PPG at 30 Hz": examples(CLEAN, 1, 2), "under camera noise": examples(NOISY, 3, 2)},
        capture_hz=FPS,
        other_sensors={name: examples(camera, 1, 2) for name, camera in OTHER_SENSORS.items()},
        groups={name: people for name, people in groups.items() if people.size},
    )


def _draw(camera: Camera, rows: int, rng: np.random.Generator) -> _Settings:
    def factor(sd: float, *shape: int) -> NDArray[np.float64]:
        return np.exp(rng.normal(0, sd * camera.spread, (rows, *shape)))

    strength = _GREEN_STRENGTH * factor(0.6, 1) * _SIGNATURE * factor(0.2, 3)
    noise = strength[:, GREEN] * 10 ** (-rng.uniform(*camera.snr_db, rows) / 20)
    smoothing_s = rng.uniform(*camera.smoothing_ms, rows) / 1000
    return _Settings(rng.uniform(*camera.high_pass_hz, rows), smoothing_s, noise, factor(0.04), strength)


def _film(
    beats: NDArray[np.float64], settings: _Settings, spread: float, rng: np.random.Generator
) -> NDArray[np.float32]:
    """One context of the looped `beats` per row of `settings`, from a random start: (rows, 3, frames)."""
    rows, time = len(settings.tempo), np.arange(round(CONTEXT_SECONDS * FPS)) / FPS
    hertz = np.fft.rfftfreq(beats.size, 1 / contact.RATE_HZ)[1:] * settings.tempo[:, None]
    response = 1j * hertz / (settings.high_pass_hz[:, None] + 1j * hertz)
    response /= 1 + 2j * np.pi * hertz * settings.smoothing_s[:, None]
    response *= np.sinc(hertz / FPS)  # each frame is exposed for its whole length
    sensed = np.fft.irfft(np.pad(np.fft.rfft(beats)[1:] * response, ((0, 0), (1, 0))), beats.size)

    position = rng.uniform(0, beats.size, (rows, 1)) + time * contact.RATE_HZ * settings.tempo[:, None]
    before, after = (np.take_along_axis(sensed, (position.astype(int) + k) % beats.size, axis=1) for k in (0, 1))
    pulse = before + (after - before) * (position % 1)

    sway = np.sin(2 * np.pi * (rng.uniform(0.05, 0.3, (rows, 1)) * time + rng.uniform(size=(rows, 1))))
    light = 1 + spread * settings.strength[:, GREEN, None] * rng.normal(size=(rows, 1)) * sway
    skin = light[:, None] * (1 - settings.strength[..., None] * pulse[:, None])
    return np.asarray(128 * (skin + settings.noise[:, None, None] * rng.normal(size=skin.shape)), np.float32)


def _observe_still(rgb: NDArray[np.float32], bpm: NDArray[np.float32], samples: int) -> Observed:
    motion = np.zeros((1, 6, rgb.shape[-1]), np.float32)
    starts = range(0, len(rgb), _CHUNK)
    parts = [observe(rgb[at : at + _CHUNK], motion, bpm[at : at + _CHUNK], FPS, samples) for at in starts]
    return Observed(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
