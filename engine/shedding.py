"""What a late live stream gives up, cheapest loss first."""

from enum import Enum


class Shed(Enum):
    """Each value is the `Tick.lateness` from which that work is dropped."""

    PREVIEW = 0.2
    MODEL_REFRESH = 0.3
    WINDOW = 0.8
    FRAME = 0.9
    KEYFRAME_JUMP = 2.0

    @property
    def counter(self) -> str:
        return f"shed_{self.name.lower()}"
