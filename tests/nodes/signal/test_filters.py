import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, signal

from rppg_engine.engine import RunError
from rppg_engine.nodes.pulse.extractors import pos
from rppg_engine.nodes.signal import filters
from rppg_engine.nodes.signal.filter_nodes import BandPass, Detrend, Normalise, SelectModes, SuppressMotion
from rppg_engine.nodes.signal.vmd import select_modes
from support.traces import frame_times, samples, skin, started, wave, windows

TIMES = frame_times()


def tone(hz, times=TIMES):
    return np.sin(2 * np.pi * hz * times + 0.7)


def gain(output, hz):
    middle = slice(75, 225)
    return output[middle] @ tone(hz)[middle] / (tone(hz)[middle] @ tone(hz)[middle])


def test_detrend_removes_a_ramp_and_keeps_the_level():
    assert filters.detrend(100 + 3 * TIMES, 30.0) == pytest.approx(100 + 3 * TIMES.mean(), abs=1e-6)


@pytest.mark.parametrize(("hz", "expected"), [(0.1, 0.0), (0.4, 0.5), (1.5, 1.0)])
def test_detrend_halves_its_cutoff(hz, expected):
    assert gain(filters.detrend(tone(hz), 30.0), hz) == pytest.approx(expected, abs=0.03)


@given(st.floats(0.01, 100))
def test_normalise_cancels_the_level(scale):
    assert filters.normalise(scale * (100 + tone(1))) == pytest.approx(tone(1) / 100)


def test_a_black_trace_normalises_to_zeros():
    assert not filters.normalise(np.zeros(30)).any()


def test_band_pass_equals_scipys_design_away_from_the_ends():
    trace = np.random.default_rng(0).normal(size=300)
    taps = signal.firwin(121, [0.6, 4.0], pass_zero=False, fs=30, scale=False)
    expected = np.convolve(trace - trace.mean(), taps, mode="same")
    assert filters.band_pass(trace, 30.0)[60:-60] == pytest.approx(expected[60:-60], abs=1e-9)


@pytest.mark.parametrize("rate_hz", [30.0, 10.5])
def test_band_pass_works_on_two_seconds(rate_hz):
    times = frame_times(2, rate_hz)
    passed = filters.band_pass(50 + tone(1.5, times) + 0.5 * tone(0.49 * rate_hz, times), rate_hz)
    assert np.corrcoef(passed, tone(1.5, times))[0, 1] > 0.95


def test_the_cosine_basis_is_the_dct():
    assert tone(1.1) @ filters.cosine_basis(300) == pytest.approx(fft.dct(tone(1.1), norm="ortho"))


def test_motion_is_removed_and_the_pulse_stays():
    motion = np.stack([0.2 * tone(0.9), np.zeros(300)])
    cleaned = filters.suppress_motion((7 + tone(1.3) + 50 * motion[0])[None], motion)
    assert cleaned[0] == pytest.approx(7 + tone(1.3), abs=0.1)


def test_the_nod_of_each_beat_does_not_remove_the_pulse():
    cleaned = filters.suppress_motion(tone(1.3)[None], 0.001 * tone(1.3)[None])
    assert gain(cleaned[0], 1.3) > 0.99


@pytest.mark.parametrize(
    "chain", [[Detrend], [Normalise], [SuppressMotion], [SelectModes], [BandPass], [BandPass, Normalise, Detrend]]
)
def test_filter_nodes_leave_a_window_that_an_extractor_reads(chain):
    pulse = wave(TIMES, 72)
    window = before = windows(TIMES, samples(skin(pulse, noise=0.02) + TIMES[:, None, None] / 50))[10]
    for node in chain:
        window = started(node()).process(window)
    assert window.rgb.dtype == np.float32
    assert np.array_equal(window.rgb, before.rgb) == (chain == [SuppressMotion])
    assert np.corrcoef(pos(window.rgb, 30.0).mean(axis=0), pulse)[0, 1] > 0.9


def test_a_band_must_have_width():
    with pytest.raises(ValueError, match="low_hz"):
        BandPass(low_hz=3, high_hz=2)


def test_cuda_without_cupy_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RunError, match=r"rppg-engine\[gpu\]"):
        Detrend(device="cuda").open()


@pytest.mark.parametrize("function", [filters.band_pass, filters.detrend, lambda *given: select_modes(*given).traces])
def test_whole_numbers_are_filtered_as_floats(function):
    levels = np.round(100 + 20 * np.sin(np.arange(300) / 4))
    np.testing.assert_allclose(function(levels.astype(np.uint8), 30.0), function(levels, 30.0), atol=1e-9)


def test_a_band_in_beats_a_minute_is_refused():
    with pytest.raises(ValueError, match="40 to 200 Hz"):
        filters.band_pass(np.zeros(300), 30.0, 40, 200)
