import subprocess
import sys

PROGRAM = """
import logging, os, signal, cv2
del os.sched_getaffinity  # As on macOS.
cv2.setNumThreads(3)

def state():
    return cv2.getNumThreads(), dict(os.environ), signal.getsignal(signal.SIGTERM), logging.root.handlers[:]

before = state()
from rppg_engine.engine.context import usable_cores
from rppg_engine.tools import api, cli
from rppg_engine.tools.running import service
from rppg_engine.tools.running.batch import files
api.load("bp_live"), api.load("relight")
assert state() == before and usable_cores() >= 1
"""


def test_importing_changes_no_global_state_and_needs_no_linux():
    result = subprocess.run([sys.executable, "-P", "-c", PROGRAM], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
