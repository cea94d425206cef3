"""Observations from users' videos, made by the same graph that will later use the weights."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rppg_engine.engine import Keyed, RunError, Skip, UsageError
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.runtime import streaming
from rppg_engine.nodes.pressure.observation import SECONDS
from rppg_engine.nodes.pressure.payloads import Observations
from rppg_engine.nodes.pressure.wording import STATES
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.training.pressure.checkpoints import Arrays, Checkpoints, video_key
from rppg_engine.training.pressure.examples import Dataset, Examples, expected_of
from rppg_engine.training.pressure.manifest import LabelledVideo

OBSERVER = "observer"
"""The node of the graph whose output is taken."""
LEAST_PEOPLE = 8
_EVERY = 5  # windows share most of their beats, so after the first few only each fifth is kept

log = logging.getLogger(__name__)


class UnusableError(RunError):
    """The video plays, but gives nothing that can be paired with its reading."""


def lone_face(graph: Graph, recording: LabelledVideo, nodes: Sequence[str]) -> Iterator[Any]:
    """What `nodes` give for each window of a video that shows one person: payloads and skips."""
    try:
        for _, (tick, body) in streaming.tap(graph, [str(recording.video.absolute())], nodes):
            faces = list(body.values()) if isinstance(body, Keyed) else [body]
            faces = [face for face in faces if not (isinstance(face, Skip) and face.reason == Status.FACE_LOST)]
            if len(faces) > 1:
                raise UnusableError(f"shows several faces at {tick.time:.0f} s, so the reading could be anybody's")
            yield faces[0] if faces else Skip(Status.NO_FACE)
    except RunError as error:
        raise type(error)(f"{recording.origin}: {error}") from None


def why_none(seen: Sequence[Any]) -> str:
    reason = next((each.reason for each in reversed(seen) if isinstance(each, Skip)), Status.WARMING_UP)
    return "shorter than a window" if reason == Status.WARMING_UP else reason


def video_dataset(name: str, recordings: Iterable[LabelledVideo], graph: Graph, checkpoints: Checkpoints) -> Dataset:
    """Videos without a usable observation are left out, with a warning."""
    people, sittings = dict[str, int](), dict[object, int]()
    parts, rates, left_out = list[Examples](), list[float](), 0
    for recording in recordings:
        try:
            found = checkpoints.get(video_key(recording.video, graph, OBSERVER), partial(_extract, graph, recording))
            part = _labelled(found, recording)
        except UnusableError as error:
            log.warning("%s; left out", error)
            left_out += 1
            continue
        person = people.setdefault(recording.person, len(people))
        sitting = sittings.setdefault((person, recording.state, recording.camera), len(sittings))
        record = part.record + (parts[-1].record[-1] + 1 if parts else 0)
        parts.append(replace(part, person=part.person + person, sitting=part.sitting + sitting, record=record))
        rates.append(float(found["capture_hz"]))
    require_people(len(people), "with a usable video")
    examples = Examples.join(parts)
    description = f"{len(parts)} videos" + (f", after {left_out} were left out" if left_out else "")
    return Dataset({name: description}, examples, {"video": examples}, min(rates))


def require_people(count: int, which: str) -> None:
    if count < LEAST_PEOPLE:
        raise UsageError(
            f"training needs at least {LEAST_PEOPLE} people, and there are {count} {which}; "
            "for one person, use `rppg-engine calibrate`"
        )


def _labelled(found: Arrays, recording: LabelledVideo) -> Examples:
    """Each row has the mean pressure of the time that its record covers."""
    pressure = np.array([recording.mean_pressure(*span) for span in found["spans"].tolist()], np.float32)
    record, zeros = found["record"], np.zeros_like(found["record"])
    state, expected = zeros + STATES.index(recording.state), np.tile(expected_of(recording.facts), (record.size, 1))
    measured = (found["signals"], found["descriptors"], found["clarity"][record])
    examples = Examples(*measured, state, pressure[record], expected, zeros, zeros, zeros, record)
    if not len(examples := examples[np.isfinite(examples.pressure[:, 0])]):
        raise UnusableError(f"{recording.origin}: its bp_file has no pressure at the times of the observations")
    return examples


def _extract(graph: Graph, recording: LabelledVideo) -> Arrays:
    seen = list(lone_face(graph, recording, [OBSERVER]))
    if not (windows := [each for each in seen if isinstance(each, Observations)]):
        raise UnusableError(f"{recording.origin}: gives no usable observation ({why_none(seen)})")
    windows = windows[:_EVERY] + windows[_EVERY::_EVERY]
    halves = [(each.seconds or np.ptp(each.times) + SECONDS) / 2 for each in windows]
    return {
        "signals": np.concatenate([each.signals for each in windows]),
        "descriptors": np.concatenate([each.descriptors for each in windows]),
        "record": np.repeat(np.arange(len(windows)), [len(each.times) for each in windows]),
        "clarity": np.array([each.clarity for each in windows]),
        "spans": np.array([np.mean(each.times) for each in windows])[:, None] + np.outer(halves, (-1, 1)),
        "capture_hz": np.array(np.median([each.capture_hz for each in windows])),
    }
