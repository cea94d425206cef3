"""What `rppg-engine measure` asks for, in the form that a batch's workers load."""

from dataclasses import dataclass

from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.tools.measuring.sink import measuring
from rppg_engine.tools.running.jobs import Job, with_output


@dataclass(frozen=True)
class MeasuringJob(Job):
    seconds: float | None = None
    whole_waveform: bool = False

    def load(self, output: str | None = None) -> Graph:
        graph = measuring(super().load(), self.seconds, self.whole_waveform)
        return graph if output is None else with_output(graph, output)
