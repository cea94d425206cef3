"""A report as one file: an HTML page that loads nothing from elsewhere, a picture, or the waveform as CSV."""

import base64
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from html import escape
from pathlib import Path

import numpy as np

from rppg_engine.engine import UsageError
from rppg_engine.nodes.sinks.formats import csv_header, csv_line
from rppg_engine.tools.inspect.report.figure import figure_of, title
from rppg_engine.tools.inspect.report.reading import read_records
from rppg_engine.tools.inspect.report.series import Series, Stretch, stretches_of

MAX_STRETCHES = 12
SUFFIXES = (".html", ".png", ".svg", ".pdf", ".csv")
NO_WAVEFORM = "These records hold no waveform; `rppg-engine run --waveform` adds it."
_WAVEFORM_COLUMNS = ("source", "face", "label", "t", "pulse", "stretch", "time")
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Vital signs</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2330; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
img { width: 100%; }
</style>
<h1>Vital signs</h1>
<p>From face video, by rppg-engine, which is not a medical device.</p>"""


def render(results: Path, suffix: str) -> tuple[bytes, list[str]]:
    """The report on a file of records in the format of one of `SUFFIXES`, and notes on what it leaves out."""
    torn: list[int] = []
    if not (stretches := stretches_of(read_records(results, torn))):
        raise UsageError(f"{results} holds no records")
    notes = [f"Left out: {len(torn)} incomplete line(s), the first at line {torn[0]}."] if torn else []
    has_waveform = any(series.windows for each in stretches for series in each.series.values())
    if suffix == ".csv":
        if not has_waveform:
            raise UsageError(NO_WAVEFORM)
        return b"".join([csv_header(_WAVEFORM_COLUMNS), *_waveform_lines(stretches)]), notes
    shown, left_out = _choose(stretches)
    notes += [] if has_waveform else [NO_WAVEFORM]
    notes += [_left_out_note(shown, left_out)] if left_out else []
    if suffix != ".html":
        return _picture(shown, suffix[1:]), notes
    parts = [_HEAD, *(f"<p>{escape(note)}</p>" for note in notes)]
    for stretch in shown:
        image = base64.b64encode(_picture([stretch], "png")).decode()
        parts.append(f"<h2>{escape(title(stretch))}</h2>")
        parts += [f"<p>{escape(_summary(series))}</p>" for series in stretch.series.values()]
        parts.append(f'<img alt="Readings over time" src="data:image/png;base64,{image}">')
    if undrawn := [each for each in left_out if each.readings]:
        parts.append("<h2>Not drawn</h2>")
        parts += [
            f"<p>{escape(f'{title(each)}. {_summary(one)}')}</p>" for each in undrawn for one in each.series.values()
        ]
    return "\n".join([*parts, "</html>\n"]).encode(errors="replace"), notes


def _choose(stretches: Sequence[Stretch]) -> tuple[list[Stretch], list[Stretch]]:
    """Those to draw and the others, in order. Each source gets its best stretch before any gets a second."""
    answered = [index for index, each in enumerate(stretches) if each.readings] or range(len(stretches))
    places: Counter[str] = Counter()
    rank = {}
    for index in sorted(answered, key=lambda index: -stretches[index].readings):
        places[stretches[index].source] += 1
        rank[index] = places[stretches[index].source]
    chosen = sorted(sorted(rank, key=rank.__getitem__)[:MAX_STRETCHES])
    return [stretches[index] for index in chosen], [each for index, each in enumerate(stretches) if index not in chosen]


def _left_out_note(shown: Sequence[Stretch], left_out: Sequence[Stretch]) -> str:
    drawn = {each.source for each in shown}
    over_limit = Counter(each.source for each in left_out if each.readings)
    silent = dict.fromkeys(each.source for each in left_out if each.source not in drawn | over_limit.keys())
    counts = [f"{source} ({count} more)" if source in drawn else source for source, count in over_limit.items()]
    parts = [f"Not drawn, since a report draws {MAX_STRETCHES} faces: {', '.join(counts)}."] if counts else []
    parts += [f"No readings from: {', '.join(silent)}."] if silent else []
    text = " ".join(parts) or f"Left out: {len(left_out)} stretch(es) without a reading."
    return "".join(each if each.isprintable() else "?" for each in text)


def _summary(series: Series) -> str:
    median = f"Median {np.nanmedian(series.values('hr_bpm')):.1f} bpm. " if series.has("hr_bpm") else ""
    counts = ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in series.statuses.most_common())
    return f"{f'{series.label}: ' if series.label else ''}{median}Records: {counts}."


def _picture(stretches: Sequence[Stretch], kind: str) -> bytes:
    content = io.BytesIO()
    figure_of(stretches).savefig(content, format=kind, dpi=110)
    return content.getvalue()


def is_waveform_file(path: Path) -> bool:
    start = ",".join(_WAVEFORM_COLUMNS[:5]).encode()
    with path.open("rb") as file:
        return file.read(len(start)) in (start, b"")


def _waveform_lines(stretches: Sequence[Stretch]) -> Iterator[bytes]:
    for stretch in stretches:
        for series in stretch.series.values():
            if waveform := series.waveform():
                times, pulse = (part[~np.isnan(waveform[1])] for part in waveform)
                clock = series.clock_at(times)
                for index, (t, value) in enumerate(zip(times.round(4).tolist(), pulse.round(4).tolist(), strict=True)):
                    time = None if clock is None else datetime.fromtimestamp(clock[index], UTC)
                    stamp = time and time.isoformat(timespec="milliseconds")
                    yield csv_line([stretch.source, stretch.face, series.label, t, value, stretch.number, stamp])
