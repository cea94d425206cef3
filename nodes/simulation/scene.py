"""What to render. A scene and its seed fix every pixel."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pulse.recorded import Recording
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.trajectory import Trajectory

STILL = 0.08
"""The `motion` of someone who tries to keep still."""


@dataclass(frozen=True)
class Subject:
    """One person in view."""

    portrait: Path | None = None
    """A picture with a frontal face. None is the public-domain portrait of Grace Hopper in matplotlib's samples."""
    pulse: Rhythm | Recording | None = None
    strength: float = 0.002
    """RMS of the pulse in green, as a share of the pixel value, on the best-perfused skin before pigment dims it."""
    shift: tuple[float, float] = (0.0, 0.0)
    """From the centre of this person's column, right and down, in face widths."""
    recoil: float = 0.0
    """RMS of the head's movement with each beat, in face widths."""
    breath: Rhythm | Recording | None = None
    """How full the lungs are. It lifts the shoulders, and the head by less."""
    breath_depth: float = 0.004
    """RMS of the shoulders' rise, in face widths. The default is 0.6 mm on an adult: quiet breathing."""


class Step(NamedTuple):
    """From `time` on, the camera's channels are multiplied: alike for exposure, unlike for white balance."""

    time: float
    gain: tuple[float, float, float]


@dataclass(frozen=True)
class Scene:
    """People side by side, their light and their camera."""

    subjects: tuple[Subject, ...]
    seconds: float = 20.0
    size: tuple[int, int] = (320, 240)
    fps: float = 30.0
    face_width: float | None = None
    """In pixels. By default 45% of the height, or less where the people need room."""
    motion: float = STILL
    """0 is a photograph. 1 is lively talk: 10 degrees RMS of yaw, with pitch, roll and sway, up to 3 Hz."""
    trajectory: Trajectory | None = None
    """A real head's movement, which is added."""
    nod_hz: float = 0.0
    """Adds a steady nod of 3 degrees, which imitates a pulse."""
    light: float = 1.0
    """Multiplies the portrait's pixel values. 0.5 is about a fifth of the light."""
    flicker: float = 0.0
    """Amplitude of a lamp's flicker, as a share of the pixel value."""
    flicker_hz: float = 1.4
    flicker_warmth: float = 0.0
    """How much more the lamp flickers in red, and less in blue, than in green."""
    steps: tuple[Step, ...] = ()
    grey: bool = False
    """A camera without colour."""
    noise: float = 1.2
    """Standard deviation of the sensor's noise in 8-bit steps. Below about 0.5, rounding swallows the pulse."""
    loss: float = 0.0
    """The share of frames lost."""
    jitter: float = 0.0
    """Each frame is taken up to this share of a frame period early or late; below 0.5."""
    seed: int = 0

    def __post_init__(self) -> None:
        for subject in self.subjects:
            for trace in (subject.pulse, subject.breath):
                if isinstance(trace, Recording) and trace.seconds < self.seconds - 2 / self.fps:
                    raise UsageError(f"the {trace.name} lasts {trace.seconds:.2f} s and the clip {self.seconds:g} s")

    def times(self) -> NDArray[np.float64]:
        """When each frame that arrives was taken, in seconds. The first is at 0."""
        count = max(1, round(self.seconds * self.fps))
        random = np.random.default_rng(self.seed)
        times = (np.arange(count) + random.uniform(-self.jitter, self.jitter, count)) / self.fps
        kept = random.random(count) >= self.loss
        times[0], kept[0] = 0.0, True
        return times[kept]
