"""The array namespace that the signal maths is written over: NumPy on the CPU, CuPy on CUDA.

The maths keeps to the part of the array API standard that NumPy 2 and CuPy 14 both have.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np
from array_api_compat import array_namespace, is_cupy_array, is_torch_array
from numpy.typing import NDArray

Array: TypeAlias = Any
"""A NumPy or CuPy array."""
Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Device: TypeAlias = Literal["cpu", "cuda"]

TINY = 1e-20
"""Added to a power before dividing by it, so that a constant trace gives zeros."""


def on_cuda(array: Array) -> bool:
    return bool(is_cupy_array(array))


def namespace(array: Array) -> Any:
    """The module whose functions work on `array`. Only torch, in training, needs the wrappers, which load slowly."""
    return np if type(array) is np.ndarray else array_namespace(array, use_compat=is_torch_array(array))


def floating(values: Array) -> Array:
    """`values`, with lists and whole numbers made floating point, which the maths needs."""
    array = np.asarray(values) if isinstance(values, list | tuple) else values
    xp = namespace(array)
    return array if array.dtype in (xp.float32, xp.float64) else xp.asarray(array, dtype=xp.float64)


def device_namespace(device: Device) -> Any:
    """NumPy or CuPy. Raises RuntimeError, naming the cause, where CUDA is asked for and cannot be used."""
    if device == "cpu":
        return np
    try:
        import cupy
    except ImportError as error:
        raise RuntimeError("device cuda needs CuPy: install rppg-engine[gpu], or use device cpu") from error
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise RuntimeError(f"device cuda needs an NVIDIA GPU, and CUDA finds none: {error}") from error
    return cupy


def to_host(array: Array) -> NDArray[Any]:
    return np.asarray(array.get() if on_cuda(array) else array)


def constant(like: Array, build: Callable[..., NDArray[Any]], *arguments: Hashable) -> Array:
    """`build(*arguments)` on the device and in the type of `like`. It is built once, so it must not be changed."""
    return _constant(namespace(like), like.dtype, build, arguments)


@lru_cache(maxsize=64)
def _constant(xp: Any, dtype: Any, build: Callable[..., NDArray[Any]], arguments: tuple[Hashable, ...]) -> Array:
    values = build(*arguments)
    # Denormal numbers slow a matrix product many times over.
    return xp.asarray(np.ascontiguousarray(np.where(np.abs(values) < 1e-12, 0.0, values)), dtype=dtype)


def transform(traces: Array, matrix: Array) -> Array:
    """`traces @ matrix` as one product, where matmul would make one per leading index."""
    xp = namespace(traces)
    product = xp.reshape(traces, (-1, traces.shape[-1])) @ matrix
    return xp.reshape(product, (*traces.shape[:-1], matrix.shape[-1]))


def transpose(matrices: Array) -> Array:
    return namespace(matrices).moveaxis(matrices, -1, -2)


def mean(traces: Array) -> Array:
    """The mean over the last axis, which is kept."""
    return namespace(traces).mean(traces, axis=-1, keepdims=True)
