"""The benchmark's videos: ten seconds encoded as a camera would, then repeated without encoding again."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.simulation.scene import Scene, Subject
from rppg_engine.nodes.video.files import read_frames
from rppg_engine.nodes.video.sampling import to_rgb

FPS = 30
LOOP_SECONDS = 10
# Whole beats fit the loop, so the pulse has no seam.
RENDERED_BPM = 72


def make_loop(
    path: Path, height: int, megabits_at_720p: float, video: Path | None, there_and_back: bool = False
) -> Path:
    """16:9 H.264 of `video`, or with none of a rendered face. The bit rate grows with the area.

    A face that moves is played `there_and_back`, since a cut at each repeat would end its track.
    """
    size = (2 * round(height * 8 / 9), height)
    options = {"preset": "veryfast", "g": str(2 * FPS), "bf": "0"}
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", FPS, options)
        stream.width, stream.height = size
        stream.bit_rate = round(megabits_at_720p * 1e6 * (height / 720) ** 2)
        stream.codec_context.thread_count = 1
        pictures = itertools.islice(_fitted(video, size) if video else _rendered(size), LOOP_SECONDS * FPS)
        if there_and_back:
            half = list(itertools.islice(pictures, LOOP_SECONDS * FPS // 2))
            pictures = itertools.islice(half + half[::-1], None)
        for rgb in pictures:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        output.mux(stream.encode(None))
    return path


def _rendered(size: tuple[int, int]) -> Iterator[NDArray[np.uint8]]:
    scene = Scene((Subject(pulse=Rhythm(RENDERED_BPM), strength=0.004),), LOOP_SECONDS, size, FPS)
    return (rgb for _, rgb in Renderer(scene).frames())


def _fitted(video: Path, size: tuple[int, int]) -> Iterator[NDArray[np.uint8]]:
    """Its frames, scaled to fit and centred on grey."""
    for frame in read_frames(video):
        scale = min(size[0] / frame.size[0], size[1] / frame.size[1])
        width, height = (round(side * scale) for side in frame.size)
        left, top = (size[0] - width) // 2, (size[1] - height) // 2
        picture = np.full((size[1], size[0], 3), 128, np.uint8)
        picture[top : top + height, left : left + width] = cv2.resize(to_rgb(frame), (width, height))
        yield picture


def repeat(loop: Path, frames: int, path: Path) -> Path:
    with av.open(loop) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        originals = [(bytes(packet), packet.is_keyframe) for packet in source.demux() if packet.size]
        for index, (content, is_keyframe) in zip(range(frames), itertools.cycle(originals)):
            packet = av.Packet(content)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, FPS), is_keyframe
            packet.pts, packet.dts, packet.duration = index, index, 1
            output.mux(packet)
    return path
