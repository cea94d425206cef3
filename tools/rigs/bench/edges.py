"""The cost of one message on one edge: encoding, sending, receiving, decoding and its credit."""

import tempfile
import time

import numpy as np

from rppg_engine.engine import Payload, Tick
from rppg_engine.engine.message import Message
from rppg_engine.engine.runtime.plan import FRAME_CREDITS
from rppg_engine.engine.transport.edges import Edge, FarInlet, Outlet
from rppg_engine.nodes.signal.payloads import Sample
from rppg_engine.nodes.video.frame import Frame

MESSAGES = 500


def payloads(heights: list[int]) -> dict[str, Payload]:
    def frame(height: int) -> Frame:
        width = 2 * round(height * 8 / 9)
        planes = tuple(np.ones((height // scale, width // scale), np.uint8) for scale in (1, 2, 2))
        return Frame(planes, "yuv420p", width, height)

    rgb, weight, motion, background = (np.ones(shape, np.float32) for shape in ((64, 3), 64, 6, 3))
    sample = Sample(rgb, weight, motion, background)
    return {"colour sample": sample} | {f"{height}p frame": frame(height) for height in heights}


def edge_microseconds(payload: Payload, transport: str) -> float:
    """CPU time of both ends, ZeroMQ's own threads included, over `inproc` or `ipc`."""
    edge = Edge(0, "a", "b", "value", FRAME_CREDITS, False, None, False, transport == "inproc", False)
    with tempfile.TemporaryDirectory() as folder:
        address = f"{transport}://{folder}/edge"
        inlet, outlet = FarInlet(edge, address), Outlet(edge, address, b"0", live=False)
        with inlet.socket, outlet.socket:
            started = time.process_time()
            for _ in range(MESSAGES):
                while not outlet.has_room():
                    outlet.socket.poll()
                outlet.send(Message(Tick(), payload))
                while not inlet.queues[b"0"]:
                    inlet.socket.poll()
                    inlet.receive_waiting()
                inlet.take(b"0")
            return (time.process_time() - started) / MESSAGES * 1e6
