"""Many stretches from each clip, by changes to its traces. They cost a hundredth of what a new clip does.

The clips supply what only a camera and a codec can: real noise, and a pulse as it comes out of compression.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import expit

from rppg_engine.nodes.face.regions import averaging_matrix, even_bands
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import mean
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.signal.stacking import TRACES
from rppg_engine.nodes.simulation.optics import blood_colour
from rppg_engine.nodes.video.sampling import Floats
from rppg_engine.training.pulse.lamps import Lamp
from rppg_engine.training.pulse.rhythms import HZ, Heart, draw_heart
from rppg_engine.training.pulse.traces import RATE_HZ, Traces, cut

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_REPEATED_SECONDS = 20.0
_COLOURED = ("rgb", "nearby", "background")


class Variations:
    def __init__(self, corpus: Sequence[Traces], hearts: Sequence[Heart]) -> None:
        self._corpus, self._hearts = corpus, hearts
        self._pulseless = [traces for traces in corpus if traces.cause == Status.LOW_QUALITY]

    def draw(self, seconds: float, random: Generator) -> Traces:
        """A stretch of `seconds`, or of the clip's length if that is less."""
        chance = random.random
        pulseless = self._pulseless and chance() < 0.33
        sources = self._pulseless if pulseless else self._corpus
        traces = _stretch(sources[random.integers(len(sources))], seconds, random)
        if plain := chance() < 0.1:
            traces = _plain(traces, random)
        # A lamp that was filmed may be one that only the references give away.
        if blind := traces.cause != Status.FLICKER and chance() < (0.5 if plain else 0.12):
            traces = traces._replace(window=_without_references(traces.window, random))
        if chance() < 0.5:
            traces = traces._replace(window=_fainter(traces.window, random))
        if traces.volume.any() and chance() < 0.3:
            traces = traces._replace(window=_with_colour(traces.window, traces.volume, random))
        if chance() < {Status.LOW_QUALITY: 0.62 if blind else 0.72, Status.MOTION: 0.2}.get(traces.cause, 0):
            traces = _with_pulse(traces, draw_heart(self._hearts, seconds, random, odd=0.28), random)
        window, cause = traces.window, traces.cause
        if self._pulseless and chance() < 0.3:
            other = self._pulseless[random.integers(len(self._pulseless))]
            window = _with_noise(window, _stretch(other, len(traces.volume) / RATE_HZ, random, True).window, random)
        if chance() < 0.35:
            window = _with_shading(window, traces.volume, random)
        for change, name, likelihood in (
            (_with_lamp, Status.FLICKER, 0.6 if blind else 0.35),
            (_with_nod, Status.MOTION, 0.2),
        ):
            if chance() < (likelihood if cause == Status.LOW_QUALITY else likelihood / 5):
                window, cause = change(window, random), name if cause == Status.LOW_QUALITY else cause
        for change, likelihood in (
            (_mirrored, 0.5),
            (_with_exposure_steps, 0.1),
            (_with_loss, 0.08),
            (_thinned, 0.06),
            (_grey, 0.04),
        ):
            if chance() < likelihood:
                window = change(window, random)
        return traces._replace(window=window, cause=cause)


def coarser(window: Window, side: int) -> Window:
    """The same on a grid of `side` by `side` patches, as other settings of the ROI nodes give."""
    if side * side == len(window.weight):
        return window
    along = averaging_matrix(even_bands(side), math.isqrt(len(window.weight)))
    pooling = np.kron(along, along)
    by_skin = pooling * (window.weight.mean(axis=-1) + 1e-6)
    rgb = np.tensordot(by_skin / by_skin.sum(axis=1, keepdims=True), window.rgb, 1)
    return replace(window, rgb=rgb, weight=pooling @ window.weight)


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
    window = _interpolated(traces.window, before, before + 1, places - before)
    volume, bpm = (
        np.interp(places, np.arange(length), each).astype(np.float32) for each in (traces.volume, traces.bpm)
    )
    window = replace(window, capture_hz=window.capture_hz * speed)
    return traces._replace(window=window, volume=volume, bpm=bpm * np.float32(speed))


def _interpolated(window: Window, before: np.ndarray, after: np.ndarray, share: np.ndarray) -> Window:
    """Each sample is `share` of the way from the sample `before` to the sample `after`."""
    start = cut(window, before)
    if not share.any():
        return start
    first, last, share = vars(start), vars(cut(window, after)), share.astype(np.float32)
    return replace(window, **{name: first[name] + (last[name] - first[name]) * share for name in TRACES})


