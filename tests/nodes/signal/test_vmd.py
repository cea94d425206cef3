import ctypes
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.nodes.signal import vmd, vmd_kernel
from support.needs import program
from support.traces import frame_times, wave


def test_each_tone_gets_a_mode():
    times = frame_times()
    tones = np.cos(2 * np.pi * np.array([[1.3], [2.9]]) * (times + 1 / 60))
    modes = vmd.vmd(tones.sum(axis=0), 30.0, modes=2)
    assert modes.centres_hz == pytest.approx([1.3, 2.9], abs=0.02)
    assert modes.traces == pytest.approx(tones, abs=0.02)


def test_selection_keeps_the_harmonic_and_drops_an_unrelated_tone():
    times = frame_times()
    pulse, other = wave(times, 78, second=0.5), 0.6 * np.sin(2 * np.pi * 6.1 * times)
    selection = vmd.select_modes(pulse + other, 30.0)
    assert selection.fundamental_hz == pytest.approx(1.3, abs=0.1)
    assert np.corrcoef(selection.traces, pulse)[0, 1] > 0.98
    assert selection.noise_ratio == pytest.approx(other.var() / (pulse + other).var(), abs=0.03)


@given(st.floats(45, 180), st.floats(0, 1))
def test_two_clean_seconds_are_mostly_kept(bpm, start):
    assert vmd.select_modes(wave(start + frame_times(2), bpm), 30.0).noise_ratio < 0.2


def test_noise_and_a_constant_are_irregular():
    noise = np.random.default_rng(0).normal(size=(200, 60))
    assert vmd.select_modes(noise, 30.0).noise_ratio.min() > 0.2
    assert vmd.select_modes(np.full(60, 5.0), 30.0).noise_ratio == 1


def test_a_trace_does_not_depend_on_its_batch():
    traces = np.random.default_rng(1).normal(size=(4, 3, 60))
    assert vmd.select_modes(traces, 30.0).traces[2, 1] == pytest.approx(vmd.select_modes(traces[2, 1], 30.0).traces)


def test_the_cuda_kernel_compiled_for_the_cpu_finds_the_same_centres(tmp_path):
    source = f"""typedef double T;
    void run(T *power, T *bins, T *start, int traces, int count, int iterations, T *centres) {{
        T softening = 1e-3, tiny = 1e-20;
        for (int i = 0; i < traces; i++) {{ {vmd_kernel.BODY} }}
    }}"""
    library = tmp_path / "kernel.so"
    command = [program("cc"), "-shared", "-fPIC", "-DMODES=4", "-o", library, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    power, bins, start = np.random.default_rng(2).exponential(size=(7, 50)), np.arange(50) / 4, np.arange(1.0, 5)
    columns, centres = power.T.copy(), np.empty((7, 4))
    ctypes.CDLL(library).run(columns.ctypes, bins.ctypes, start.ctypes, 7, 50, 12, centres.ctypes)
    assert centres == pytest.approx(vmd.find_centres(power, bins, start, 12, 1e-3))
