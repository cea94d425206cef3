"""Other rPPG tools, each installed from the user's package index into a venv of its own and run as a subprocess.

Each has a script in this folder. It takes a window length and videos, and prints one line of JSON for each video:
a list of `[t, bpm, quality]` for the windows that end on whole seconds, or the text of an error.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from rppg_engine.engine import RunError
from rppg_engine.engine.errors import without_credentials


@dataclass(frozen=True)
class Peer:
    name: str
    requirements: tuple[str, ...]
    """The first is the tool itself, pinned."""
    script: str
    programs: tuple[str, ...] = ()
    """What it needs on PATH."""

    def install(self) -> Path:
        """The Python of this peer's venv, which is made on first use."""
        for program in self.programs:
            if not shutil.which(program):
                raise RunError(f"{self.name} needs the program {program} on PATH")
        folder = platformdirs.user_cache_path("rppg-engine") / "peers" / self.name
        python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
        stamp, wanted = folder / "requirements.txt", "\n".join(self.requirements)
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"Installing {self.requirements[0]} into {folder}", file=sys.stderr)
            for command in (
                [sys.executable, "-m", "venv", "--clear", str(folder)],
                [str(python), "-m", "pip", "install", "--quiet", *self.requirements],
            ):
                result = subprocess.run(command, capture_output=True, text=True, check=False)
                if result.returncode:
                    raise RunError(f"cannot install {self.name}: {_last_line(result.stderr or result.stdout)}")
            stamp.write_text(wanted)
        return python

    def command(self, videos: Sequence[Path], window_seconds: float = 10.0) -> list[str]:
        """The command line that reads `videos`, installing the peer first if need be."""
        script = Path(__file__).with_name(self.script)
        return [
            str(self.install()),
            "-I",
            str(script),
            str(window_seconds),
            *(str(video.absolute()) for video in videos),
        ]

    def read(self, videos: Sequence[Path], window_seconds: float) -> Iterator[list[list[float]] | str]:
        """The script's answer for each video. One process reads them all, since starting one takes many seconds."""
        command = self.command(videos, window_seconds)
        with (
            tempfile.TemporaryFile("w+", errors="replace") as log,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
        ):
            assert process.stdout is not None
            try:
                for _ in videos:
                    if line := process.stdout.readline():
                        yield json.loads(line)
                    else:
                        log.seek(0)
                        yield f"stopped with status {process.wait()}: {_last_line(log.read())}"
            finally:
                process.kill()


PEERS = {
    peer.name: peer
    for peer in (
        # It spells this extra with an underscore, which the pip in a new venv may not match.
        Peer("vitallens", ("vitallens==0.6.2", "prpy[numpy-min]"), "run_vitallens.py", ("ffmpeg", "ffprobe")),
        # It imports pkg_resources, which later setuptools lack.
        Peer("open-rppg", ("open-rppg==0.1.1", "setuptools<81"), "run_open_rppg.py"),
    )
}


def _last_line(text: str) -> str:
    return without_credentials(text.strip().rpartition("\n")[2])
