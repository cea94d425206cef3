"""Colour samples made directly, without video, and the nodes from window to heart rate called on them."""

import numpy as np

from rppg_engine.engine import Skip, Tick
from rppg_engine.nodes.pulse.extractor import Extractor
from rppg_engine.nodes.pulse.heart_rate import HeartRateEstimator
from rppg_engine.nodes.signal.payloads import Sample
from rppg_engine.nodes.signal.window import SlidingWindow

BLOOD = (0.43, 1.0, 0.69)
SKIN = (180.0, 130.0, 110.0)


def frame_times(seconds=10.0, fps=30.0):
    return np.arange(round(seconds * fps)) / fps


def wave(times, bpm, second=0.3):
    phase = 2 * np.pi * bpm / 60 * times
    return np.sin(phase) + second * np.sin(2 * phase - 1)


def skin(pulse, *, strength=0.003, noise=0.15, colour=BLOOD, level=SKIN, patches=16, seed=0):
    """(frames, patches, 3) levels, darker where `pulse` is higher."""
    random = np.random.default_rng(seed)
    levels = np.array(level) * random.uniform(0.8, 1.1, (patches, 1))
    rgb = levels * (1 - strength * np.array(colour) * pulse[:, None, None])
    return rgb + random.normal(0, noise, rgb.shape)


def samples(rgb, weight=1.0, motion=0.0, background=0.0, nearby=0.0):
    frames, patches, _ = rgb.shape
    fields = [(rgb, (patches, 3)), (weight, (patches,)), (motion, (6,)), (background, (3,)), (nearby, (4, 3))]
    columns = (np.broadcast_to(value, (frames, *shape)).astype(np.float32) for value, shape in fields)
    return [Sample(*first, nearby=last) for *first, last in zip(*columns, strict=True)]


def started(node):
    node.open()
    node.reset()
    return node


def windows(times, values, end=None, **parameters):
    """{second: Window or Skip}, with `emit` called as the engine calls it."""
    node, emitted, due = started(SlidingWindow(**parameters)), {}, 1
    for time, value in zip(times, values, strict=True):
        node.process(value, Tick(time=float(time)))
        while due <= time:
            emitted[due], due = node.emit(float(due)), due + 1
    for second in range(due, (end or round(times[-1])) + 1):
        emitted[second] = node.emit(float(second))
    return emitted


def readings(times, rgb, method=None, **references):
    """{second: HeartRate} for each whole window."""
    extractor = started(Extractor(method=method) if method else Extractor())
    estimator = started(HeartRateEstimator())
    return {
        second: estimator.process(extractor.process(window), window, Tick(time=float(second)))
        for second, window in windows(times, samples(rgb, **references)).items()
        if not isinstance(window, Skip)
    }
