"""Frames through the video writer."""

from rppg_engine.engine import Tick
from rppg_engine.nodes.video.write.writer import VideoWriter


def write(frames, path, complete=True, live=False, **parameters):
    writer = VideoWriter(path=str(path), **parameters)
    writer.open()
    try:
        for frame in frames:
            writer.process(frame, Tick(max_latency=0.25 if live else None))
        writer.finish(complete)
    finally:
        writer.close()
    return path
