"""The node that turns colour traces into pulse traces."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from rppg_engine.nodes.pulse.blend import blend
from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.nodes.pulse.layers import Weights
from rppg_engine.nodes.pulse.model import load_weights
from rppg_engine.nodes.pulse.payloads import Pulse
from rppg_engine.nodes.signal.device import DeviceNode
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.signal.stacking import stack_windows


class Extractor(DeviceNode):
    """Window in, Pulse out: one trace a patch, blood volume up.

    GREEN has the least sensor noise and no defence against changing light. The other classic methods give up
    some of the pulse to cancel light and motion. In `blend`, a small net moves between the two as the window allows.
    """

    method: Literal["blend", "green", "chrom", "pos", "pbv", "lgi", "ica", "omit"] = "blend"
    """How the three colours are mixed into a pulse."""
    pulse_model: Path | None = None
    """For `blend`: weights from `rppg-engine train pulse`, in place of the shipped ones."""

    def open(self) -> None:
        load_weights(self.pulse_model)
        super().open()

    @cached_property
    def _weights(self) -> Weights:
        return {name: self._xp.asarray(matrix) for name, matrix in load_weights(self.pulse_model).items()}

    def compute(self, windows: Sequence[Window]) -> list[Pulse]:
        if self.method != "blend":
            return list(map(Pulse, METHODS[self.method](self.stacked(windows, "rgb"), windows[0].rate_hz)))
        return list(map(Pulse, *blend(stack_windows(windows, self._xp), self._weights)))

    def process(self, window: Window) -> Pulse:
        pulse: Pulse = self.prepared(window)
        return pulse
