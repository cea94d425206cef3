"""What the breathing stage hands on."""

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Payload


class Breathing(Payload):
    """The reading of the stretch that ends with one window."""

    per_minute: float | None
    """None where no rhythm stands out."""
    status: str
    """`ok`, or why there is no rate."""
    traces: NDArray[np.float32]
    """(5, samples) at 5 Hz, of this window alone: the change in the height of the left shoulder, the chest, the right
    shoulder and the head, in face widths, and in the logarithm of the skin's redness."""
