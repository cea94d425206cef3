"""NeuroKit2's beats, in its own venv: a JSON list of 30 Hz pulses on stdin, and their beat times on stdout."""

import importlib
import json
import sys
from typing import Any

import numpy as np

neurokit: Any = importlib.import_module("neurokit2")


def beats(pulse: Any, rate_hz: int, correct: bool) -> Any:
    cleaned = neurokit.ppg_clean(pulse, rate_hz)
    return (neurokit.ppg_peaks(cleaned, rate_hz, correct_artifacts=correct)[1]["PPG_Peaks"] / rate_hz).tolist()


answers = []
for samples in json.load(sys.stdin):
    given = np.nan_to_num(np.array(samples, float))
    # Its peaks are whole samples, so the fair figure is on a finer grid.
    fine = neurokit.signal_resample(given, sampling_rate=30, desired_sampling_rate=300, method="FFT")
    answers.append({"as it comes": beats(given, 30, False), "at 300 Hz, corrected": beats(fine, 300, True)})
json.dump(answers, sys.stdout)
