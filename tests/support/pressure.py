"""Forehead traces with a known pulse, for the blood-pressure tests."""

import numpy as np

from rppg_engine.engine import Keyed, Tick
from rppg_engine.nodes.pressure.estimator import Estimator
from rppg_engine.nodes.pressure.observation import observe
from rppg_engine.nodes.pressure.observer import Observer
from rppg_engine.nodes.pressure.prompt_builder import PromptBuilder
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.simulation.pulses import Rhythm
from support.traces import started

SKIN = np.array([180.0, 130.0, 110.0])[:, None]
SIGNATURE = np.array([0.43, 1.0, 0.69])[:, None]


def forehead(pulse, times, noise=0.0, seed=0):
    """(3, times). The green pulse has an RMS of 0.3%, and `noise` is relative to that."""
    wobble = noise * np.random.default_rng(seed).normal(size=(3, len(times)))
    return (SKIN * (1 - 0.003 * (SIGNATURE * pulse(times) + wobble))).astype(np.float32)


def observed(rgb, bpm=72, samples=60, motion=None, rate_hz=30):
    motion = np.zeros((6, rgb.shape[-1])) if motion is None else motion
    return observe(rgb[None], motion[None].astype(np.float32), np.float32([bpm]), rate_hz, samples)


def window(end=10.0, pulse=None, noise=0.05, seconds=10, capture_hz=30.0, signature=None):
    """Successive windows hold the same noise where they overlap."""
    times = np.arange(round(end * 30)) / 30
    rgb = (
        forehead(pulse or Rhythm(72), times, noise) if end <= 10 else _long_forehead(pulse or Rhythm(72), times, noise)
    )
    rgb = np.tile(rgb[:, -round(seconds * 30) :], (64, 1, 1))
    zeros = np.zeros((6, rgb.shape[-1]), np.float32)
    return Window(rgb, np.ones_like(rgb[:, 0]), zeros, zeros[:3], 30.0, capture_hz, signature=signature)


def _long_forehead(pulse, times, noise):
    return np.hstack([forehead(pulse, part, noise, seed) for seed, part in enumerate(times.reshape(-1, 30))])


def rate(end=10.0, pulse=None, seconds=10):
    pulse = pulse or Rhythm(72)
    waveform = pulse(end - seconds + np.arange(round(seconds * 30)) / 30).astype(np.float32)
    return HeartRate(pulse.bpm, "ok", 0.9, pulse.bpm, waveform, 30.0)


def look(pulse=None, end=10, bundle=None, **camera):
    """The observations after watching from 0 to `end`."""
    node = started(Observer(bundle=bundle))
    seconds = range(10, end + 1)
    return [node.process(window(t, pulse, **camera), rate(t, pulse), Tick(time=float(t))) for t in seconds][-1]


def estimate(*faces, state=None, signatures=None, tick=None, **parameters):
    """The pressure of each of `faces`, which are observations or skips."""
    builder = started(PromptBuilder(state=state, bundle=parameters.get("bundle")))
    windows = signatures and Keyed(enumerate(window(signature=each) for each in signatures))
    inputs = Keyed(enumerate(faces)), Keyed(enumerate(map(builder.process, faces))), windows, tick or Tick()
    return [*started(Estimator(**parameters)).process(*inputs).values()]
