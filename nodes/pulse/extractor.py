"""The node that turns colour traces into pulse traces."""

from typing import Literal

from rppg_engine.nodes.pulse.blend import blend
from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.nodes.pulse.payloads import Pulse
from rppg_engine.nodes.signal.device import DeviceNode
from rppg_engine.nodes.signal.payloads import Window


class Extractor(DeviceNode):
    """Window in, Pulse out: one trace a patch, blood volume up.

    GREEN has the least sensor noise and no defence against changing light. The other classic methods give up
    some of the pulse to cancel light and motion. `blend` moves between the two as the window allows.
    """

    method: Literal["blend", "green", "chrom", "pos", "pbv", "lgi", "ica", "omit"] = "blend"
    """How the three colours are mixed into a pulse."""

    def process(self, window: Window) -> Pulse:
        rgb = self.on_device(window.rgb)
        if self.method != "blend":
            return Pulse(METHODS[self.method](rgb, window.rate_hz))
        references = map(self.on_device, (window.weight, window.motion, window.background))
        return Pulse(blend(rgb, window.rate_hz, *references))
