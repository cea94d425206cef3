"""A decoded picture, left in the decoder's own planes so that only the part in use is ever converted."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Payload

UNCODED, INTRA, PREDICTED, BIDIRECTIONAL = range(4)
"""Values of `Frame.coding`. `UNCODED` also stands for lossless and for unknown."""


class Sound(Payload):
    """A stretch of a live stream's audio."""

    samples: NDArray[np.float32]
    """(channels, samples)"""
    rate: int
    time: float
    """Media time of the first sample."""


class Frame(Payload):
    """An 8-bit picture as it is stored. Everything downstream speaks in upright pixels, after `quarter_turns`."""

    planes: tuple[NDArray[np.uint8], ...]
    """Y, U and V, each (rows, stride), or one (rows, stride) plane of packed RGB. Rows may end in padding."""
    layout: Literal["yuv420p", "yuv422p", "yuv444p", "rgb24"]
    width: int
    height: int
    matrix: Literal["bt601", "bt709", "bt2020"] = "bt601"
    full_range: bool = False
    quarter_turns: int = 0
    """`numpy.rot90(picture, quarter_turns)` is upright."""
    time: float = 0.0
    """Media time. This and what follows let a writer keep the source's timing and sound."""
    duration: float = 0.0
    origin: str | None = None
    """The video file that this frame is from."""
    origin_start: float = 0.0
    """That file's own clock at media time 0."""
    sound: tuple[Sound, ...] = ()
    """The audio of a live stream since its last frame, when asked for."""
    comment: str = ""
    """For the metadata of a written video."""
    coding: int = UNCODED
    """How a lossy codec stored this picture: `INTRA`, `PREDICTED` or `BIDIRECTIONAL`. Each kind has its own error."""
    shifted_bits: int = 0
    """By how many bits the samples were raised, for a source that leaves the top ones of its 16 unused."""
    bit_rate: int = 0
    """Of a recorded source's picture, or failing that of the whole file, in bits a second. 0 if unknown."""
    sound_channels: int = 0
    """Of a live stream's sound, also on frames that carry none: a writer has to declare its tracks at the start."""

    def following(self, dropped: "Frame") -> "Frame":
        return replace(self, sound=dropped.sound + self.sound) if dropped.sound else self

    @classmethod
    def from_rgb(cls, rgb: NDArray[np.uint8]) -> "Frame":
        """Wrap an upright (height, width, 3) picture."""
        height, width, _ = rgb.shape
        return cls((np.ascontiguousarray(rgb).reshape(height, width * 3),), "rgb24", width, height, full_range=True)

    @property
    def size(self) -> tuple[int, int]:
        """Upright width and height."""
        return (self.height, self.width) if self.quarter_turns % 2 else (self.width, self.height)

    def pixels(self) -> tuple[NDArray[np.uint8], ...]:
        """Views of the stored planes without their padding: Y, U and V, or one (height, width, 3) RGB array."""
        if self.layout == "rgb24":
            return (self.planes[0][:, : self.width * 3].reshape(self.height, self.width, 3),)
        luma, *chroma = self.planes
        chroma_width = self.width if self.layout == "yuv444p" else (self.width + 1) // 2
        return (luma[:, : self.width], *(plane[:, :chroma_width] for plane in chroma))
