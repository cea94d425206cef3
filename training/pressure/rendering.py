"""Rendered videos with known pressures, written with a manifest that `train bp` and `bp score` read."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rppg_engine.engine.files.output import Output
from rppg_engine.nodes.pressure.person import NOBODY, Person
from rppg_engine.nodes.pressure.wording import STATES, State
from rppg_engine.nodes.pulse.recorded import Recording
from rppg_engine.nodes.simulation.clip import write_clip
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.scene import Scene, Subject
from rppg_engine.training.pressure.manifest import FILE_NAME

_SIZE = (256, 192)
_FACE_WIDTH = 110
_STRENGTH = 0.004


class Sitter(NamedTuple):
    name: str
    pressure: tuple[float, float]
    pulse: Rhythm | Recording
    state: State | None = None
    facts: Person = NOBODY


def shaped_sitters(count: int, seed: int) -> list[Sitter]:
    """Invented people whose second harmonic grows with SBP and whose third with DBP. Rate and state tell nothing."""
    rng = np.random.default_rng(seed)
    sitters = []
    for number in range(count):
        sbp, dbp = rng.uniform(105, 165), rng.uniform(60, 95)
        harmonics = (1.0, float(np.interp(sbp, (105, 165), (0.1, 0.7))), float(np.interp(dbp, (60, 95), (0.0, 0.35))))
        pulse = Rhythm(rng.uniform(60, 90), harmonics=harmonics, variability=0.02)
        sitters.append(Sitter(f"{seed}-{number:03d}", (round(sbp), round(dbp)), pulse, STATES[1 + number % 3]))
    return sitters


def render(sitters: Sequence[Sitter], portraits: Sequence[Path | None], seconds: float, folder: Path) -> Iterator[Path]:
    """Yield each video as it is written. The portraits are dealt in turn, so a face says nothing of a pressure."""
    rows: list[tuple[object, ...]] = [("person", "video", "sbp", "dbp", "state", *Person._fields)]
    for number, sitter in enumerate(sitters):
        subject = Subject(portraits[number % len(portraits)], sitter.pulse, _STRENGTH)
        scene = Scene((subject,), seconds, _SIZE, face_width=_FACE_WIDTH, seed=number)
        video = write_clip(folder / f"{number:03d}.mp4", scene)
        rows.append((sitter.name, video.name, *(f"{each:g}" for each in sitter.pressure), sitter.state, *sitter.facts))
        yield video
    with (
        Output(folder / FILE_NAME, private=False) as output,
        output.draft.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file).writerows(rows)
