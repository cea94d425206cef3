"""The rendered test suite: each person still, moving, in dim light, under a flickering lamp, and without a pulse."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rppg_engine.engine.files.output import Output
from rppg_engine.nodes.simulation.clip import truth_path, write_clip
from rppg_engine.nodes.simulation.portrait import load_portrait
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.scene import Scene, Subject
from rppg_engine.training.datasets.portraits import Person

CONDITIONS = ("still", "moving", "dim", "flicker")
PULSELESS_CONDITIONS = ("photo", "moving", "flicker", "nodding")
BPM_RANGE = (42.0, 180.0)


class Entry(NamedTuple):
    person: Person
    condition: str
    scene: Scene

    @property
    def video(self) -> str:
        return f"{self.person.id}-{self.condition}.mp4"


def plan_suite(
    people: Sequence[Person],
    seconds: float = 20.0,
    seed: int = 0,
    strength: float | None = None,
    face_width: float | None = None,
) -> list[Entry]:
    """In each condition the rates cover `BPM_RANGE` evenly, ends included, and fall to people at random."""
    random = np.random.default_rng([seed, *"".join(person.id for person in people).encode()])
    rates = {condition: random.permutation(np.linspace(*BPM_RANGE, len(people))) for condition in CONDITIONS}
    entries = []
    for index, person in enumerate(people):
        pulses = {condition: _rhythm(float(rates[condition][index]), random) for condition in CONDITIONS}
        pulseless = f"pulseless-{PULSELESS_CONDITIONS[index % len(PULSELESS_CONDITIONS)]}"
        for number, condition in enumerate([*CONDITIONS, pulseless]):
            portrait = person.portraits[(index + number) % len(person.portraits)]
            drawn = random.uniform(0.0015, 0.003)
            subject = Subject(portrait, pulses.get(condition), drawn if strength is None else strength)
            settings = _settings(condition.removeprefix("pulseless-"), random)
            scene = Scene(
                (subject,), seconds, face_width=face_width or 120, seed=int(random.integers(2**31)), **settings
            )
            entries.append(Entry(person, condition, scene))
    return entries


def render_suite(entries: Sequence[Entry], folder: Path, codec: str, crf: int) -> Iterator[Path]:
    """Write each clip and yield its path. `manifest.csv` always lists the clips that are finished."""
    with Output(folder / "manifest.csv", private=False) as output:
        manifest = csv.writer(text := io.StringIO())
        manifest.writerow(["video", "reference", "condition", "skin_tone"])
        for number, entry in enumerate(entries):
            video = write_clip(folder / entry.video, entry.scene, codec, crf)
            tone = f"{load_portrait(entry.person.portraits[0]).tone:.1f}"
            # The prefix keeps a spreadsheet from taking a name for a formula.
            names = [f"./{video.name}", f"./{truth_path(video).name}"]
            manifest.writerow([*names, entry.condition, tone])
            output.draft.write_bytes(text.getvalue().encode())
            output.publish(keep_earlier=number == 0)
            yield video


def _rhythm(bpm: float, random: np.random.Generator) -> Rhythm:
    harmonics = (1.0, random.uniform(0.2, 0.6), random.uniform(0.05, 0.25))
    # A fast heart varies less, so the wandering is 1 to 2.5 bpm at any rate.
    return Rhythm(bpm, harmonics=harmonics, variability=random.uniform(1.0, 2.5) / bpm)


def _settings(condition: str, random: np.random.Generator) -> dict[str, Any]:
    lamp = {
        "flicker": random.uniform(0.01, 0.03),
        "flicker_hz": random.uniform(0.8, 2.8),
        "flicker_warmth": float(random.choice([0.0, 0.1])),
    }
    settings: dict[str, dict[str, Any]] = {
        "still": {},
        "photo": {"motion": 0.0},
        "moving": {"motion": random.uniform(0.7, 1.2)},
        "nodding": {"nod_hz": random.uniform(0.9, 2.0)},
        "dim": {"light": 0.5, "noise": 1.8},
        "flicker": lamp,
    }
    return settings[condition]
