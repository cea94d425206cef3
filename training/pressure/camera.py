"""A camera model: a contact pulse becomes the three colours of a forehead, and is averaged as the graph would."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pressure import averaging, prior
from rppg_engine.nodes.pressure.averaging import CONTEXT_HZ, ORDERS
from rppg_engine.nodes.pressure.observation import GREEN
from rppg_engine.nodes.pressure.observer import observe_means
from rppg_engine.nodes.pressure.person import NOBODY
from rppg_engine.nodes.pressure.wording import STATES
from rppg_engine.nodes.pulse.blood import BLOOD_RGB
from rppg_engine.training.pressure.contact import Source
from rppg_engine.training.pressure.examples import Dataset, Examples, expected_of
from rppg_engine.training.pressure.noise import FaceNoise
from rppg_engine.training.pressure.segments import Segment

CLEAN, NOISY = "contact PPG at 30 Hz", "under face noise"
TRAINING_DRAWS = 48
"""Cameras for each person."""
_TEST_SITTINGS, _MOST_SEGMENTS = 6, 8
_FRAME_RATES = (15, 20, 25, 30, 30, 30)
_GREEN_STRENGTH = 0.002  # RMS of the pulse over the colour's level
_SHORTEST_STRETCH = 10.0  # seconds: one window
_QUIETEST = 0.05  # of a face's noise, for cameras and light better than those that it came from
_HIGHEST_CUT_HZ, _LONGEST_LAG = 0.6, 0.04
_RIPPLE = 0.1
_SWAY, _BREATHS_HZ = 0.04, (0.1, 0.35)  # of the rate, with breathing
_CHROMINANCE = np.array([-1, 2, -1])
_CHUNK = 512


class Camera(NamedTuple):
    """A sensor, a skin and a light. The defaults leave a pulse as it is."""

    noise: FaceNoise
    noise_gain: float = 0.0
    strength: NDArray[np.float64] = _GREEN_STRENGTH * BLOOD_RGB
    fps: float = 30.0
    high_pass_hz: float = 0.0
    """A first-order high-pass, as AC coupling and automatic exposure are."""
    lag: float = 0.0
    """The time constant in seconds of a first-order low-pass, as softer tissue and temporal denoising are."""
    ripple: NDArray[np.complex128] = np.zeros(2, complex)
    """A smooth change of gain and phase over frequency, for filters of any other kind."""
    tempo: float = 1.0

    @classmethod
    def draw(cls, faces: Sequence[FaceNoise], rng: np.random.Generator) -> "Camera":
        """The responses span those of the sources, so that no response tells which source a pulse is from."""
        return cls(
            faces[int(rng.integers(len(faces)))],
            min(1.0, (_QUIETEST ** rng.uniform(-0.5, 1))),
            _GREEN_STRENGTH * BLOOD_RGB * rng.lognormal(0, 0.5) * rng.lognormal(0, 0.15, 3),
            float(rng.choice(_FRAME_RATES)),
            rng.uniform(0, _HIGHEST_CUT_HZ),
            rng.uniform(0, _LONGEST_LAG),
            rng.normal(0, _RIPPLE, (2, 2)) @ np.array([1, 1j]),
            rng.lognormal(0, 0.04),
        )

    def response(self, hz: NDArray[np.float64]) -> NDArray[np.complex128]:
        filtered = 1j * hz / (self.high_pass_hz + 1j * hz) / (1 + 2j * np.pi * hz * self.lag)
        # A frame is exposed for its whole length, and the window draws straight lines between a slower camera's.
        sampled = np.sinc(hz / self.fps) ** (1 if self.fps == CONTEXT_HZ else 3) * (hz < self.fps / 2)
        return np.asarray(filtered * sampled * np.exp(self.ripple @ np.cos(np.outer([1, 2], np.pi * hz / 8))))

    def film(self, segment: Segment, seconds: float, rng: np.random.Generator) -> tuple[NDArray[np.float32], float]:
        """The two `averaging.contexts` after `seconds` of this pulse, and their clarity."""
        time, bpm = np.arange(round(seconds * CONTEXT_HZ)) / CONTEXT_HZ, segment.bpm * self.tempo
        angular = 2 * np.pi * rng.uniform(*_BREATHS_HZ)
        phase = rng.uniform() + bpm / 60 * (time + _SWAY * np.sin(angular * time) / angular)
        pulse = averaging.waves(segment.beat * self.response(ORDERS * bpm / 60), phase)
        noise, drift = self.noise.draw(time.size, rng)
        traces = self.noise_gain * noise - self.strength[:, None] * pulse
        # The graph times the beats by the whole face, which has about half the forehead's noise.
        fused = -_CHROMINANCE @ (traces - self.noise_gain * noise / 2)
        beats, _ = averaging.cut_beats(traces, averaging.beat_phase(fused, CONTEXT_HZ, bpm))
        if len(beats) < averaging.FEWEST_BEATS:
            return self.film(segment, 2 * seconds, rng)
        mean = averaging.mean_beat(averaging.without_shading(beats))
        return averaging.contexts(mean.halves, self.noise_gain * drift), float(mean.clarity[GREEN])


class _Shot(NamedTuple):
    person: int
    sitting: int
    segment: Segment
    camera: Camera
    seconds: float


def contact_dataset(
    sources: Sequence[Source],
    checks: Sequence[Source],
    faces: Sequence[FaceNoise],
    samples: int,
    stretch: float,
    seed: int,
    draws: int = TRAINING_DRAWS,
) -> Dataset:
    """`sources` to train on and `checks` only to test on, as the camera model sees them."""
    rng, everything = np.random.default_rng(seed), [*sources, *checks]
    subjects = [subject for source in everything for subject in source.subjects]
    source_of = np.repeat(np.arange(len(everything)), [len(source.subjects) for source in everything])
    expected = np.array([expected_of(subject.person) for subject in subjects])
    longest = max(stretch, _SHORTEST_STRETCH)

    def some_seconds() -> float:
        return float(_SHORTEST_STRETCH * (longest / _SHORTEST_STRETCH) ** np.clip(rng.uniform(-0.2, 1.3), 0, 1))

    def examples(shots: list[_Shot], halves: int) -> Examples:
        contexts, clarity = zip(*(shot.camera.film(shot.segment, shot.seconds, rng) for shot in shots), strict=True)
        record = np.repeat(np.arange(len(shots)), halves)
        rgb = np.concatenate([both[:halves] for both in contexts])
        parts = [observe_means(rgb[at : at + _CHUNK], samples) for at in range(0, len(rgb), _CHUNK)]
        signals, descriptors = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        person, sitting = np.array([shot[:2] for shot in shots])[record].T
        pressure = np.array([shot.segment.pressure for shot in shots], np.float32)[record]
        state = np.zeros_like(record)
        labels = (state, pressure, expected[person], source_of[person], person, sitting, record)
        return Examples(signals, descriptors, np.array(clarity)[record], *labels)

    train, clean, noisy = list[_Shot](), list[_Shot](), list[_Shot]()
    for person, subject in enumerate(subjects):
        for _ in range(draws if source_of[person] < len(sources) else 0):
            segment = subject.segments[rng.integers(len(subject.segments))]
            train.append(_Shot(person, len(train), segment, Camera.draw(faces, rng), some_seconds()))
        count = len(subject.segments)
        tested = [subject.segments[at] for at in np.linspace(0, count - 1, min(count, _MOST_SEGMENTS), dtype=int)]
        clean += [_Shot(person, person, segment, Camera(faces[0]), longest) for segment in tested]
        for _ in range(_TEST_SITTINGS):
            camera, sitting = Camera.draw(faces, rng), len(noisy)
            noisy += [_Shot(person, sitting, segment, camera, some_seconds()) for segment in tested]
    training = examples(train, 1)
    training.state[:] = STATES.index("resting")  # for all alike, or the prompt would name the source
    return Dataset(
        sources={source.name: source.credit for source in everything},
        train=training,
        tests={CLEAN: examples(clean, 2), NOISY: examples(noisy, 2)},
        capture_hz=min(_FRAME_RATES),
        population=prior.shipped().expect(NOBODY)[0],
    )
