"""Rendered cameras with known heart rates."""

from pathlib import Path

import av

from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.simulation.scene import Scene, Subject
from rppg_engine.tools.rigs.soak import publisher
from rppg_engine.tools.rigs.soak.servers import Child

LOOP_SECONDS = 5
# Each fits whole beats into the loop, so the pulse has no seam.
RATES_BPM = (60, 84, 72, 96)
FPS = 30


def render_loop(path: Path, bpm: float, size: tuple[int, int]) -> Path:
    return encode_loop(path, (Subject(pulse=Rhythm(bpm), strength=0.004),), size)


def encode_loop(path: Path, people: tuple[Subject, ...], size: tuple[int, int]) -> Path:
    """Still faces, encoded as a camera would: H.264 with a keyframe each second and no B-frames."""
    scene = Scene(people, LOOP_SECONDS, size, FPS, motion=0)
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", FPS, {"crf": "17", "preset": "superfast", "g": str(FPS), "bf": "0"})
        stream.width, stream.height = size
        stream.codec_context.thread_count = 1
        for _, rgb in Renderer(scene).frames():
            output.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        output.mux(stream.encode(None))
    return path


class Camera(Child):
    """A publisher that shows another heart rate each time it starts, so that a reading across a break is wrong."""

    def __init__(self, url: str, clips: dict[int, Path], first: int, log: Path) -> None:
        super().__init__([], log)
        self.url, self._clips, self._turn = url, clips, first - 1

    def start(self) -> None:
        self._turn += 1
        self.bpm = list(self._clips)[self._turn % len(self._clips)]
        self.command = publisher.command(self._clips[self.bpm], self.url)
        super().start()