def _times(window: Window) -> np.ndarray:
    return np.arange(window.weight.shape[1]) / RATE_HZ


def _lit(window: Window, skin: np.ndarray, nearby: np.ndarray | float, background: np.ndarray | float) -> Window:
    """With these relative changes."""
    changes = zip(_COLOURED, (skin, nearby, background), strict=True)
    return replace(window, **{name: getattr(window, name) * (1 + np.float32(change)) for name, change in changes})


def _fainter(window: Window, random: Generator) -> Window:
    """Pulse and noise alike. A larger face has less noise, and many a real pulse is fainter than an implant."""
    share = np.float32(random.uniform(0.3, 1.1))
    levels = {name: getattr(window, name) for name in (*_COLOURED, "motion")}
    return replace(window, **{name: share * each + (1 - share) * mean(each) for name, each in levels.items()})


def _plain(traces: Traces, random: Generator) -> Traces:
    """Steady levels with a sensor's noise alone, as from a fixed box or a camera that does not compress."""
    window, size = traces.window, 0.004 * 0.003 ** random.random()
    steady = {name: getattr(window, name).mean(axis=-1, keepdims=True) for name in _COLOURED}
    noise = [random.standard_normal(getattr(window, name).shape, np.float32) * size for name in _COLOURED]
    window = replace(window, **steady, motion=0 * window.motion, coding=0 * window.coding)
    window = _lit(window, noise[0], noise[1], noise[2] * random.random())
    if random.random() < 0.5:
        window = replace(window, weight=np.ones_like(window.weight))
    return Traces(window, 0 * traces.volume, np.nan * traces.bpm, Status.LOW_QUALITY, traces.person)


def _with_pulse(traces: Traces, heart: Heart, random: Generator) -> Traces:
    window, times, pulse = traces.window, _times(traces.window), heart.waveform()
    patches, volume = len(window.weight), pulse(times).astype(np.float32)
    colour = blood_colour(random) if random.random() < 0.85 else random.uniform((0, 1, 0), (0.7, 1, 1))
    # A codec keeps the brightness of a small change, and often loses its colour.
    kept = min(random.uniform(0, 2.5), 1)
    colour = (kept * colour + (1 - kept) * (_LUMA @ colour)) * -0.0005 * 16 ** random.random()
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
        _lit(window, skin, nearby, 0), volume, bpm, Status.IRREGULAR if np.isnan(bpm[0]) else "", traces.person
    )


def _with_colour(window: Window, volume: Floats, random: Generator) -> Window:
    """Give back some of the pulse's colour, as a higher bit rate would keep it."""
    colour = blood_colour(random)
    change = np.outer(colour - _LUMA @ colour, volume * -random.uniform(0, 0.003)).astype(np.float32)
    return _lit(window, np.sqrt(window.weight.mean(axis=-1))[:, None, None] * change, 0.3 * change, 0)


def _with_shading(window: Window, volume: Floats, random: Generator) -> Window:
    """A real face's brightness wanders as it tilts to the light, and the head's recoil tilts it with each beat."""
    wander = lfilter([1], [1, -random.uniform(0.7, 0.98)], random.standard_normal(len(volume)))
    wander *= 0.004 * 0.1 ** random.random() / np.diff(wander).std() / 3
    beat = np.roll(volume, random.integers(-8, 8)) * random.normal(0, 0.0007)
    change = np.outer(random.normal(1, 0.05, 3), wander + beat).astype(np.float32)
    skin, nearby = (random.normal(1, random.uniform(0.1, 0.8), (n, 1, 1)) for n in (len(window.weight), 4))
    return _lit(window, np.float32(skin) * change, np.float32(nearby * random.random()) * change, 0)


def _with_noise(window: Window, noise: Window, random: Generator) -> Window:
    """Another clip's noise is added, steadily or in bursts, as when a head turns and rests."""
    share = np.full(window.weight.shape[1], random.uniform(0.2, 1), np.float32)
    if random.random() < 0.5:
        share *= 3 * expit(6 * np.sin(2 * np.pi * (random.uniform(0.07, 0.35) * _times(window) + random.random())) - 2)

    def scaled(traces: Floats) -> Floats:
        return np.asarray(np.cumsum(np.diff(traces, prepend=traces[..., :1]) * share, axis=-1))

    skin, nearby, background = (scaled(np.log(np.abs(getattr(noise, name)) + 2)) for name in _COLOURED)
    # Where the other face has no skin, its noise would swamp skin that this one has.
    skin *= np.minimum(noise.weight.mean(axis=-1) / (window.weight.mean(axis=-1) + 0.01), 1)[:, None, None]
    lit = _lit(window, *(np.expm1(np.clip(each, -2, 2)) for each in (skin, nearby, background)))
    return replace(lit, motion=window.motion + scaled(noise.motion))


