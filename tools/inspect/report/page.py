"""A report as one file: an HTML page that loads nothing from elsewhere, a picture, or the waveform as CSV."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from html import escape
from pathlib import Path

import numpy as np

from rppg_engine.engine import UsageError
from rppg_engine.nodes.sinks.formats import csv_header, csv_line
from rppg_engine.tools.inspect.report.figure import Face, figure_of, title
from rppg_engine.tools.inspect.report.series import Series

MAX_FACES = 12
NO_WAVEFORM = "These records hold no waveform; `rppg-engine run --waveform` adds it."
_WAVEFORM_HEADER = csv_header(["source", "face", "label", "t", "pulse"])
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


def render(series: Sequence[Series], path: Path) -> tuple[bytes, list[str]]:
    """The file's content in the format of its extension, and notes on what it leaves out."""
    suffix = path.suffix.lower()
    if suffix == ".csv":
        return _waveform_csv(series), []
    faces, notes = _faces(series)
    if suffix in (".png", ".svg", ".pdf"):
        return _picture(faces, suffix[1:]), notes
    if suffix != ".html":
        raise UsageError(f"-o {path}: a report is an .html, .png, .svg or .pdf file, or the waveform as .csv")
    parts = [_HEAD, *(f"<p>{escape(note)}</p>" for note in notes)]
    for face in faces:
        image = base64.b64encode(_picture([face], "png")).decode()
        parts += [f"<h2>{escape(title(face))}</h2>", *(f"<p>{escape(_summary(each))}</p>" for each in face)]
        parts.append(f'<img alt="Readings over time" src="data:image/png;base64,{image}">')
    return "\n".join([*parts, "</html>\n"]).encode(errors="replace"), notes


def _faces(series: Sequence[Series]) -> tuple[list[Face], list[str]]:
    groups: dict[tuple[str, int | None, int], list[Series]] = {}
    runs: Counter[tuple[str, int | None, str | None]] = Counter()
    for each in series:
        runs[each.source, each.face, each.label] += 1
        groups.setdefault((each.source, each.face, runs[each.source, each.face, each.label]), []).append(each)
    answered = [face for face in groups.values() if _readings(face)] or list(groups.values())
    shown = sorted(answered, key=_readings, reverse=True)[:MAX_FACES]
    notes = [] if any(record.pulse for each in series for record in each.records) else [NO_WAVEFORM]
    if left_out := len(groups) - len(shown):
        notes.append(f"Left out: {left_out} stretches without a face or with fewer readings than those shown.")
    return [face for face in answered if any(face is each for each in shown)], notes


def _readings(face: Face) -> int:
    return sum(record.status == "ok" for series in face for record in series.records)


def _summary(series: Series) -> str:
    statuses = Counter(record.status.replace("_", " ") for record in series.records)
    rates = [record.hr_bpm for record in series.records if record.hr_bpm is not None]
    median = f"Median {np.median(rates):.1f} bpm. " if rates else ""
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    return f"{f'{series.label}: ' if series.label else ''}{median}Records: {counts}."


def _picture(faces: Sequence[Face], kind: str) -> bytes:
    content = io.BytesIO()
    figure_of(faces).savefig(content, format=kind, dpi=110)
    return content.getvalue()


def is_waveform_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_WAVEFORM_HEADER)) in (_WAVEFORM_HEADER, b"")


def _waveform_csv(series: Sequence[Series]) -> bytes:
    lines = [
        csv_line([each.source, each.face, each.label, round(time, 4), round(value, 4)])
        for each in series
        for time, value in zip(*(part.tolist() for part in each.waveform() or ()), strict=True)
        if not np.isnan(value)
    ]
    if not lines:
        raise UsageError(NO_WAVEFORM)
    return b"".join([_WAVEFORM_HEADER, *lines])
