"""Many windows as one, on a new first axis, and the choice of those that go together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from rppg_engine.nodes.signal.arrays import Array, device_namespace, on_cuda, to_host
from rppg_engine.nodes.signal.payloads import Window

Item = TypeVar("Item")
Result = TypeVar("Result")

TRACES = ("rgb", "weight", "motion", "background", "nearby", "coding")
"""The fields of a window that the pulse is read from."""


def form_of(window: Window) -> tuple[object, ...]:
    """Windows of one form can be stacked."""
    return window.rgb.shape, window.rate_hz, window.nearby is None, window.coding is None


def in_groups(
    items: Sequence[Item], form: Callable[[Item], object], compute: Callable[[list[Item]], Sequence[Result]]
) -> list[Result]:
    """One result for each item, from one call of `compute` for each run of items of one form."""
    return [result for _, group in groupby(items, form) for result in compute(list(group))]


def replacing(kind: type[Item], items: Sequence[Any], compute: Callable[[list[Item]], Sequence[Any]]) -> list[Any]:
    """`items`, with those of one kind replaced by their results from one call of `compute`."""
    chosen = [item for item in items if isinstance(item, kind)]
    results = iter(compute(chosen) if chosen else ())
    return [next(results) if isinstance(item, kind) else item for item in items]


def stack(arrays: Sequence[Array], xp: Any = np) -> Array:
    """In the namespace `xp`, moved there in one piece."""
    whole = (device_namespace("cuda") if on_cuda(arrays[0]) else np).stack(arrays)
    return to_host(whole) if xp is np else xp.asarray(whole)


def stack_field(windows: Sequence[Window], name: str, xp: Any = np) -> Array:
    return stack([getattr(each, name) for each in windows], xp)


def stack_windows(windows: Sequence[Window], xp: Any = np) -> Window:
    """With all `TRACES` in single precision. `capture_hz` becomes an array on the host."""
    known = (name for name in TRACES if getattr(windows[0], name) is not None)
    stacks = {name: xp.asarray(stack_field(windows, name, xp), dtype=xp.float32) for name in known}
    stacks["capture_hz"] = np.array([each.capture_hz for each in windows])
    return replace(windows[0], **stacks)
