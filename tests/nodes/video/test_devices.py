import os
import subprocess
import sys
from pathlib import Path

import pytest

import support
from rppg_engine.engine import Skip
from support.live import reading
from support.needs import program
from support.servers import wait_for

pytestmark = pytest.mark.realtime

UNPLUG = """
import logging.handlers, os, pathlib
from support.live import is_frame, reading, until
from support.servers import wait_for

logging.basicConfig(handlers=[logging.StreamHandler(), heard := logging.handlers.BufferingHandler(99)])
unplugged = pathlib.Path(os.environ["UNPLUGGED"])
with reading("/dev/video987") as (captures, counters):
    read = until(captures, frames=3)
    # The reader is busy, so packets are still waiting when the device goes.
    wait_for(lambda: counters["pictures_received"] > 10)
    unplugged.touch()
    wait_for(lambda: heard.buffer)
    read += until(captures, skips=1)
    unplugged.unlink()
    read += until(captures, frames=3)
print(*(each.value.planes[0][0, 0] if is_frame(each) else each.value.reason for each in read))
"""


def test_a_camera_that_is_unplugged_with_frames_waiting_reads_again(tmp_path):
    folder = Path(support.__file__).parent
    subprocess.run(
        [program("cc"), "-shared", "-fPIC", "-o", tmp_path / "v4l2.so", folder / "v4l2_camera.c"], check=True
    )
    settings = {"LD_PRELOAD": tmp_path / "v4l2.so", "UNPLUGGED": tmp_path / "unplugged", "PYTHONPATH": folder.parent}
    result = subprocess.run([sys.executable, "-c", UNPLUG], env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    before, *_, after = (list(map(int, part.split())) for part in result.stdout.split("disconnected"))
    assert before == list(range(max(10, len(before))))
    # A last frame that came late is held for the next one, which never comes.
    assert after in (list(range(first, first + 3)) for first in (len(before), len(before) + 1))
    assert "no such device; retrying" in result.stderr


def test_a_missing_device_is_named_and_retried(caplog):
    with reading("/dev/video987") as (captures, _):
        assert next(captures).value == Skip("disconnected")
        wait_for(lambda: caplog.messages)
    assert caplog.messages == ["/dev/video987: no such file or directory; retrying"]
