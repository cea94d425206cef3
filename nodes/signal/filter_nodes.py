"""The filters as nodes. Each changes a window's colour traces and keeps their level above zero, so they chain in
any order and may stand before any extractor.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field, PositiveFloat

from rppg_engine.nodes.signal import filters, vmd
from rppg_engine.nodes.signal.arrays import Array, mean
from rppg_engine.nodes.signal.device import DeviceNode
from rppg_engine.nodes.signal.payloads import Window


class Filter(DeviceNode):
    """A subclass's `compute` gives the new colours."""

    def process(self, window: Window) -> Window:
        return replace(window, rgb=self.prepared(window))


class Detrend(Filter):
    """Window in, Window out, without slow drift. A higher cutoff removes more drift, and more of a slow pulse."""

    cutoff_hz: Annotated[float, Field(ge=0.05, le=2)] = 0.4
    """The frequency in Hz at which half of the amplitude is removed."""

    def compute(self, windows: Sequence[Window]) -> Array:
        return filters.detrend(self.stacked(windows, "rgb"), windows[0].rate_hz, self.cutoff_hz)


class Normalise(Filter):
    """Window in, Window out, each trace divided by its mean. Light level and skin tone cancel, and are lost."""

    def compute(self, windows: Sequence[Window]) -> Array:
        return 1 + filters.normalise(self.stacked(windows, "rgb"))


class SuppressMotion(Filter):
    """Window in, Window out, less what the head's motion explains. Motion in step with the pulse takes it along."""

    floor: PositiveFloat = 0.01
    """Motion with an RMS well under this, in face widths or radians, is ignored."""

    def compute(self, windows: Sequence[Window]) -> Array:
        rgb, motion = self.stacked(windows, "rgb"), self.stacked(windows, "motion")
        return filters.suppress_motion(rgb, motion[:, None], self.floor)


class SelectModes(Filter):
    """Window in, Window out, reduced to the VMD modes of each trace's strongest rhythm and its harmonics.

    It also makes noise look rhythmic, so it belongs before waveform analysis and not before `heart_rate`.
    """

    modes: Annotated[int, Field(ge=1, le=12)] = 5
    """How many modes each trace is split into."""
    bandwidth_hz: Annotated[float, Field(ge=0.01, le=10)] = 0.6
    """The distance in Hz from a mode's centre at which its gain is one half."""
    iterations: Annotated[int, Field(ge=1, le=500)] = 12
    """How many times the modes' centres are refined."""

    def compute(self, windows: Sequence[Window]) -> Array:
        rgb = self.stacked(windows, "rgb")
        selection = vmd.select_modes(rgb, windows[0].rate_hz, self.modes, self.bandwidth_hz, self.iterations)
        return selection.traces + mean(rgb)


class BandPass(Filter):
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

    def compute(self, windows: Sequence[Window]) -> Array:
        rgb = self.stacked(windows, "rgb")
        passed = filters.band_pass(rgb, windows[0].rate_hz, self.low_hz, self.high_hz, self.seconds)
        return passed + mean(rgb)
