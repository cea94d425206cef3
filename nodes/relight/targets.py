"""The pulses that can be written: blood volume at a media time, systole up, with an RMS of 1."""

import math
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pulse.extractors import pos
from rppg_engine.nodes.pulse.recorded import Recording
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.filters import band_pass

Target: TypeAlias = Callable[[float], float]

BPM_RANGE = (30.0, 240.0)
_CREST = 3.0
_LONGEST_STEP_SECONDS = 0.25
_RESTING_BPM = (64.0, 90.0)
# Breathing, the baroreflex and two slower drifts: the period in seconds and the swing in bpm of each.
_WANDER_SECONDS, _WANDER_BPM = np.array([4.0, 10.0, 35.0, 120.0]), np.array([1.5, 2.0, 3.5, 5.0])
_BEAT_SHAPE = np.array([1.0, 0.3, 0.1])


def fixed_rate(bpm: float) -> Target:
    """A sinusoid, as in the paper. At 0 bpm it is no pulse at all."""
    return lambda time: math.sqrt(2) * math.sin(2 * math.pi * bpm / 60 * time)


def waveform(path: Path) -> Target:
    """A CSV file's columns `t` and `ppg`, less their drift, repeated for as long as the video lasts."""
    recording = Recording.read(path)
    if recording.step > _LONGEST_STEP_SECONDS:
        raise UsageError(f"{path}: rows are {recording.step:g} s apart, too far for a pulse; give t in seconds")
    if recording.seconds < 1:
        raise UsageError(f"{path}: the waveform lasts {recording.seconds:g} s; give at least 1 s, with t in seconds")
    return lambda time: float(np.clip(recording(time % recording.seconds), -_CREST, _CREST))


def wandering(random: np.random.Generator) -> Target:
    """A resting pulse whose rate drifts at random."""
    centre = random.uniform(*_RESTING_BPM)
    angular = 2 * np.pi / (_WANDER_SECONDS * random.uniform(0.8, 1.25, len(_WANDER_SECONDS)))
    phases = random.uniform(0, 2 * np.pi, len(angular))
    harmonics = np.arange(1, len(_BEAT_SHAPE) + 1)
    shape = _BEAT_SHAPE / np.sqrt(_BEAT_SHAPE @ _BEAT_SHAPE / 2)

    def target(time: float) -> float:
        beats = (centre * time + _WANDER_BPM @ (np.sin(angular * time + phases) / angular)) / 60
        return float(shape @ np.sin(2 * np.pi * beats * harmonics))

    return target


class Multiple:
    """A sinusoid at `factor` times the rate that is read from the face. Call it in order of time."""

    LOOK_AHEAD_SECONDS = 6.0
    _WINDOW_SECONDS = 10.0
    _GRID_HZ = 30.0
    _OWN_BPM = np.arange(42, 200, 0.25)

    def __init__(self, factor: float) -> None:
        self._factor = factor
        self._steps: deque[tuple[float, Floats]] = deque()
        self._readings: deque[float] = deque(maxlen=3)
        self._read_at = -math.inf
        self._time = self._beats = 0.0

    def observe(self, time: float, step: Floats) -> None:
        """Take the relative change in colour of the face's patches (patches, 3) since the frame before."""
        self._steps.append((time, step))
        while self._steps[0][0] < time - self._WINDOW_SECONDS:
            self._steps.popleft()

    def __call__(self, time: float) -> float:
        if time >= self._read_at + 1 and self._steps and self._steps[-1][0] - self._steps[0][0] >= 2:
            self._read_at = time
            self._readings.append(self._own_bpm())
        if not self._readings:
            return 0.0
        self._beats += np.clip(self._factor * np.median(self._readings), *BPM_RANGE) / 60 * (time - self._time)
        self._time = time
        return math.sqrt(2) * math.sin(2 * math.pi * self._beats)

    def _own_bpm(self) -> float:
        """The tallest line of POS over the patches, the quiet ones counting for more."""
        times = np.array([time for time, _ in self._steps])
        traces = np.exp(np.cumsum([step for _, step in self._steps], axis=0)).transpose(1, 2, 0)
        grid = np.arange(times[0], times[-1], 1 / self._GRID_HZ)
        rgb = np.apply_along_axis(lambda trace: np.interp(grid, times, trace), -1, traces)
        pulses = band_pass(pos(rgb, self._GRID_HZ), self._GRID_HZ)
        pulse = (1 / (pulses.var(axis=-1) + 1e-12)) @ pulses
        waves = np.exp(2j * np.pi * np.outer(grid, self._OWN_BPM / 60))
        return float(self._OWN_BPM[np.abs((pulse * np.hanning(len(pulse))) @ waves).argmax()])
