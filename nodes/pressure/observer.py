"""The node that turns a face's windows into CALM-BP's observations."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Batched, Skip, Tick
from rppg_engine.nodes.face.regions import forehead_weights
from rppg_engine.nodes.pressure import averaging, bundle
from rppg_engine.nodes.pressure.bundle import Samples, Stretch
from rppg_engine.nodes.pressure.observation import CONTEXT_SECONDS, GREEN, VARIATION, Observed, drift_of, observe
from rppg_engine.nodes.pressure.payloads import Observations
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import Doubles, Floats, to_host
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.signal.rows import at_places, padded
from rppg_engine.nodes.signal.stacking import form_of, in_groups, replacing, stack, stack_field

_LEAST_VISIBLE = 0.1  # share of the forehead
_SHORTEST_WINDOW = 4.0  # seconds
_NO_FOREHEAD = Skip(Status.NO_FOREHEAD)


class _Rated(NamedTuple):
    """A window with an `ok` rate, and its media times."""

    window: Window
    reading: HeartRate
    bpm: float
    start: float
    end: float


class _Beats(NamedTuple):
    """Beats by their media times, as of one window."""

    rated: _Rated
    beats: dict[float, averaging.Harmonics]
    drift: Doubles


class Observer(Batched):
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
        return self.process_many([window], [heart_rate], [tick])[0]

    def process_many(
        self, window: Sequence[Window], heart_rate: Sequence[HeartRate], tick: Sequence[Tick]
    ) -> list[Observations | Skip]:
        rated = list(map(_rated, window, heart_rate, tick))
        if not self._stretch:
            return [self._each_second(each) if isinstance(each, _Rated) else each for each in rated]
        own = replacing(_Rated, rated, partial(in_groups, form=_form, compute=_cut))
        gathered = [self._gather(each) if isinstance(each, _Beats) else each for each in own]
        return replacing(_Beats, gathered, self._average)

    def _gather(self, own: _Beats) -> _Beats | Skip:
        """The window's own beats, after those of the earlier windows in the stretch."""
        newer = max(self._beats, default=-math.inf) + 30 / own.rated.bpm
        oldest = min(own.rated.start, own.rated.end - self._stretch)
        beats = self._beats | {time: beat for time, beat in own.beats.items() if time > newer}
        self._beats = {time: beat for time, beat in beats.items() if time > oldest}
        return own._replace(beats=self._beats) if len(self._beats) >= averaging.FEWEST_BEATS else _NO_FOREHEAD

    def _average(self, stretches: Sequence[_Beats]) -> list[Observations | Skip]:
        beats, real = padded([[*each.beats.values()] for each in stretches])
        mean = averaging.mean_beat(averaging.without_shading(beats, real), real)
        contexts = averaging.contexts(mean.halves, np.array([each.drift for each in stretches]))
        observed = observe_means(contexts.reshape(-1, *contexts.shape[2:]), self._samples)
        signals, descriptors = (each.reshape(-1, 2, *each.shape[1:]) for each in observed)
        variations = descriptors[:, :, GREEN, VARIATION]
        results: list[Observations | Skip] = []
        for row, stretch in enumerate(stretches):
            times, capture_hz = [*stretch.beats], _capture_hz(stretch.rated.window)
            middles = (round(fmean(times[::2]), 3), round(fmean(times[1::2]), 3))
            clarity = float(mean.clarity[row, GREEN])
            seen = Observations(middles, signals[row], descriptors[row], capture_hz, times[-1] - times[0], clarity)
            results.append(seen if all(variations[row]) else _NO_FOREHEAD)
        return results

    def _each_second(self, rated: _Rated) -> Observations | Skip:
        """Successive windows share all observations but one, and each is computed once."""
        window, _, bpm, start, end = rated
        seconds = range(math.ceil(start + CONTEXT_SECONDS / 2), math.floor(end - CONTEXT_SECONDS / 2) + 1)
        known = self._by_second
        self._by_second = {at: known[at] if at in known else self._around(window, at - start, bpm) for at in seconds}
        usable = {float(second): observed for second, observed in self._by_second.items() if observed is not None}
        if not usable:
            return _NO_FOREHEAD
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


def _rated(window: Window, reading: HeartRate, tick: Tick) -> _Rated | Skip:
    if reading.status != Status.OK or reading.bpm is None:
        return Skip(reading.status)
    seconds = window.rgb.shape[-1] / window.rate_hz
    if seconds < _SHORTEST_WINDOW - 1e-6:
        return Skip(Status.SHORT_WINDOW)
    return _Rated(window, reading, reading.bpm, tick.time - seconds, tick.time)


def _form(rated: _Rated) -> tuple[object, ...]:
    return form_of(rated.window), rated.reading.waveform.shape, rated.reading.rate_hz


def _cut(alike: Sequence[_Rated]) -> list[_Beats]:
    """The beats of each window during which the forehead was seen."""
    windows, readings, rates, _, _ = zip(*alike, strict=True)
    rate_hz = windows[0].rate_hz
    rgb, weight, motion = (stack_field(windows, name) for name in ("rgb", "weight", "motion"))
    rgb, seen = forehead(rgb, weight)
    # A custom node's waveform may be on a grid of its own.
    places = np.arange(rgb.shape[-1]) * readings[0].rate_hz / rate_hz
    pulses = at_places(np.nan_to_num(stack([each.waveform for each in readings])), places)
    phase = averaging.beat_phase(pulses, rate_hz, np.array(rates)[:, None])
    beats, bounds = averaging.cut_beats(averaging.steady(rgb, motion, rate_hz), phase)
    results = []
    rows = zip(alike, beats, bounds.tolist(), seen.tolist(), drift_of(rgb, rate_hz), strict=True)
    for rated, own, spans, shown, drift in rows:
        by_time = {
            rated.start + (first + last) / 2 / rate_hz: beat
            for beat, (first, last) in zip(own, spans, strict=True)
            if not math.isnan(first) and all(shown[int(first) : int(last) + 2])
        }
        results.append(_Beats(rated, by_time, drift))
    return results


def forehead(rgb: Floats, weight: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The mean colour (..., 3, samples) of the forehead's visible patches, and when enough of it is seen."""
    area = forehead_weights(weight.shape[-2])
    # Fixed over the trace: a changing mix of patches would look like a pulse.
    shares = (area * weight.mean(axis=-1)).astype(np.float32)
    shares /= shares.sum(axis=-1, keepdims=True) + 1e-12
    trace = shares[..., None, :] @ rgb.reshape(*shares.shape, -1)
    return trace.reshape(*shares.shape[:-1], *rgb.shape[-2:]), area @ weight >= _LEAST_VISIBLE * area.sum()


def observe_means(contexts: NDArray[np.float32], samples: int) -> Observed:
    """`observe` for `averaging.contexts`, from which motion is gone already."""
    still = np.zeros((1, 1, contexts.shape[-1]), np.float32)
    return observe(
        contexts, still, np.full(len(contexts), averaging.CONTEXT_BPM, np.float32), averaging.CONTEXT_HZ, samples
    )


def _capture_hz(window: Window) -> float:
    return min(window.capture_hz, window.rate_hz)
