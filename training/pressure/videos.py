"""Observations from users' videos, made by the same graph that will later use the weights."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from rppg_engine.engine import Keyed, RunError, Skip, UsageError
from rppg_engine.engine.graph.parameters import parameters_of
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.runtime import streaming
from rppg_engine.nodes.pressure.payloads import Observations
from rppg_engine.nodes.pressure.wording import STATES
from rppg_engine.training.pressure.checkpoints import Arrays, Checkpoints
from rppg_engine.training.pressure.examples import Dataset, Examples
from rppg_engine.training.pressure.manifest import Recording

OBSERVER = "observer"
"""The node of the graph whose output is taken."""
LEAST_PEOPLE = 8
_PER_RECORD = 7  # observations, as in a window of 10 s
_MOST_COPIES = 16
_ENOUGH_ROWS = 16_000
_FASTEST_TEMPO = 1.15

log = logging.getLogger(__name__)


class UnusableError(RunError):
    """The video plays, but gives nothing that can be paired with its reading."""


def windows(graph: Graph, recording: Recording) -> Iterator[Observations]:
    """The observations of each window of a video that shows one person."""
    reason, found = "too short", False
    try:
        for _, (tick, body) in streaming.tap(graph, [str(recording.video.absolute())], [OBSERVER]):
            faces = list(body.values()) if isinstance(body, Keyed) else [body]
            if len(faces) > 1:
                raise UnusableError(f"shows several faces at {tick.time:.0f} s, so the reading could be anybody's")
            last = faces[0] if faces else Skip("no_face")
            if isinstance(last, Observations):
                found = True
                yield last
            elif isinstance(last, Skip):
                reason = "shorter than a window" if last.reason == "warming_up" else last.reason
        if not found:
            raise UnusableError(f"gives no usable observation ({reason})")
    except RunError as error:
        raise type(error)(f"{recording.origin}: {error}") from None


def video_dataset(recordings: Iterable[Recording], graph: Graph, checkpoints: Checkpoints) -> Dataset:
    """Videos without a usable observation are left out, with a warning."""
    settings = [(name, parameters_of(step.node)) for name, step in graph.upstream_of([OBSERVER]).steps.items()]
    people: dict[str, int] = {}
    parts: list[Examples] = []
    rates, left_out = [], 0
    for recording in recordings:
        try:
            found = checkpoints.get((_stamp(recording.video), settings), partial(_extract, graph, recording))
            pressure = recording.pressure(found["times"].tolist()).astype(np.float32)
            labelled = np.isfinite(pressure).all(axis=1)
            if not labelled.any():
                raise UnusableError(f"{recording.origin}: its bp_file has no pressure at the times of the observations")
        except UnusableError as error:
            log.warning("%s; left out", error)
            left_out += 1
            continue
        count = int(labelled.sum())
        first_record = parts[-1].record[-1] + 1 if parts else 0
        parts.append(
            Examples(
                found["signals"][labelled],
                found["descriptors"][labelled],
                np.full(count, STATES.index(recording.state)),
                pressure[labelled],
                np.full(count, people.setdefault(recording.person, len(people))),
                first_record + np.arange(count) * max(round(count / _PER_RECORD), 1) // count,
            )
        )
        rates.append(float(found["capture_hz"]))
    require_people(len(people), "with a usable video")
    examples = Examples.join(parts)
    description = f"{len(parts)} videos from a manifest" + (f", after {left_out} were left out" if left_out else "")
    return Dataset(description, list(people), _with_other_tempos(examples), {"video": examples}, min(rates))


def _with_other_tempos(examples: Examples) -> Examples:
    """Add faster and slower copies to a small set, in which a person's heart rate would give their pressure away."""
    samples, copies = examples.signals.shape[-1], min(_MOST_COPIES, _ENOUGH_ROWS // len(examples)) // 2 * 2
    records, time = examples.record.max() + 1, np.arange(samples) - (samples - 1) / 2
    splines = CubicSpline(time, examples.signals, axis=-1)
    parts = [examples]
    for copy, tempo in enumerate(np.geomspace(1 / _FASTEST_TEMPO, _FASTEST_TEMPO, copies), 1):
        signals = splines(np.clip(time * tempo, time[0], time[-1])).astype(np.float32)
        parts.append(replace(examples, signals=signals, record=examples.record + copy * records))
    return Examples.join(parts)


def require_people(count: int, which: str) -> None:
    if count < LEAST_PEOPLE:
        raise UsageError(
            f"training needs at least {LEAST_PEOPLE} people, and there are {count} {which}; "
            "for one person, use `rppg-engine calibrate`"
        )


def _extract(graph: Graph, recording: Recording) -> Arrays:
    rows: dict[float, tuple[Any, Any]] = {}
    rates = []
    for window in windows(graph, recording):
        rows |= dict(zip(window.times, zip(window.signals, window.descriptors, strict=True), strict=True))
        rates.append(window.capture_hz)
    signals, descriptors = map(np.array, zip(*rows.values(), strict=True))
    return {
        "times": np.array(list(rows)),
        "signals": signals,
        "descriptors": descriptors,
        "capture_hz": np.array(np.median(rates)),
    }


def _stamp(video: Path) -> tuple[str, int, int]:
    status = video.stat()
    return str(video.resolve()), status.st_size, status.st_mtime_ns
