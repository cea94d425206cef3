from rppg_engine.engine import Node
from rppg_engine.nodes.pulse.payloads import Pulse
from rppg_engine.nodes.signal.payloads import Window


class GreenRed(Node):
    """Light moves red and green alike, and blood darkens green more."""

    red_share: float = 1.0
    """How much of the red channel to take off."""

    def process(self, window: Window) -> Pulse:
        levels = window.rgb / (window.rgb.mean(axis=-1, keepdims=True) + 1e-6)
        return Pulse(self.red_share * levels[:, 0] - levels[:, 1])
