"""Real servers on loopback, and cameras to publish on them."""

import json
import threading
import time
from contextlib import contextmanager, suppress

import av

from rppg_engine.tools.rigs.soak.publisher import publish
from rppg_engine.tools.rigs.soak.servers import Broker, MediaServer
from support.needs import program

PATIENCE = 90
"""Seconds to wait for what a sound program does in a few. Only a failing test waits them out."""


def media_server(folder, settings=None, **options):
    """`with media_server(tmp_path) as server:` gives `server.url(path)`, `server.kill()` and `server.start()`.

    `settings` change MediaMTX's own configuration.
    """
    program("mediamtx")
    server = MediaServer(folder, **options)
    config = server.command[1]
    config.write_text(json.dumps(json.loads(config.read_text()) | (settings or {})))
    return server


def broker(folder, *settings):
    program("mosquitto")
    return Broker(folder, *settings)


@contextmanager
def publishing(clip, url):
    """Loop `clip` in real time. Gives the list of the instants, on `time.monotonic`, at which its packets were sent."""
    sent, stop = [], threading.Event()

    def send():
        with suppress(av.FFmpegError):
            for _ in publish(clip, url):
                sent.append(time.monotonic())
                if stop.is_set():
                    return

    thread = threading.Thread(target=send, daemon=True)
    thread.start()
    try:
        wait_for(lambda: sent)
        yield sent
    finally:
        stop.set()
        thread.join(PATIENCE)


def wait_for(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result
