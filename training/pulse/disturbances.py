"""Changes to a window's traces: more noise, a lamp, a nod, a loss, another camera. Each keeps the truth."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import expit

from rppg_engine.nodes.face.regions import averaging_matrix, even_bands
from rppg_engine.nodes.signal.arrays import Array, Floats, mean
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.signal.stacking import TRACES
from rppg_engine.nodes.simulation import sensor
from rppg_engine.nodes.simulation.optics import blood_colour
from rppg_engine.training.pulse.lamps import Lamp
from rppg_engine.training.pulse.traces import RATE_HZ, cut

LUMA = sensor.LUMA.astype(np.float32)
COLOURED = ("rgb", "nearby", "background")


def coarser(window: Window, side: int) -> Window:
    """The same on a grid of `side` by `side` patches, as other settings of the ROI nodes give."""
    if side * side == len(window.weight):
        return window
    along = averaging_matrix(even_bands(side), math.isqrt(len(window.weight)))
    pooling = np.kron(along, along)
    by_skin = pooling * (window.weight.mean(axis=-1) + 1e-6)
    rgb = np.tensordot(by_skin / by_skin.sum(axis=1, keepdims=True), window.rgb, 1)
    return replace(window, rgb=rgb, weight=pooling @ window.weight)


def interpolated(window: Window, before: np.ndarray, after: np.ndarray, share: np.ndarray) -> Window:
    """Each sample is `share` of the way from the sample `before` to the sample `after`."""
    start = cut(window, before)
    if not share.any():
        return start
    first, last, share = vars(start), vars(cut(window, after)), share.astype(np.float32)
    return replace(window, **{name: first[name] + (last[name] - first[name]) * share for name in TRACES})


def times_of(window: Window) -> np.ndarray:
    return np.arange(window.weight.shape[1]) / RATE_HZ


def lit(window: Window, skin: Array, nearby: Array, background: Array) -> Window:
    """With these relative changes."""
    changes = zip(COLOURED, (skin, nearby, background), strict=True)
    return replace(window, **{name: getattr(window, name) * (1 + np.float32(change)) for name, change in changes})


def fainter(window: Window, random: Generator) -> Window:
    """Pulse and noise alike. A larger face has less noise, and many a real pulse is fainter than an implant."""
    share = np.float32(random.uniform(0.3, 1.1))
    levels = {name: getattr(window, name) for name in (*COLOURED, "motion")}
    return replace(window, **{name: share * each + (1 - share) * mean(each) for name, each in levels.items()})


def with_colour(window: Window, volume: Floats, random: Generator) -> Window:
    """Give back some of the pulse's colour, as a higher bit rate would keep it."""
    colour = blood_colour(random)
    change = np.outer(colour - LUMA @ colour, volume * -random.uniform(0, 0.003)).astype(np.float32)
    return lit(window, np.sqrt(window.weight.mean(axis=-1))[:, None, None] * change, 0.3 * change, 0)


def with_shading(window: Window, volume: Floats, random: Generator) -> Window:
    """A real face's brightness wanders as it tilts to the light, and the head's recoil tilts it with each beat."""
    wander = lfilter([1], [1, -random.uniform(0.7, 0.98)], random.standard_normal(len(volume)))
    wander *= 0.004 * 0.1 ** random.random() / np.diff(wander).std() / 3
    beat = np.roll(volume, random.integers(-8, 8)) * random.normal(0, 0.0007)
    change = np.outer(random.normal(1, 0.05, 3), wander + beat).astype(np.float32)
    skin, nearby = (random.normal(1, random.uniform(0.1, 0.8), (n, 1, 1)) for n in (len(window.weight), 4))
    return lit(window, np.float32(skin) * change, np.float32(nearby * random.random()) * change, 0)


def with_noise(window: Window, noise: Window, random: Generator) -> Window:
    """Another clip's noise is added, steadily or in bursts, as when a head turns and rests."""
    share = np.full(window.weight.shape[1], random.uniform(0.2, 1), np.float32)
    if random.random() < 0.5:
        share *= 3 * expit(
            6 * np.sin(2 * np.pi * (random.uniform(0.07, 0.35) * times_of(window) + random.random())) - 2
        )

    def scaled(traces: Floats) -> Floats:
        return np.asarray(np.cumsum(np.diff(traces, prepend=traces[..., :1]) * share, axis=-1))

    skin, nearby, background = (scaled(np.log(np.abs(getattr(noise, name)) + 2)) for name in COLOURED)
    # Where the other face has no skin, its noise would swamp skin that this one has.
    skin *= np.minimum(noise.weight.mean(axis=-1) / (window.weight.mean(axis=-1) + 0.01), 1)[:, None, None]
    noisy = lit(window, *(np.expm1(np.clip(each, -2, 2)) for each in (skin, nearby, background)))
    return replace(noisy, motion=window.motion + scaled(noise.motion))


