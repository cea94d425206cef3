"""The base of nodes that work on windows in batches, on a device of the user's choice."""

from collections.abc import Sequence

import numpy as np

from rppg_engine.engine import Batched, RunError
from rppg_engine.nodes.signal.arrays import Array, Device, device_namespace
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.signal.stacking import form_of, in_groups, stack_field


class DeviceNode(Batched):
    device: Device = "cpu"
    """Where the maths runs: cpu (NumPy) or cuda (CuPy, from the `gpu` extra)."""

    def open(self) -> None:
        try:
            self._xp = device_namespace(self.device)
        except RuntimeError as error:
            raise RunError(str(error)) from error
        if self.device == "cuda":
            # CuPy compiles a kernel at its first call, for seconds in all, and anew where an axis has length one.
            for count in (1, 2):
                self.compute([_noise()] * count)

    def compute(self, windows: Sequence[Window]) -> Array:
        """The results (windows, ...) for windows of one shape and rate."""
        raise NotImplementedError

    def prepare(self, window: Sequence[Window]) -> list[Array]:
        return in_groups(window, form_of, self.compute)

    def stacked(self, windows: Sequence[Window], field: str) -> Array:
        """That field of all `windows` on a new first axis, where this node computes, moved there in one piece."""
        return stack_field(windows, field, self._xp)


def _noise() -> Window:
    """Of the shape that the shipped graphs give."""
    random = np.random.default_rng(0)
    rgb, weight, motion, background, shoulders, nearby, coding = (
        random.uniform(0.5, 1, (*shape, 300)).astype(np.float32)
        for shape in ((64, 3), (64,), (6,), (3,), (3,), (4, 3), (2,))
    )
    return Window(rgb, weight, motion, background, 30.0, 30.0, shoulders, nearby, coding)
