"""The simulated camera, which plays when a graph is given no input."""

from collections.abc import Iterator

from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.simulation.scene import Scene, Subject
from rppg_engine.nodes.video.frame import Frame

DEMO_BPM = 72.0
DEMO = Scene((Subject(pulse=Rhythm(DEMO_BPM), strength=0.003),), seconds=30, size=(480, 360), face_width=140)


class SimulatedCamera:
    """Creating one does the slow work, so that the first frame comes as fast as the rest. The reader sets the pace."""

    seconds, fps = DEMO.seconds, DEMO.fps

    def __init__(self) -> None:
        self._renderer = Renderer(DEMO)

    def frame(self, time: float) -> Frame:
        return Frame.from_rgb(self._renderer.frame(time))

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        return ((time, self.frame(time)) for time in DEMO.times().tolist())
