"""The node that turns colour traces into pulse traces."""

from typing import Literal

from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.nodes.pulse.payloads import Pulse
from rppg_engine.nodes.signal.device import DeviceNode
from rppg_engine.nodes.signal.payloads import Window


class Extractor(DeviceNode):
    """Window in, Pulse out: one trace a patch, blood volume up.

    GREEN has the least sensor noise and no defence against changing light. The others give up some of the
    pulse to cancel light and motion.
    """

    method: Literal["green", "chrom", "pos", "pbv", "lgi", "ica", "omit"] = "pos"
    """How the three colours are mixed into a pulse."""

    def process(self, window: Window) -> Pulse:
        return Pulse(METHODS[self.method](self.on_device(window.rgb), window.rate_hz))