def with_lamp(window: Window, random: Generator) -> Window:
    times = times_of(window)
    lamp = Lamp.draw(times[-1], random)
    if not np.any(window.nearby):  # Nothing could tell a lamp of blood's colour that lights only the face from a pulse.
        white = 1 + random.uniform(-0.4, 0.4) * np.array([1, 0, -1])
        lamp = lamp if lamp.on_wall > 0.5 and window.background.any() else lamp._replace(colour=white)
    change, unevenness = lamp(times).astype(np.float32), random.uniform(0, 0.25)
    skin, nearby = (random.normal(1, unevenness, (count, 1, 1)) for count in (len(window.weight), 4))
    nearby[2:] *= np.minimum(random.uniform(0.1, 2, (2, 1, 1)), 1)  # Some wall shows beside the face.
    return lit(window, np.float32(skin) * change, np.float32(nearby) * change, lamp.on_wall * change)


def with_nod(window: Window, random: Generator) -> Window:
    phase = 2 * np.pi * (random.uniform(0.6, 3) * times_of(window) + random.random())
    swing = np.float32(0.004 * 15 ** random.random() * np.sin(phase))
    shading = swing + np.float32(random.normal(0, 5)) * swing**2
    colour = np.float32(random.normal(1, 0.25, (3, 1)))
    skin, nearby = (np.float32(random.normal(random.normal(0, 0.1), 0.15, (n, 1, 1))) for n in (len(window.weight), 4))
    moved = window.motion + np.float32(random.normal(0, 1, (6, 1)) * [[0.5], [0.7], [0.2], [0.5], [1], [0.3]]) * swing
    return replace(lit(window, skin * colour * shading, nearby * shading, 0), motion=moved)


def mirrored(window: Window, random: Generator) -> Window:
    side = math.isqrt(len(window.weight))
    order = np.arange(side * side).reshape(side, side)[:, ::-1].ravel()
    return replace(window, rgb=window.rgb[order], weight=window.weight[order])


def with_exposure_steps(window: Window, random: Generator) -> Window:
    times, change = times_of(window), np.zeros((3, 1))
    for time in random.uniform(0, times[-1], random.integers(1, 4)):
        size = (
            0.3 * 0.02 ** random.random() * (random.normal(0, 0.7) + random.normal(0, random.choice([0, 0.3]), (3, 1)))
        )
        change = change + size * np.clip((times - time) / random.choice([0.01, 0.01, 0.1, 0.4]), 0, 1)
    return lit(window, *[np.expm1(change)] * 3)


def with_loss(window: Window, random: Generator) -> Window:
    times = times_of(window)
    lost = np.abs(times - random.uniform(2.1, times[-1] - 2.1)) < random.uniform(0.1, 2)
    bridged = _bridged(window, np.flatnonzero(~lost))
    return replace(bridged, weight=window.weight * ~lost)


def thinned(window: Window, random: Generator) -> Window:
    """As from a slower camera."""
    stride = int(random.integers(2, 5))
    bridged = _bridged(window, np.arange(0, window.weight.shape[1], stride))
    return replace(bridged, capture_hz=min(window.capture_hz, RATE_HZ / stride))


def _bridged(window: Window, seen: np.ndarray) -> Window:
    """Only the samples `seen` are real, and the rest are interpolated."""
    places = np.interp(np.arange(window.weight.shape[1]), seen, np.arange(len(seen)))
    before = np.minimum(places.astype(np.intp), len(seen) - 2)
    return interpolated(window, seen[before], seen[before + 1], places - before)


def grey(window: Window, random: Generator) -> Window:
    def luma(rgb: Array) -> Array:
        return np.repeat(LUMA[None] @ rgb, 3, axis=-2)

    return replace(window, **{name: luma(getattr(window, name)) for name in COLOURED})


def without_references(window: Window, random: Generator) -> Window:
    """A face that fills the frame has no background, an older recording nothing nearby, and a fixed box neither."""
    choices = [["background"], ["nearby", "coding"], ["background", "nearby", "motion", "coding"]]
    return replace(
        window, **{name: 0 * getattr(window, name) for name in choices[random.choice(3, p=[0.25, 0.35, 0.4])]}
    )
