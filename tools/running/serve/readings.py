"""The newest records of each source, with the recent past of each face, or else why the source has none."""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from prometheus_client import Histogram

from rppg_engine.engine import NO_KEY, Keyed
from rppg_engine.engine.message import Message
from rppg_engine.engine.runtime.run import Run, SourceStatistics
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.records.builder import RecordBuilder
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.tools import api
from rppg_engine.tools.running.serve.wording import Row, described, notice

TREND_SECONDS = 120
GRACE_SECONDS = 4.0
"""How long a record may be overdue before its source counts as stalled."""
_LATENCY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.5, 1.0, 2.5)
_WITHOUT_VIDEO = (Status.DISCONNECTED, Status.PASSWORD_REFUSED)


@dataclass
class _Stream:
    """What one record node has said of one source."""

    rows: tuple[Row, ...] = ()
    epoch: int = 0
    trends: dict[tuple[Any, Any], deque[tuple[float, float | None]]] = field(default_factory=dict)


class Readings:
    """Filled by the run's threads, and read by the server's."""

    def __init__(self, run: Run, clock: Callable[[], float] = time.monotonic) -> None:
        self.latency = Histogram(
            "rppg_latency_seconds",
            "From the arrival of a window's last packet to its reading.",
            ["source"],
            buckets=_LATENCY_BUCKETS,
            registry=None,
        )
        self._run, self._clock, self._lock = run, clock, threading.Lock()
        self._statuses: Counter[tuple[str, str]] = Counter()
        self._record_nodes = api.record_nodes(run.graph)
        self._streams: dict[str, dict[str, _Stream]] = defaultdict(
            lambda: {name: _Stream() for name in self._record_nodes}
        )
        self._heard = dict.fromkeys(run.sources, clock())
        self._rates: dict[tuple[str, str | None], dict[int, Any]] = {}
        self._thresholds: dict[str | None, float] = {}
        streams, steps = run.graph.check(), dict(run.graph.steps)
        self._patience = GRACE_SECONDS + max((streams[name].period or 1 for name in self._record_nodes), default=1)
        for name in self._record_nodes:
            run.watch(name, partial(self._take_records, name))
        for step in steps.values():
            if isinstance(step.node, RecordBuilder):
                rate = steps[step.producers["heart_rate"]]
                self._thresholds[step.node.label] = getattr(rate.node, "min_quality", 0.5)
                run.watch(rate.name, partial(self._take_rates, step.node.label))

    def statuses(self) -> dict[tuple[str, str], int]:
        """Records so far, by source and status."""
        with self._lock:
            return dict(self._statuses)

    def condition(self, name: str, sources: dict[str, SourceStatistics]) -> str:
        """`ok` while records come from video. Otherwise the status of a record without video, or a key of `notice`."""
        with self._lock:
            source, rows = sources[name], self._rows(name)
            away = next((row["status"] for row in rows if row["status"] in _WITHOUT_VIDEO), None)
            if source.state in ("draining", "ended"):
                if source.failure:
                    return away if away == Status.PASSWORD_REFUSED else "failed"
                return "stopped" if self._run.stopped else "ended"
            # Files give their records one after another, even where they are read side by side.
            files = (other for other, each in sources.items() if not each.live and each.state != "ended")
            if not source.live and next(files) != name:
                return "queued"
            if source.state != "running":
                self._heard[name] = self._clock()
                return "restarting" if source.restarts else "starting"
            if not self._record_nodes:
                return "ok"
            # A file has not been silent while it waited for another.
            heard = (self._heard[other] for other, each in sources.items() if not (each.live or source.live))
            if self._clock() - max(heard, default=self._heard[name]) > self._patience:
                return "stalled"
            return away or "ok"

    def faces(self, name: str, sources: dict[str, SourceStatistics]) -> list[Row]:
        """What the page shows of a source: its records, each with its wave, its trend and words for its status."""
        condition = self.condition(name, sources)
        with self._lock:
            if condition == "ok" and self._rows(name):
                return [self._described(name, each, row) for each in self._streams[name].values() for row in each.rows]
        if condition == "ok":
            condition = "starting" if self._record_nodes else "no_records"
        elif condition == "ended" and self._run.sources[name].input is None and sources[name].live:
            condition = "demo_ended"
        return [notice(condition, sources[name].failure if condition == "failed" else None)]

    def _rows(self, name: str) -> list[Row]:
        return [row for stream in self._streams[name].values() for row in stream.rows]

    def _described(self, name: str, stream: _Stream, row: Row) -> Row:
        label, face = row.get("label"), row["face"]
        shown = described(row, self._thresholds.get(label, 0.5)) | {"trend": list(stream.trends[label, face])}
        rate = self._rates.get((name, label), {}).get(NO_KEY if face is None else face)
        if isinstance(rate, HeartRate) and row["status"] == Status.OK:
            peak = float(abs(rate.waveform).max()) or 1.0
            shown["wave"] = (rate.waveform.astype(float) / peak).round(2).tolist()
            shown["wave_seconds"] = len(rate.waveform) / rate.rate_hz
        return shown

    def _take_records(self, node: str, message: Message) -> None:
        tick, records = message
        rows = records.rows if isinstance(records, Records) else ()
        with self._lock:
            stream, self._heard[tick.source] = self._streams[tick.source][node], self._clock()
            # After a restart, a number may be another person's.
            earlier = stream.trends if stream.epoch == tick.epoch else {}
            stream.rows, stream.epoch, stream.trends = rows, tick.epoch, {}
            for row in rows:
                key = (row.get("label"), row["face"])
                trend = stream.trends[key] = earlier.get(key, deque())
                trend.append((row["t"], row["hr_bpm"]))
                while trend[0][0] < row["t"] - TREND_SECONDS:
                    trend.popleft()
                self._statuses[tick.source, row["status"]] += 1
                if row["status"] == Status.OK and "latency_ms" in row:
                    self.latency.labels(tick.source).observe(row["latency_ms"] / 1000)

    def _take_rates(self, label: str | None, message: Message) -> None:
        tick, rates = message
        with self._lock:
            self._rates[tick.source, label] = rates if isinstance(rates, Keyed) else {NO_KEY: rates}
