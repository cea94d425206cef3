"""A run's statistics as Prometheus metrics. They hold no vital signs."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from rppg_engine.engine.runtime.run import Run, SourceStatistics
from rppg_engine.tools.running.serve.preview import Preview
from rppg_engine.tools.running.serve.readings import Readings


def loss_reason(counter: str) -> str | None:
    """What a counter of lost work blames, or None for a counter of anything else."""
    kind, _, reason = counter.partition("_")
    return reason if kind in ("shed", "frames") else None


def frames_read(run: Run, source: SourceStatistics) -> int:
    statistics = source.nodes.get(run.graph.source.name)
    return statistics.calls - (statistics.counters or {}).get("silent_ticks", 0) if statistics else 0


def registry_for(run: Run, readings: Readings, preview: Preview | None) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_RunCollector(run, readings, preview))
    registry.register(readings.latency)
    ProcessCollector(registry=registry)
    return registry


class _RunCollector(Collector):
    def __init__(self, run: Run, readings: Readings, preview: Preview | None) -> None:
        self._run, self._readings, self._preview = run, readings, preview

    def collect(self) -> Iterator[Metric]:
        statistics = self._run.statistics()
        up = GaugeMetricFamily("rppg_source_up", "1 while the source delivers video.", labels=["source"])
        frames = _counter("frames", "Frames read from the source, before any are shed.")
        reconnects = _counter("reconnects", "Connections to the source after its first.")
        restarts = _counter("restarts", "Restarts of the source's graph after a worker died or a node hung.")
        for name, source in statistics.sources.items():
            reader = source.nodes.get(self._run.graph.source.name)
            up.add_metric([name], self._readings.condition(name, statistics.sources) == "ok")
            frames.add_metric([name], frames_read(self._run, source))
            reconnects.add_metric([name], (reader.counters or {}).get("reconnects", 0) if reader else 0)
            restarts.add_metric([name], source.restarts)
        records = _counter("records", "Records by status.", "status")
        for labels, count in self._readings.statuses().items():
            records.add_metric(labels, count)
        calls = _counter("node_calls", "Ticks that the node has taken. A sink's source is empty.", "node")
        seconds = _counter("node_cpu_seconds", "CPU time in the node and in sending its output.", "node")
        dropped = _counter("dropped", "Frames, windows and messages given up, by reason.", "node", "reason")
        events = _counter("events", "What else the node counts.", "node", "event")
        by_source = {name: source.nodes for name, source in statistics.sources.items()} | {"": statistics.sinks}
        for name, nodes in by_source.items():
            for node, each in nodes.items():
                calls.add_metric([name, node], each.calls)
                seconds.add_metric([name, node], each.cpu_seconds + each.transport_seconds)
                for counter, count in (each.counters or {}).items():
                    reason = loss_reason(counter)
                    (dropped if reason else events).add_metric([name, node, reason or counter], count)
        for name, count in self._preview.shed.items() if self._preview else ():
            dropped.add_metric([name, "", "preview"], count)
        yield from (up, frames, reconnects, restarts, records, calls, seconds, dropped, events)


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"rppg_{name}", meaning, labels=["source", *labels])
