"""Pulses with known beats, and the textbook measures of those."""

import numpy as np


def pulse_of(beats, times):
    """A systolic and a diastolic wave after each beat."""
    age = times[:, None] - beats
    pulse = (np.exp(-((age - 0.15) ** 2) / 0.015) + 0.5 * np.exp(-((age - 0.42) ** 2) / 0.05)).sum(axis=1)
    return (pulse - pulse.mean()) / pulse.std()


def rmssd_ms(beats):
    return 1000 * np.sqrt(np.mean(np.diff(beats, 2) ** 2))


def sdnn_ms(beats):
    return 1000 * np.diff(beats).std(ddof=1)
