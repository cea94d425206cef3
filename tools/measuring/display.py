"""What a person at a terminal sees of `measure`: progress and advice while it runs, and then a table."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rppg_engine.nodes.records.pressure import describe_pressure
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.tools.measuring.history import Result
from rppg_engine.tools.measuring.measurement import Measurement
from rppg_engine.tools.running.advice import explain

_REDRAW_SECONDS = 0.2


class Progress:
    def __init__(self) -> None:
        self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
        self._running: dict[str, Measurement] = {}
        self._drawn = 0.0

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._live.stop()

    def update(self, measurement: Measurement) -> None:
        self._running[measurement.tick.source] = measurement
        if measurement.is_over:
            del self._running[measurement.tick.source]
        if time.monotonic() - self._drawn > _REDRAW_SECONDS:
            self._drawn = time.monotonic()
            self._live.update(Group(*(part for each in self._running.values() for part in _lines(each))), refresh=True)


def _lines(measurement: Measurement) -> list[RenderableType]:
    tick = measurement.tick
    if measurement.seconds:
        done, total, unit = measurement.good_seconds, measurement.seconds, "good seconds"
    else:
        done, total, unit = tick.time, tick.duration or 0.0, "s"
    bar = Table.grid(padding=(0, 2))
    count = f"{done:.0f} of {total:.0f} {unit}" if total else f"{done:.0f} {unit}"
    bar.add_row(_plain(tick.source, "bold"), ProgressBar(total or None, done, width=30), count)
    best = max(measurement.records, key=lambda record: record["quality"], default=None)
    if best is None:
        return [bar]
    state = f"{best['hr_bpm']:.0f} bpm" if best["status"] == Status.OK else _advice(best["status"], tick.live)
    return [bar, Text(f"  {state}")]


def _advice(status: str, with_remedy: bool = True) -> str:
    why, remedy = explain(status)
    return f"{why}. {remedy}".strip() if with_remedy else why


def print_results(results: Sequence[Result]) -> None:
    console = Console(file=sys.__stdout__, highlight=False)
    for result in results:
        console.print(_plain(result["source"] + ("" if result["face"] is None else f", face {result['face']}"), "bold"))
        table = Table.grid(padding=(0, 2), pad_edge=True)
        table.add_column(no_wrap=True)
        for title, status, words in _rows(result):
            if status == Status.OK:
                table.add_row(title, words.format_map(result))
            elif title == "Heart rate" or status != result["status"]:
                table.add_row(
                    title, Text(_advice(status, title != "Pressure" or status == Status.UNINFORMATIVE), "dim")
                )
        console.print(table)


def _rows(result: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    yield "Heart rate", result["status"], "{hr_bpm:.0f} bpm, from {good_seconds:.0f} of {seconds:.0f} s"
    yield "Variability", result["hrv_status"], "RMSSD {rmssd_ms:.0f} ms, SDNN {sdnn_ms:.0f} ms"
    yield "Breathing", result["breathing_status"], "{breaths_per_min:.0f} a minute"
    if "bp_status" in result:
        given = result["bp_status"] == Status.OK
        yield "Pressure", result["bp_status"], "\n".join(describe_pressure(result)) if given else ""


def _plain(text: str, style: str) -> Text:
    return Text("".join(each if each.isprintable() else "?" for each in text), style)
