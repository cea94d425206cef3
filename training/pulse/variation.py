"""Many stretches from each clip, by changes to its traces. They cost a hundredth of what a new clip does.

The clips supply what only a camera and a codec can: real noise, and a pulse as it comes out of compression.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from rppg_engine.nodes.pulse.changes import coding_of
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.simulation.optics import blood_colour
from rppg_engine.training.pulse import disturbances
from rppg_engine.training.pulse.rhythms import HZ, Heart, draw_heart
from rppg_engine.training.pulse.traces import RATE_HZ, Traces

_REPEATED_SECONDS = 20.0


class Variations:
    def __init__(self, corpus: Sequence[Traces], hearts: Sequence[Heart]) -> None:
        self._corpus, self._hearts = corpus, hearts
        self._pulseless = [traces for traces in corpus if traces.cause == Status.LOW_QUALITY]

    def draw(self, seconds: float, random: Generator) -> Traces:
        """A stretch of `seconds`, or of the clip's length if that is less."""
        chance = random.random
        pulseless = self._pulseless and chance() < 0.33
        sources = self._pulseless if pulseless else self._corpus
        traces = _stretch(sources[int(random.integers(len(sources)))], seconds, random)
        if plain := chance() < 0.1:
            traces = _plain(traces, random)
        # A lamp that was filmed may be one that only the references give away.
        if blind := traces.cause != Status.FLICKER and chance() < (0.5 if plain else 0.12):
            traces = traces._replace(window=disturbances.without_references(traces.window, random))
        if chance() < 0.5:
            traces = traces._replace(window=disturbances.fainter(traces.window, random))
        if traces.volume.any() and chance() < 0.3:
            traces = traces._replace(window=disturbances.with_colour(traces.window, traces.volume, random))
        pulsed: dict[str, float] = {Status.LOW_QUALITY: 0.62 if blind else 0.72, Status.MOTION: 0.2}
        if chance() < pulsed.get(traces.cause, 0):
            traces = _with_pulse(traces, draw_heart(self._hearts, seconds, random, odd=0.22), random)
        window, cause = traces.window, traces.cause
        if self._pulseless and chance() < 0.3:
            other = self._pulseless[random.integers(len(self._pulseless))]
            window = disturbances.with_noise(
                window, _stretch(other, len(traces.volume) / RATE_HZ, random, True).window, random
            )
        if chance() < 0.35:
            window = disturbances.with_shading(window, traces.volume, random)
        for change, name, likelihood in (
            (disturbances.with_lamp, Status.FLICKER, 0.6 if blind else 0.35),
            (disturbances.with_nod, Status.MOTION, 0.2),
        ):
            if chance() < (likelihood if cause == Status.LOW_QUALITY else likelihood / 5):
                window, cause = change(window, random), name if cause == Status.LOW_QUALITY else cause
        for change, likelihood in (
            (disturbances.mirrored, 0.5),
            (disturbances.with_exposure_steps, 0.1),
            (disturbances.with_loss, 0.08),
            (disturbances.thinned, 0.06),
            (disturbances.grey, 0.04),
        ):
            if chance() < likelihood:
                window = change(window, random)
        return traces._replace(window=window, cause=cause)


def _stretch(traces: Traces, seconds: float, random: Generator, whole: bool = False) -> Traces:
    """Some part, at another speed. Noise may run backward and forward, so a short clip lasts longer."""
    length, samples = len(traces.volume), round(seconds * RATE_HZ)
    if traces.cause == Status.LOW_QUALITY:
        samples = samples if whole else min(samples, max(length, round(_REPEATED_SECONDS * RATE_HZ)))
        speed = 1.5 ** random.uniform(-1, 1) if random.random() < 0.7 else 1.0
        places = np.arange(samples) * speed + random.integers(2 * length)
        places = np.abs(places % (2 * length - 2) - (length - 1))
    else:
        samples = min(samples, length)
        speed = min(1.2 ** random.uniform(-1, 1), (length - 1) / (samples - 1)) if random.random() < 0.6 else 1.0
        spare = math.floor(length - 1 - (samples - 1) * speed + 1e-6)
        places = np.arange(samples) * speed + random.integers(spare + 1)
        # Backward, a beat has another shape, so that the nets do not lean on the shapes of a finger's pulse.
        places = places[:: random.choice([1, -1], p=[0.6, 0.4])]
    before = np.minimum(places.astype(np.intp), length - 2)
    window = disturbances.interpolated(traces.window, before, before + 1, places - before)
    volume, bpm = (
        np.interp(places, np.arange(length), each).astype(np.float32) for each in (traces.volume, traces.bpm)
    )
    window = replace(window, capture_hz=window.capture_hz * speed)
    return traces._replace(window=window, volume=volume, bpm=bpm * np.float32(speed))


def _plain(traces: Traces, random: Generator) -> Traces:
    """Steady levels with a sensor's noise alone, as from a fixed box or a camera that does not compress."""
    window, size = traces.window, 0.004 * 0.003 ** random.random()
    steady = {name: getattr(window, name).mean(axis=-1, keepdims=True) for name in disturbances.COLOURED}
    noise = [random.standard_normal(getattr(window, name).shape, np.float32) * size for name in disturbances.COLOURED]
    window = replace(window, **steady, motion=0 * window.motion, coding=0 * coding_of(window))
    window = disturbances.lit(window, noise[0], noise[1], noise[2] * random.random())
    if random.random() < 0.5:
        window = replace(window, weight=np.ones_like(window.weight))
    return Traces(window, 0 * traces.volume, np.nan * traces.bpm, Status.LOW_QUALITY, traces.person)


def _with_pulse(traces: Traces, heart: Heart, random: Generator) -> Traces:
    window, times, pulse = traces.window, disturbances.times_of(traces.window), heart.waveform()
    patches, volume = len(window.weight), pulse(times).astype(np.float32)
    colour = blood_colour(random) if random.random() < 0.85 else random.uniform((0, 1, 0), (0.7, 1, 1))
    # A codec keeps the brightness of a small change, and often loses its colour.
    kept = min(random.uniform(0, 2.5), 1)
    colour = (kept * colour + (1 - kept) * (disturbances.LUMA @ colour)) * -0.0005 * 16 ** random.random()
    strength = np.exp(random.normal(0, random.uniform(0, 0.5), patches)) * np.sqrt(window.weight.mean(axis=-1))
    strength /= np.average(strength, weights=window.weight.mean(axis=-1) + 1e-6) + 1e-6
    leak = random.uniform(0, [0.6, 0.7, 0.5, 0.9]) * random.choice([0, 1], p=[0.15, 0.85])
    skin, nearby = (np.outer(share, colour).astype(np.float32)[..., None] * volume for share in (strength, leak))
    if random.random() < 0.4:  # The head recoils, which moves edges across the patches.
        recoil = pulse(times + random.uniform(0, 0.25)).astype(np.float32) * np.float32(random.uniform(0, 0.001))
        skin, nearby = (each + np.float32(random.normal(0, 1, (len(each), 1, 1))) * recoil for each in (skin, nearby))
        window = replace(window, motion=window.motion + np.float32(random.normal(0, 0.5, (6, 1))) * recoil)
    bpm = np.interp(times, np.arange(len(heart.bpm)) / HZ, heart.bpm).astype(np.float32)
    return Traces(
        disturbances.lit(window, skin, nearby, 0),
        volume,
        bpm,
        Status.IRREGULAR if np.isnan(bpm[0]) else "",
        traces.person,
    )
