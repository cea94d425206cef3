"""Running the installed command."""

import json
import subprocess
import sys
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("rppg-engine"))


def rppg_engine(*arguments, **options):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def parse_records(text):
    return [json.loads(line) for line in text.splitlines()]


def run_records(*arguments, **options):
    """The records of `rppg-engine run ...`, which has to succeed."""
    result = rppg_engine("run", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return parse_records(result.stdout)
