import subprocess
import sys
from pathlib import Path

import array_api_compat
import array_api_strict
import numpy as np
import pytest

from rppg_engine.nodes.pulse.extractor import Extractor
from rppg_engine.nodes.signal.arrays import device_namespace, on_cuda, to_host
from rppg_engine.nodes.signal.filter_nodes import Detrend
from rppg_engine.tools.rigs import gpu_check
from support.traces import frame_times, samples, skin, started, wave, windows


@pytest.fixture
def cupy():
    try:
        return device_namespace("cuda")
    except RuntimeError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("name", gpu_check.STEPS)
def test_no_step_falls_back_to_numpy(name, monkeypatch):
    rgb, motion = gpu_check.make_input(12, "float32")
    strict = array_api_strict.asarray(rgb), array_api_strict.asarray(motion)

    def refuse(*_, **__):
        raise AssertionError("an array left its device")

    with monkeypatch.context() as patch:
        for way_out in ("__array__", "__buffer__", "__dlpack__", "__float__", "__int__", "__bool__"):
            patch.setattr(type(strict[0]), way_out, refuse, raising=False)
        result = gpu_check.STEPS[name](*strict)
    assert result.dtype == array_api_strict.float32
    expected = gpu_check.STEPS[name](rgb, motion)
    assert np.from_dlpack(result) == pytest.approx(expected, abs=1e-4 * float(np.abs(expected).max()))


def test_parity_notices_a_device_that_is_slightly_off(capsys):
    class Skewed:
        asarray = staticmethod(lambda array: array + np.linspace(0, 0.01, array.shape[-1], dtype=array.dtype))

    assert gpu_check.check_parity(np)
    assert not gpu_check.check_parity(Skewed)
    assert "FAILS" in capsys.readouterr().out


def test_a_device_no_faster_than_numpy_fails(monkeypatch):
    monkeypatch.setattr(gpu_check, "SPEED_BATCH", 3)
    assert not gpu_check.check_speed(np, [3])


def test_the_script_needs_only_its_array_libraries_to_get_as_far_as_cupy(tmp_path):
    for module in (np, array_api_compat):
        (tmp_path / module.__name__).symlink_to(Path(module.__file__).parent)
    command = [sys.executable, "-S", gpu_check.__file__]
    result = subprocess.run(command, env={"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "needs CuPy" in result.stderr


@pytest.mark.gpu
def test_cuda_gives_the_same_numbers(cupy):
    assert gpu_check.check_parity(cupy)


@pytest.mark.gpu
def test_arrays_stay_on_the_device_between_nodes(cupy):
    times = frame_times()
    window = windows(times, samples(skin(wave(times, 72))))[10]
    filtered = started(Detrend(device="cuda")).process(window)
    pulse = started(Extractor(device="cuda")).process(filtered)
    assert on_cuda(filtered.rgb)
    assert on_cuda(pulse.traces)
    expected = started(Extractor()).process(started(Detrend()).process(window)).traces
    assert to_host(pulse.traces) == pytest.approx(expected, abs=1e-3 * float(np.abs(expected).max()))
