"""A source for tests of files: each word of a text file becomes the status of one record."""

import time
from pathlib import Path

from rppg_engine.engine import Capture, RunError, Skip, Source
from rppg_engine.nodes.pulse.payloads import HeartRate


class Words(Source):
    """A file named `*.camera` is live. The word `hold` waits until there is a file `go`."""

    produces = HeartRate

    extra: Path | None = None
    """More words."""

    @property
    def name(self):
        return self.input

    @property
    def live(self):
        return self.input.endswith(".camera")

    def open(self):
        if not Path(self.input).exists():
            raise RunError(f"{self.input}: no such file")

    def read(self, max_latency):
        text = " ".join(Path(each).read_text() for each in (self.input, self.extra) if each)
        for number, word in enumerate(text.split()):
            while word == "hold" and not Path("go").exists():
                Path("holding").touch()
                time.sleep(0.02)
            yield Capture(Skip(word), number, 1.0)
