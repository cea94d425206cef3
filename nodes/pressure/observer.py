"""The node that turns a face's windows into CALM-BP's observations."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Node, Skip, Tick
from rppg_engine.nodes.face.regions import forehead_weights
from rppg_engine.nodes.pressure import averaging, bundle
from rppg_engine.nodes.pressure.bundle import Samples, Stretch
from rppg_engine.nodes.pressure.observation import CONTEXT_SECONDS, GREEN, VARIATION, Observed, drift_of, observe
from rppg_engine.nodes.pressure.payloads import Observations
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import to_host
from rppg_engine.nodes.signal.payloads import Window

_LEAST_VISIBLE = 0.1  # share of the forehead
_SHORTEST_WINDOW = 4.0  # seconds


class Observer(Node):
    """Window and HeartRate in; out, the forehead's cleaned Observations.

    It gathers the beats of each window that has an `ok` rate, and gives two observations: the mean of the even beats
    and of the odd ones. It skips with `no_forehead` when hair, a cap or gaps leave too few, and `short_window` under
    4 s.
    """

    bundle: Path | None = None
    """The folder that `train bp` wrote; the shipped weights if unset. Set it for all nodes as `defaults.bundle`."""
    samples: Samples | None = None
    """Samples in an observation of 2 s. Unset, it is the bundle's: 60 as shipped, 21 in the paper."""
    stretch: Stretch | None = None
    """Seconds over which beats are averaged. Unset, it is the bundle's: 60 as shipped. At 0, as in the paper, each
    whole second of the window has an observation of its own."""

    def open(self) -> None:
        trained = bundle.describe(self.bundle)
        self._samples = self.samples or trained.samples
        self._stretch = trained.stretch if self.stretch is None else self.stretch

    def reset(self) -> None:
        self._by_second: dict[int, Observed | None] = {}
        self._beats: dict[float, averaging.Harmonics] = {}

    def process(self, window: Window, heart_rate: HeartRate, tick: Tick) -> Observations | Skip:
        if heart_rate.status != Status.OK or heart_rate.bpm is None:
            return Skip(heart_rate.status)
        start = tick.time - window.rgb.shape[-1] / window.rate_hz
        if tick.time - start < _SHORTEST_WINDOW - 1e-6:
            return Skip(Status.SHORT_WINDOW)
        if self._stretch:
            return self._averaged(window, heart_rate, heart_rate.bpm, start, tick.time) or Skip(Status.NO_FOREHEAD)
        return self._each_second(window, heart_rate.bpm, start, tick.time) or Skip(Status.NO_FOREHEAD)

    def _averaged(self, window: Window, rate: HeartRate, bpm: float, start: float, end: float) -> Observations | None:
        rgb, seen = forehead(to_host(window.rgb), to_host(window.weight))
        # A custom node's waveform may be on a grid of its own.
        grid = np.arange(seen.size) / window.rate_hz
        pulse = np.interp(grid, np.arange(rate.waveform.size) / rate.rate_hz, np.nan_to_num(rate.waveform))
        traces = averaging.steady(rgb, to_host(window.motion), window.rate_hz)
        beats, bounds = averaging.cut_beats(traces, averaging.beat_phase(pulse, window.rate_hz, bpm))
        latest = max(self._beats, default=-math.inf)
        for beat, (first, last) in zip(beats, bounds.tolist(), strict=True):
            time = start + (first + last) / 2 / window.rate_hz
            if time > latest + 30 / bpm and seen[int(first) : int(last) + 2].all():
                self._beats[time] = beat
        self._beats = {time: beat for time, beat in self._beats.items() if time > min(start, end - self._stretch)}
        if len(self._beats) < averaging.FEWEST_BEATS:
            return None

        mean = averaging.mean_beat(averaging.without_shading(np.array([*self._beats.values()])))
        times = np.array([*self._beats])
        observed = observe_means(averaging.contexts(mean.halves, drift_of(rgb, window.rate_hz)), self._samples)
        if not observed.descriptors[:, GREEN, VARIATION].all():
            return None
        middles = (round(float(times[::2].mean()), 3), round(float(times[1::2].mean()), 3))
        return Observations(middles, *observed, _capture_hz(window), float(np.ptp(times)), float(mean.clarity[GREEN]))

    def _each_second(self, window: Window, bpm: float, start: float, end: float) -> Observations | None:
        """Successive windows share all observations but one, and each is computed once."""
        seconds = range(math.ceil(start + CONTEXT_SECONDS / 2), math.floor(end - CONTEXT_SECONDS / 2) + 1)
        known = self._by_second
        self._by_second = {at: known[at] if at in known else self._around(window, at - start, bpm) for at in seconds}
        usable = {float(second): observed for second, observed in self._by_second.items() if observed is not None}
        if not usable:
            return None
        signals, descriptors = (np.concatenate(arrays) for arrays in zip(*usable.values(), strict=True))
        return Observations(tuple(usable), signals, descriptors, _capture_hz(window))

    def _around(self, window: Window, middle: float, bpm: float) -> Observed | None:
        length = int(CONTEXT_SECONDS * window.rate_hz)
        first = min(max(round(middle * window.rate_hz - length / 2), 0), window.rgb.shape[-1] - length)
        rgb, weight, motion = (
            to_host(array[..., first : first + length]) for array in (window.rgb, window.weight, window.motion)
        )
        trace, seen = forehead(rgb, weight)
        if not seen.all():
            return None
        observed = observe(trace[None], motion[None], np.array([bpm], np.float32), window.rate_hz, self._samples)
        return observed if observed.descriptors[0, GREEN, VARIATION] > 0 else None


def forehead(rgb: NDArray[np.float32], weight: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The mean colour (3, samples) of the forehead's visible patches, and when enough of it is seen (samples,)."""
    area = forehead_weights(len(rgb))
    # Fixed over the trace: a changing mix of patches would look like a pulse.
    shares = area * weight.mean(axis=-1)
    trace = np.asarray(np.tensordot(shares / (shares.sum() + 1e-12), rgb, 1), np.float32)
    return trace, area @ weight >= _LEAST_VISIBLE * area.sum()


def observe_means(contexts: NDArray[np.float32], samples: int) -> Observed:
    """`observe` for `averaging.contexts`, from which motion is gone already."""
    still = np.zeros((1, 1, contexts.shape[-1]), np.float32)
    return observe(
        contexts, still, np.full(len(contexts), averaging.CONTEXT_BPM, np.float32), averaging.CONTEXT_HZ, samples
    )


def _capture_hz(window: Window) -> float:
    return min(window.capture_hz, window.rate_hz)
