"""The live readout for a person at a terminal."""

import os
import statistics
import sys
import time
from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rppg_engine.engine import Payload, Sink, Skip, Tick
from rppg_engine.nodes.records.fields import FIELDS
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.records.pressure import describe_pressure
from rppg_engine.nodes.records.statuses import STATUSES, Status
from rppg_engine.nodes.sinks.writer import STDOUT

if TYPE_CHECKING:
    from rich.console import RenderableType

REDRAW_SECONDS = 0.1
SUMMARISED_READINGS = 3600
# Vital signs that `describe` words itself. Any other is shown by its title and unit.
_WORDED = ("hr_bpm", "sbp_mmhg", "dbp_mmhg", "rmssd_ms")


@dataclass
class _SourceView:
    tick: Tick
    rows: tuple[dict[str, Any], ...] = ()
    rates: dict[str, deque[float]] = field(default_factory=dict)


class Terminal(Sink):
    """Shows the newest record of each face, and a progress bar for a recording. Silent unless stdout is a terminal.

    Connect `records`, or for a graph that has none any stream as `progress`.
    """

    def open(self) -> None:
        self._views: dict[str, _SourceView] = {}
        self._drawn = 0.0
        self._live = None
        if os.isatty(STDOUT):
            from rich.live import Live

            self._live = Live(auto_refresh=False, redirect_stderr=sys.stderr.isatty())
            self._live.start()

    def process(self, tick: Tick, records: Records | None = None, progress: Payload | Skip | None = None) -> None:
        if self._live is None:
            return
        view = self._views.setdefault(tick.source, _SourceView(tick))
        view.tick, view.rows = tick, records.rows if records else ()
        view.rates = {name: view.rates.get(name, deque(maxlen=SUMMARISED_READINGS)) for name in map(_name, view.rows)}
        for row in view.rows:
            if row["hr_bpm"] is not None:
                view.rates[_name(row)].append(row["hr_bpm"])
        if time.monotonic() - self._drawn > REDRAW_SECONDS:
            self._draw(complete=False)

    def finish(self, complete: bool) -> None:
        self._draw(complete)

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _draw(self, complete: bool) -> None:
        if self._live:
            from rich.console import Group

            parts = [part for view in self._views.values() for part in _source_parts(view, complete)]
            self._live.update(Group(*parts), refresh=True)
            self._drawn = time.monotonic()


def _source_parts(view: _SourceView, complete: bool) -> list["RenderableType"]:
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    tick = view.tick
    heading = Table.grid(padding=(0, 2))
    name = Text("".join(each if each.isprintable() else "?" for each in tick.source), "bold")
    if tick.duration:
        done = tick.duration if complete else min(tick.time, tick.duration)
        heading.add_row(name, ProgressBar(tick.duration, done, width=30), f"{done:.0f} of {tick.duration:.0f} s")
    else:
        heading.add_row(name, f"{tick.time:.0f} s")
    lines = [line for row in view.rows for line in describe(row, view.rates[_name(row)])]
    return [heading, *(Text(f"  {line}") for line in lines)]


def _name(row: dict[str, Any]) -> str:
    parts = [*([] if row["face"] is None else [f"face {row['face']}"]), *([row["label"]] if row.get("label") else [])]
    return f"{', '.join(parts)}: " if parts else ""


def describe(row: dict[str, Any], rates: deque[float]) -> list[str]:
    """One record in words. `rates` are this face's readings so far."""
    face = _name(row)
    if row["status"] == Status.OK:
        reading = f"{row['hr_bpm']:.0f} bpm, quality {row['quality']:.2f}"
    else:
        reading = row["status"].replace("_", " ")
    lines = [
        face + reading + (f" (median {statistics.median(rates):.0f} bpm of {len(rates)} readings)" if rates else "")
    ]
    indent = " " * len(face)
    if row.get("sbp_mmhg") is not None:
        lines += [indent + line for line in describe_pressure(row)]
    elif row["status"] == Status.OK and (lack := STATUSES.get(row.get("bp_status", ""))):
        lines += [indent + line for line in (f"{lack.why}.", lack.remedy) if line]
    if row.get("rmssd_ms") is not None:
        lines.append(f"{indent}RMSSD {row['rmssd_ms']:.0f} ms, SDNN {row['sdnn_ms']:.0f} ms")
    for name, each in FIELDS.items():
        if each.unit and name not in _WORDED and row.get(name) is not None:
            lines.append(f"{indent}{each.title} {row[name]:.0f} {each.unit}")
    if (status := STATUSES.get(row["status"])) and status.remedy:
        lines.append(f"{indent}{status.remedy}")
    return lines
