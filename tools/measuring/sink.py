"""Turning a graph that gives records into one that gives a result for each source and face."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rppg_engine.engine import Keyed, Skip, Tick, UsageError
from rppg_engine.engine.files.output import writing
from rppg_engine.engine.graph.parameters import fresh
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.runtime.run import Run
from rppg_engine.nodes.breathing.payloads import Breathing
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.records.builder import RecordBuilder
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.sinks.record_file import RecordFile
from rppg_engine.nodes.sinks.writer import RecordWriter
from rppg_engine.tools.measuring.history import WAVEFORM_FIELDS, Limits, pulse_rows
from rppg_engine.tools.measuring.measurement import Measurement

NAME = "output"


class ResultWriter(RecordWriter):
    """Writes each source's results when it has ended, or has given enough."""

    seconds: float | None = None
    waveform: bool = False
    rate_quality: float = Limits.rate_quality
    noise_ms: float = Limits.noise_ms
    breathing_quality: float = Limits.breathing_quality
    track: bool = Limits.track
    pulse_model: Path | None = None
    pulse: Path | None = None
    """A table of its own for the waveforms."""
    silent: bool = False
    observer: Callable[[Measurement], None] | None = None
    """Called at each window, and when a source's results are settled."""

    def writes(self) -> Iterable[Path]:
        return [*super().writes(), *filter(None, [self.pulse])]

    def open(self) -> None:
        self._pulse_file = RecordFile(self.pulse) if self.pulse else None
        super().open()

    def close(self) -> None:
        super().close()
        if self._pulse_file:
            with writing(self.pulse):
                self._pulse_file.close()

    def reset(self) -> None:
        self._measurements: dict[str, Measurement] = {}
        self._file_before: Measurement | None = None

    def process(  # type: ignore[override]
        self,
        tick: Tick,
        records: Records,
        heart_rate: Keyed[HeartRate | Skip] | Skip,
        breathing: Keyed[Breathing | Skip] | Skip | None = None,
    ) -> None:
        measurement = self._measurements.get(tick.source) or self._begin(tick)
        measurement.add(tick, records.rows, heart_rate, breathing)
        if self.observer:
            self.observer(measurement)
        if measurement.is_enough:
            self._settle(measurement)

    def finish(self, complete: bool) -> None:
        for measurement in self._measurements.values():
            self._settle(measurement)
        if complete and self._pulse_file:
            self._pulse_file.end()

    def _begin(self, tick: Tick) -> Measurement:
        limits = Limits(self.rate_quality, self.noise_ms, self.breathing_quality, self.track, self.pulse_model)
        measurement = Measurement(tick, self.seconds, limits, self.waveform or self.pulse is not None)
        self._measurements[tick.source] = measurement
        if not tick.live:
            # Files come one after another, so the start of one is the end of the last.
            if self._file_before:
                self._settle(self._file_before)
            self._file_before = measurement
        return measurement

    def _settle(self, measurement: Measurement) -> None:
        if not measurement.is_over:
            results, measurement.records = measurement.end(), ()
            if self._pulse_file:
                with writing(self.pulse):
                    for row in (row for result in results for row in pulse_rows(result)):
                        self._pulse_file.write(row)
                if not self.waveform:
                    results = [{name: each[name] for name in each if name not in WAVEFORM_FIELDS} for each in results]
            if not self.silent:
                super().process(Tick(measurement.tick.source), Records(tuple(results)))
            if self.observer:
                self.observer(measurement)


def measuring(graph: Graph, seconds: float | None = None, waveform: bool = False) -> Graph:
    """What `graph` needs for its last record node, with a `ResultWriter` in place of all its outputs."""
    if seconds is not None and not 0 < seconds < 1e9:
        raise UsageError(f"the seconds to measure for have to be more than 0, not {seconds:g}")
    builders = [graph.steps[name] for name in graph.check() if isinstance(graph.steps[name].node, RecordBuilder)]
    if not builders:
        raise UsageError(f"{graph.origin}: measuring needs a node of type 'record', as in bp_live or heart_rate")
    producers = builders[-1].producers

    def setting(port: str, name: str, default: object) -> Any:
        return getattr(graph.steps[producers[port]].node, name, default) if port in producers else default

    writer = ResultWriter(
        seconds=seconds,
        waveform=waveform,
        rate_quality=setting("heart_rate", "min_quality", Limits.rate_quality),
        track=setting("heart_rate", "track", Limits.track),
        pulse_model=setting("heart_rate", "pulse_model", None),
        noise_ms=setting("variability", "max_noise_ms", Limits.noise_ms),
        breathing_quality=setting("breathing", "min_quality", Limits.breathing_quality),
    )
    inputs = {port: producers[port] for port in ("heart_rate", "breathing") if port in producers}
    return graph.upstream_of([builders[-1].name]).add(NAME, writer, records=builders[-1].name, **inputs)


class MeasuringRun:
    """A run of a `measuring` graph, which stops once every source has ended or given enough."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[str] | Mapping[str, str],
        observer: Callable[[Measurement], None] | None = None,
        silent: bool = True,
        pulse: Path | None = None,
    ) -> None:
        if pulse and pulse.suffix.lower() != ".csv":
            raise UsageError(f"--pulse {pulse}: name a .csv file")
        self.measurements: dict[str, Measurement] = {}
        self.has_enough = False
        """Whether it was this object that stopped the run."""
        self.observer = observer
        step = graph.steps[NAME]
        writer = fresh(step.node, observer=self._observe, silent=silent, pulse=pulse)
        self.run = Run(graph.copy().add(NAME, writer, None, **step.inputs), inputs)

    def results(self) -> list[dict[str, Any]]:
        """In the order of the sources."""
        known = [self.measurements[name] for name in self.run.sources if name in self.measurements]
        return [result for measurement in known for result in measurement.results()]

    def _is_satisfied(self, name: str) -> bool:
        return name in self.measurements and self.measurements[name].is_enough

    def _observe(self, measurement: Measurement) -> None:
        self.measurements[measurement.tick.source] = measurement
        if self.observer:
            self.observer(measurement)
        if measurement.is_over and measurement.is_enough:
            sources = self.run.statistics().sources
            if all(each.state == "ended" or self._is_satisfied(name) for name, each in sources.items()):
                self.has_enough = True
                self.run.stop()