def _with_lamp(window: Window, random: Generator) -> Window:
    times = _times(window)
    lamp = Lamp.draw(times[-1], random)
    if not window.nearby.any():  # Nothing could tell a lamp of blood's colour that lights only the face from a pulse.
        white = 1 + random.uniform(-0.4, 0.4) * np.array([1, 0, -1])
        lamp = lamp if lamp.on_wall > 0.5 and window.background.any() else lamp._replace(colour=white)
    change, unevenness = lamp(times).astype(np.float32), random.uniform(0, 0.25)
    skin, nearby = (random.normal(1, unevenness, (count, 1, 1)) for count in (len(window.weight), 4))
    nearby[2:] *= np.minimum(random.uniform(0.1, 2, (2, 1, 1)), 1)  # Some wall shows beside the face.
    return _lit(window, np.float32(skin) * change, np.float32(nearby) * change, lamp.on_wall * change)


def _with_nod(window: Window, random: Generator) -> Window:
    phase = 2 * np.pi * (random.uniform(0.6, 3) * _times(window) + random.random())
    swing = np.float32(0.004 * 15 ** random.random() * np.sin(phase))
    shading = swing + np.float32(random.normal(0, 5)) * swing**2
    colour = np.float32(random.normal(1, 0.25, (3, 1)))
    skin, nearby = (np.float32(random.normal(random.normal(0, 0.1), 0.15, (n, 1, 1))) for n in (len(window.weight), 4))
    moved = window.motion + np.float32(random.normal(0, 1, (6, 1)) * [[0.5], [0.7], [0.2], [0.5], [1], [0.3]]) * swing
    return replace(_lit(window, skin * colour * shading, nearby * shading, 0), motion=moved)


def _mirrored(window: Window, _random: Generator) -> Window:
    side = math.isqrt(len(window.weight))
    order = np.arange(side * side).reshape(side, side)[:, ::-1].ravel()
    return replace(window, rgb=window.rgb[order], weight=window.weight[order])


def _with_exposure_steps(window: Window, random: Generator) -> Window:
    times, change = _times(window), np.zeros((3, 1))
    for time in random.uniform(0, times[-1], random.integers(1, 4)):
        size = (
            0.3 * 0.02 ** random.random() * (random.normal(0, 0.7) + random.normal(0, random.choice([0, 0.3]), (3, 1)))
        )
        change = change + size * np.clip((times - time) / random.choice([0.01, 0.01, 0.1, 0.4]), 0, 1)
    return _lit(window, *[np.expm1(change)] * 3)


def _with_loss(window: Window, random: Generator) -> Window:
    times = _times(window)
    lost = np.abs(times - random.uniform(2.1, times[-1] - 2.1)) < random.uniform(0.1, 2)
    bridged = _bridged(window, np.flatnonzero(~lost))
    return replace(bridged, weight=window.weight * ~lost)


def _thinned(window: Window, random: Generator) -> Window:
    """As from a slower camera."""
    stride = int(random.integers(2, 5))
    bridged = _bridged(window, np.arange(0, window.weight.shape[1], stride))
    return replace(bridged, capture_hz=min(window.capture_hz, RATE_HZ / stride))


def _bridged(window: Window, seen: np.ndarray) -> Window:
    """Only the samples `seen` are real, and the rest are interpolated."""
    places = np.interp(np.arange(window.weight.shape[1]), seen, np.arange(len(seen)))
    before = np.minimum(places.astype(np.intp), len(seen) - 2)
    return _interpolated(window, seen[before], seen[before + 1], places - before)


def _grey(window: Window, _random: Generator) -> Window:
    def luma(rgb: Floats) -> Floats:
        return np.repeat(_LUMA[None] @ rgb, 3, axis=-2)

    return replace(window, **{name: luma(getattr(window, name)) for name in _COLOURED})


def _without_references(window: Window, random: Generator) -> Window:
    """A face that fills the frame has no background, an older recording nothing nearby, and a fixed box neither."""
    choices = [["background"], ["nearby", "coding"], ["background", "nearby", "motion", "coding"]]
    return replace(
        window, **{name: 0 * getattr(window, name) for name in choices[random.choice(3, p=[0.25, 0.35, 0.4])]}
    )
