"""The filters as nodes. Each changes a window's colour traces and keeps their level above zero, so they chain in
any order and may stand before any extractor.
"""

from dataclasses import replace
from typing import Annotated

from pydantic import Field, PositiveFloat

from rppg_engine.nodes.signal import filters, vmd
from rppg_engine.nodes.signal.arrays import mean
from rppg_engine.nodes.signal.device import DeviceNode
from rppg_engine.nodes.signal.payloads import Window


class Detrend(DeviceNode):
    """Window in, Window out, without slow drift. A higher cutoff removes more drift, and more of a slow pulse."""

    cutoff_hz: Annotated[float, Field(ge=0.05, le=2)] = 0.4
    """The frequency in Hz at which half of the amplitude is removed."""

    def process(self, window: Window) -> Window:
        return replace(window, rgb=filters.detrend(self.on_device(window.rgb), window.rate_hz, self.cutoff_hz))


class Normalise(DeviceNode):
    """Window in, Window out, each trace divided by its mean. Light level and skin tone cancel, and are lost."""

    def process(self, window: Window) -> Window:
        return replace(window, rgb=1 + filters.normalise(self.on_device(window.rgb)))


class SuppressMotion(DeviceNode):
    """Window in, Window out, less what the head's motion explains. Motion in step with the pulse takes it along."""

    floor: PositiveFloat = 0.01
    """Motion with an RMS well under this, in face widths or radians, is ignored."""

    def process(self, window: Window) -> Window:
        rgb, motion = self.on_device(window.rgb), self.on_device(window.motion)
        return replace(window, rgb=filters.suppress_motion(rgb, motion, self.floor))


class SelectModes(DeviceNode):
    """Window in, Window out, reduced to the VMD modes of each trace's strongest rhythm and its harmonics.

    It also makes noise look rhythmic, so it belongs before waveform analysis and not before `heart_rate`.
    """

    modes: Annotated[int, Field(ge=1, le=12)] = 5
    """How many modes each trace is split into."""
    bandwidth_hz: Annotated[float, Field(ge=0.01, le=10)] = 0.6
    """The distance in Hz from a mode's centre at which its gain is one half."""
    iterations: Annotated[int, Field(ge=1, le=500)] = 12
    """How many times the modes' centres are refined."""

    def process(self, window: Window) -> Window:
        rgb = self.on_device(window.rgb)
        selection = vmd.select_modes(rgb, window.rate_hz, self.modes, self.bandwidth_hz, self.iterations)
        return replace(window, rgb=selection.traces + mean(rgb))


class BandPass(DeviceNode):
    """Window in, Window out, through a zero-phase FIR band-pass. A longer filter has sharper edges and rings longer."""

    low_hz: PositiveFloat = 0.6
    """The lower edge in Hz."""
    high_hz: PositiveFloat = 4.0
    """The upper edge in Hz."""
    seconds: Annotated[float, Field(ge=0.5, le=30)] = 4.0
    """The filter's length in seconds."""

    def __post_init__(self) -> None:
        if self.low_hz >= self.high_hz:
            raise ValueError("low_hz must be below high_hz")

    def process(self, window: Window) -> Window:
        rgb = self.on_device(window.rgb)
        passed = filters.band_pass(rgb, window.rate_hz, self.low_hz, self.high_hz, self.seconds)
        return replace(window, rgb=passed + mean(rgb))
