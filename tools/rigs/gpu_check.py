"""Check that the signal maths gives the same numbers on CUDA as on the CPU, and time both by batch size.

Run `python tools/rigs/gpu_check.py` in a checkout. It needs only NumPy, CuPy 14 and array-api-compat.
The exit status is 0 if parity and speed both hold, 1 if not, and 2 without CUDA.
"""

import argparse
import inspect
import sys
import time
import types
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

if __name__ == "__main__" and find_spec("rppg_engine") is None:
    package = sys.modules["rppg_engine"] = types.ModuleType("rppg_engine")
    package.__path__ = [str(Path(__file__).resolve().parents[2])]

from rppg_engine.nodes.pulse.blend import SIZES, blend
from rppg_engine.nodes.pulse.blood import BLOOD_RGB
from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.nodes.signal import filters, vmd
from rppg_engine.nodes.signal.arrays import Array, device_namespace, namespace, on_cuda, to_host

TOLERANCE = 1e-4
SPEED_UP = 20
SPEED_BATCH = 4096
RATE_HZ = 30.0

Step = Callable[[Array, Array], Array]


def filter_chain(rgb: Array, motion: Array) -> Array:
    traces = filters.suppress_motion(filters.normalise(filters.detrend(rgb, RATE_HZ)), motion)
    return filters.band_pass(vmd.select_modes(traces, RATE_HZ).traces, RATE_HZ)


def blend_step(rgb: Array, motion: Array) -> Array:
    """The patches are shared out among windows of 64."""
    xp, patches = namespace(rgb), min(rgb.shape[0], 64)
    rgb = xp.reshape(rgb[: rgb.shape[0] // patches * patches, ...], (-1, patches, *rgb.shape[1:]))
    motion = xp.broadcast_to(motion, (rgb.shape[0], *motion.shape))
    fields = {
        "rgb": rgb,
        "weight": xp.ones_like(rgb[:, :, 0, :]),
        "motion": motion,
        "background": 100 + motion[:, 3:, :],
    }
    window: Any = types.SimpleNamespace(**fields, nearby=None, coding=None, rate_hz=RATE_HZ)
    return blend(window, blend_weights(xp, rgb.dtype)).traces


@cache
def blend_weights(xp: Any, dtype: Any) -> dict[str, Array]:
    with np.load(Path(inspect.getfile(blend)).with_name("weights") / "pulse.npz") as arrays:
        return {name: xp.asarray(arrays[name], dtype=dtype) for name in SIZES}


def extractor_step(name: str) -> Step:
    return lambda rgb, motion: METHODS[name](rgb, RATE_HZ)


STEPS: dict[str, Step] = {
    "detrend": lambda rgb, motion: filters.detrend(filters.normalise(rgb), RATE_HZ),
    "normalise": lambda rgb, motion: filters.normalise(rgb),
    "suppress_motion": lambda rgb, motion: filters.suppress_motion(filters.normalise(rgb), motion),
    "select_modes": lambda rgb, motion: vmd.select_modes(rgb, RATE_HZ).traces,
    "band_pass": lambda rgb, motion: filters.band_pass(rgb, RATE_HZ),
    "filter chain": filter_chain,
    "blend": blend_step,
    **{name: extractor_step(name) for name in METHODS},
}


def make_input(traces: int, dtype: str, seconds: float = 10.0) -> tuple[Array, Array]:
    """Noisy colour traces (patches, 3, samples) with a pulse, at least `traces` in all, and motion (6, samples)."""
    random = np.random.default_rng(0)
    patches, times = -(-traces // 3), np.arange(round(seconds * RATE_HZ)) / RATE_HZ
    phase = 2 * np.pi * random.uniform(0.8, 2.8, (patches, 1, 1)) * times
    pulse = np.array(BLOOD_RGB)[:, None] * (np.sin(phase) + 0.4 * np.sin(2 * phase + 1))
    motion = np.cumsum(random.normal(0, 0.002, (6, times.size)), axis=-1)
    change = 0.1 * motion[0] - 0.01 * pulse + random.normal(0, 0.001, pulse.shape)
    return (random.uniform(60, 200, (patches, 3, 1)) * (1 + change)).astype(dtype), motion.astype(dtype)


def difference(step: Step, xp: Array, rgb: Array, motion: Array) -> float:
    """The largest difference between `xp` and NumPy, over the largest value."""
    expected = step(rgb, motion)
    return float(np.abs(to_host(step(xp.asarray(rgb), xp.asarray(motion))) - expected).max() / np.abs(expected).max())


def seconds_per_call(step: Step, rgb: Array, motion: Array) -> float:
    """The best of five calls, so that compiling and building constants do not count."""
    durations = []
    for _ in range(5):
        start = time.perf_counter()
        result = step(rgb, motion)
        if on_cuda(result):
            result.device.synchronize()
        durations.append(time.perf_counter() - start)
    return min(durations)


def check_parity(xp: Array) -> bool:
    """Both precisions must hold. ICA is judged in double alone: its iteration magnifies rounding."""
    print(f"{'largest relative difference':28}{'float32':>10}{'float64':>10}")
    holds = True
    for name, step in STEPS.items():
        single, double = (difference(step, xp, *make_input(192, dtype)) for dtype in ("float32", "float64"))
        close = double <= TOLERANCE and (single <= TOLERANCE or name == "ica")
        print(f"{name:28}{single:10.1e}{double:10.1e}{'' if close else '  FAILS'}")
        holds &= close
    return holds


def check_speed(xp: Array, batches: list[int]) -> bool:
    print(f"\n{'10 s traces, float32':22}{'batch':>6}{'NumPy ms':>10}{'CuPy ms':>10}{'ratio':>8}")
    holds = True
    for name in ("filter chain", "blend"):
        for batch in batches:
            rgb, motion = make_input(batch, "float32")
            host = seconds_per_call(STEPS[name], rgb, motion)
            device = seconds_per_call(STEPS[name], xp.asarray(rgb), xp.asarray(motion))
            slow = name == "filter chain" and batch == SPEED_BATCH and host < SPEED_UP * device
            print(f"{name:22}{batch:6}{host * 1e3:10.2f}{device * 1e3:10.2f}{host / device:8.1f}{'  FAILS' * slow}")
            holds &= not slow
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[3, 192, 1024, SPEED_BATCH, 16384], metavar="TRACES")
    batches = parser.parse_args().batches
    try:
        cupy = device_namespace("cuda")
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return 2
    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{name}, CuPy {cupy.__version__}, NumPy {np.__version__}\n")
    return 0 if all([check_parity(cupy), check_speed(cupy, batches)]) else 1


if __name__ == "__main__":
    sys.exit(main())
