"""`python -m support.killed SEED ARGUMENTS...` is the command, killed amid its work on the files of this folder."""

import os
import random
import signal
import sys
from pathlib import Path

from rppg_engine.tools.cli import main

CHANGES = ("os.rename", "os.link", "os.remove", "os.truncate", "os.chmod")
# About as many changes as one output takes.
MOST_CHANGES = 8


def arm(seed):
    """Counting changes, and not seconds, aims at the short part of a run in which anything can be lost."""
    dice, folder = random.Random(seed), Path.cwd()
    left = [dice.randint(1, MOST_CHANGES)]

    def hook(event, arguments):
        changes = event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if (
            changes
            and not isinstance(arguments[0], int)
            and (folder / os.fsdecode(arguments[0])).is_relative_to(folder)
        ):
            left[0] -= 1
            if left[0] == 0:
                # Nothing handles SIGALRM, so it ends the process as SIGKILL does.
                signal.setitimer(signal.ITIMER_REAL, 10 ** dice.uniform(-5, -3))

    sys.addaudithook(hook)


if __name__ == "__main__":
    arm(sys.argv.pop(1))
    main()
