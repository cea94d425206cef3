"""A run with no source, for a page that only measures its visitors."""

import time

from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.runtime.run import WATCH_SECONDS, Run


class IdleRun(Run):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.sources = {}

    def execute(self) -> None:
        while not self.stopped:
            self.on_pass(True)
            time.sleep(WATCH_SECONDS)
