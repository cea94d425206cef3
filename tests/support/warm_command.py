"""Runs the command in copies of one process that has imported the libraries already, which saves 0.4 to 2 s a call.

Each line on stdin is a call, and gets its exit status on stdout. Our own modules are imported afresh by each copy.
"""

import importlib
import json
import os
import sys

LIBRARIES = ("ai_edge_litert.interpreter", "av", "cv2", "matplotlib.figure", "pydantic.main", "scipy.signal", "typer")


def serve():
    """Returns in each copy, set up for its call."""
    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        call = json.loads(line)
        os.chdir(call["cwd"])
        os.environ.clear()
        os.environ.update(call["env"])
        for number, path in enumerate([os.devnull, call["stdout"], call["stderr"]]):
            os.dup2(opened := os.open(path, os.O_RDWR | os.O_APPEND), number)
            os.close(opened)
        sys.argv = call["argv"]
        sys.path[:0] = filter(None, call["env"].get("PYTHONPATH", "").split(os.pathsep))
        sys.modules["numpy"].random.seed()
        return
    os._exit(0)


if __name__ == "__main__":
    for name in LIBRARIES:
        importlib.import_module(name)
    serve()
    importlib.import_module("rppg_engine.tools.cli").main()
