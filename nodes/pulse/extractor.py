"""The node that turns colour traces into pulse traces."""

from collections.abc import Sequence
from typing import Literal

from rppg_engine.nodes.pulse.blend import blend
from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.nodes.pulse.payloads import Pulse
from rppg_engine.nodes.signal.arrays import Array
from rppg_engine.nodes.signal.device import DeviceNode
from rppg_engine.nodes.signal.payloads import Window


class Extractor(DeviceNode):
    """Window in, Pulse out: one trace a patch, blood volume up.

    GREEN has the least sensor noise and no defence against changing light. The other classic methods give up
    some of the pulse to cancel light and motion. `blend` moves between the two as the window allows.
    """

    method: Literal["blend", "green", "chrom", "pos", "pbv", "lgi", "ica", "omit"] = "blend"
    """How the three colours are mixed into a pulse."""

    def compute(self, windows: Sequence[Window]) -> Array:
        rgb, rate_hz = self.stacked(windows, "rgb"), windows[0].rate_hz
        if self.method != "blend":
            return METHODS[self.method](rgb, rate_hz)
        return blend(rgb, rate_hz, *(self.stacked(windows, field) for field in ("weight", "motion", "background")))

    def process(self, window: Window) -> Pulse:
        return Pulse(self.prepared(window))
