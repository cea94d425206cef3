"""The newest records of each source, with the recent past of each face that is still in view."""

import threading
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

from prometheus_client import Histogram

from rppg_engine.engine import NO_KEY, Keyed
from rppg_engine.engine.message import Message
from rppg_engine.engine.runtime.run import Run
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.tools import api
from rppg_engine.tools.running.advice import explain

TREND_SECONDS = 120
STALE_SECONDS = 5.0
_LATENCY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.5, 1.0, 2.5)


@dataclass
class _Source:
    rows: tuple[dict[str, Any], ...] = ()
    received: float = field(default_factory=time.monotonic)
    rates: dict[int, Any] = field(default_factory=dict)
    trends: dict[int | None, deque[tuple[float, float | None]]] = field(default_factory=dict)


class Readings:
    """Filled by the run's threads, and read by the server's."""

    def __init__(self, run: Run) -> None:
        self.latency = Histogram(
            "rppg_latency_seconds",
            "From the arrival of a window's last packet to its reading.",
            ["source"],
            buckets=_LATENCY_BUCKETS,
            registry=None,
        )
        self._statuses: Counter[tuple[str, str]] = Counter()
        self._sources = {name: _Source() for name in run.sources}
        self._lock = threading.Lock()
        self._record_nodes = api.record_nodes(run.graph)[:1]
        for name in self._record_nodes:
            run.watch(name, self._take_records)
            if rate_node := run.graph.steps[name].producers.get("heart_rate"):
                run.watch(rate_node, self._take_rates)

    def statuses(self) -> dict[tuple[str, str], int]:
        """Records so far, by source and status."""
        with self._lock:
            return dict(self._statuses)

    def is_stale(self, name: str) -> bool:
        return bool(self._record_nodes) and time.monotonic() - self._source(name).received > STALE_SECONDS

    def is_connected(self, name: str) -> bool:
        rows = self._source(name).rows
        return not self.is_stale(name) and all(row["status"] != "disconnected" for row in rows)

    def faces(self, name: str) -> list[dict[str, Any]]:
        """What the page shows of a source: its records, each with its wave, its trend and words for its status."""
        with self._lock:
            source = self._source(name)
            if self.is_stale(name) or not source.rows:
                status = "stalled" if self.is_stale(name) else "starting" if self._record_nodes else "no_records"
                return [{"face": None, "status": status, **explain(status)._asdict()}]
            return [_described(row, source) for row in source.rows]

    def _source(self, name: str) -> _Source:
        # A relayed stream may carry sources that the run does not list.
        return self._sources.setdefault(name, _Source())

    def _take_records(self, message: Message) -> None:
        tick, records = message
        rows = records.rows if isinstance(records, Records) else ()
        with self._lock:
            source = self._source(tick.source)
            source.rows, source.received = rows, time.monotonic()
            source.trends = {row["face"]: source.trends.get(row["face"], deque()) for row in rows}
            for row in rows:
                trend = source.trends[row["face"]]
                trend.append((row["t"], row["hr_bpm"]))
                while trend[0][0] < row["t"] - TREND_SECONDS:
                    trend.popleft()
                self._statuses[tick.source, row["status"]] += 1
                if row["status"] == "ok" and "latency_ms" in row:
                    self.latency.labels(tick.source).observe(row["latency_ms"] / 1000)

    def _take_rates(self, message: Message) -> None:
        tick, rates = message
        with self._lock:
            self._source(tick.source).rates = rates if isinstance(rates, Keyed) else {NO_KEY: rates}


def _described(row: dict[str, Any], source: _Source) -> dict[str, Any]:
    described = row | explain(row["status"])._asdict() | {"trend": list(source.trends[row["face"]])}
    if row["status"] == "ok" and row.get("bp_status", "ok") != "ok":
        described["bp_why"] = explain(row["bp_status"]).why
    rate = source.rates.get(NO_KEY if row["face"] is None else row["face"])
    if isinstance(rate, HeartRate) and row["status"] == "ok":
        peak = float(abs(rate.waveform).max()) or 1.0
        described["wave"] = (rate.waveform.astype(float) / peak).round(2).tolist()
        described["wave_seconds"] = len(rate.waveform) / rate.rate_hz
    return described
