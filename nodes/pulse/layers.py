"""The layers of the pulse nets. They are written over the array namespace, so one definition runs on NumPy and CuPy
and trains on torch.
"""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from rppg_engine.nodes.signal.arrays import Array, namespace, transform

Weights: TypeAlias = Mapping[str, Array]
"""Each layer's matrix (inputs + 1, outputs) by name. The last row is the bias."""
Sizes: TypeAlias = dict[str, tuple[int, int]]
"""Each layer's inputs and outputs by name."""


def dense(values: Array, weights: Weights, name: str) -> Array:
    """An affine map of the last axis."""
    matrix = weights[name]
    return transform(values, matrix[:-1, :]) + matrix[-1, :]


def hidden(values: Array, weights: Weights, name: str) -> Array:
    return rectified(dense(values, weights, name))


def rectified(values: Array) -> Array:
    return namespace(values).maximum(values, 0.0)


def sigmoid(values: Array) -> Array:
    return 0.5 + 0.5 * namespace(values).tanh(0.5 * values)


def side_by_side(parts: Sequence[Array], axis: int = -1) -> Array:
    """`parts` joined along `axis`, which counts from the end, after broadcasting along all other axes."""
    xp = namespace(parts[0])
    shape = [max(sizes) for sizes in zip(*(part.shape for part in parts), strict=True)]
    shapes = [(*shape[:axis], part.shape[axis], *shape[len(shape) + axis + 1 :]) for part in parts]
    whole = [
        part if part.shape == full else xp.broadcast_to(part, full) for part, full in zip(parts, shapes, strict=True)
    ]
    return xp.concat(whole, axis=axis)
