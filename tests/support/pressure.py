"""Forehead traces with a known pulse, for the blood-pressure tests."""

import numpy as np

from rppg_engine.nodes.pressure.observation import observe
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.simulation.pulses import Rhythm

SKIN = np.array([180.0, 130.0, 110.0])[:, None]
SIGNATURE = np.array([0.43, 1.0, 0.69])[:, None]


def forehead(pulse, times, noise=0.0, seed=0):
    """(3, times). The green pulse has an RMS of 0.3%, and `noise` is relative to that."""
    wobble = noise * np.random.default_rng(seed).normal(size=(3, len(times)))
    return (SKIN * (1 - 0.003 * (SIGNATURE * pulse(times) + wobble))).astype(np.float32)


def observed(rgb, bpm=72, samples=60, motion=None, rate_hz=30):
    motion = np.zeros((6, rgb.shape[-1])) if motion is None else motion
    return observe(rgb[None], motion[None].astype(np.float32), np.float32([bpm]), rate_hz, samples)


def window(end=10.0, pulse=None, noise=0.05, seconds=10, capture_hz=30.0):
    times = end - seconds + np.arange(round(seconds * 30)) / 30
    rgb = np.tile(forehead(pulse or Rhythm(72), times, noise), (64, 1, 1))
    zeros = np.zeros((6, times.size), np.float32)
    return Window(rgb, np.ones((64, times.size), np.float32), zeros, zeros[:3], 30.0, capture_hz)


def rate(bpm=72.0):
    return HeartRate(bpm, "ok" if bpm else "low_quality", 0.9, 72.0, np.zeros(300, np.float32), 30.0)
