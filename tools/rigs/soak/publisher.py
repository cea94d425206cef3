"""A stand-in for a camera that costs almost nothing: it sends an encoded clip over RTSP, in a loop, in real time."""

import itertools
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av


def publish(clip: Path, url: str) -> Iterator[float]:
    """Send the clip's packets as they fall due, and yield the time of each in seconds from the start."""
    with av.open(clip) as source, av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
        tracks = {stream.index: output.add_stream_from_template(stream) for stream in source.streams}
        output.start_encoding()
        length = (source.duration or 0) / av.time_base
        start = time.monotonic()
        for lap in itertools.count():
            source.seek(0)
            for packet in source.demux():
                if packet.dts is None or packet.pts is None or packet.time_base is None:
                    continue
                shift = round(lap * length / packet.time_base)
                packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                due = float(packet.dts * packet.time_base)
                time.sleep(max(0.0, start + due - time.monotonic()))
                packet.stream = tracks[packet.stream_index]
                output.mux(packet)
                yield due


def command(clip: Path, url: str) -> list[str | Path]:
    """Runs a publisher that, like a camera, comes back by itself when the server does."""
    return [sys.executable, "-m", __name__, clip, url]


if __name__ == "__main__":
    while True:
        with suppress(av.FFmpegError):
            for _ in publish(Path(sys.argv[1]), sys.argv[2]):
                pass
        time.sleep(0.25)
