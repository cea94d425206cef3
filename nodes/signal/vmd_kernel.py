"""All iterations of VMD as one CUDA kernel, a thread to a trace. It mirrors `vmd.find_centres`."""

from functools import cache
from typing import Any

from rppg_engine.nodes.signal.arrays import TINY, Array

INPUTS = "raw T power, raw T bins, raw T start, int32 traces, int32 count, int32 iterations, T softening, T tiny"
OUTPUTS = "raw T centres"
BODY = """
T centre[MODES], nearness[MODES], mass[MODES], moment[MODES];
for (int k = 0; k < MODES; k++) centre[k] = start[k];
for (int iteration = 0; iteration < iterations; iteration++) {
    for (int k = 0; k < MODES; k++) mass[k] = moment[k] = 0;
    for (int b = 0; b < count; b++) {
        T total = 1;
        for (int k = 0; k < MODES; k++) {
            T distance = bins[b] - centre[k];
            nearness[k] = 1 / (distance * distance + softening);
            total += nearness[k];
        }
        T scale = power[(long long) b * traces + i] / (total * total);
        for (int k = 0; k < MODES; k++) {
            T energy = nearness[k] * nearness[k] * scale;
            mass[k] += energy;
            moment[k] += energy * bins[b];
        }
    }
    for (int k = 0; k < MODES; k++) centre[k] = moment[k] / (mass[k] + tiny);
}
for (int k = 0; k < MODES; k++) centres[i * MODES + k] = centre[k];
"""


def find_centres(power: Array, bins: Array, start: Array, iterations: int, softening: float) -> Array:
    import cupy

    # Bins first, so that neighbouring threads read neighbouring addresses.
    columns = cupy.ascontiguousarray(power.reshape(-1, bins.size).T)
    count, traces = columns.shape
    centres = cupy.empty(traces * start.size, dtype=power.dtype)
    number = power.dtype.type
    arguments = (columns.ravel(), bins, start, traces, count, iterations, number(softening), number(TINY), centres)
    _kernel(start.size)(*arguments, size=traces)
    return centres.reshape(*power.shape[:-1], start.size)


@cache
def _kernel(modes: int) -> Any:
    import cupy

    return cupy.ElementwiseKernel(INPUTS, OUTPUTS, BODY.replace("MODES", str(modes)), f"vmd_centres_{modes}")
