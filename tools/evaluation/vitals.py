"""The figures of docs/measure.md: `python -m rppg_engine.tools.evaluation.vitals DATA WORK [NEUROKIT_PYTHON]`.

DATA holds `welltory`, `bidmc` and `faces`. Only held-out people are used. WORK keeps each rendered clip's samples.
"""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rppg_engine.engine.display import markdown_table, progress
from rppg_engine.nodes.pulse.beats import find_beats
from rppg_engine.nodes.pulse.intervals import TOLERANCE_MS, TOLERANCE_SHARE, spread_of
from rppg_engine.nodes.pulse.recorded import Recording
from rppg_engine.nodes.signal.arrays import Doubles
from rppg_engine.nodes.simulation.clip import write_clip
from rppg_engine.nodes.simulation.pulses import BreathRecording
from rppg_engine.nodes.simulation.scene import Scene, Subject
from rppg_engine.tools import api
from rppg_engine.training.datasets import bidmc, portraits, welltory

_SECONDS = 60
_TIMES = np.arange(100 * _SECONDS + 1) / 100
_CAMERA_HZ = 30.0


class Case(NamedTuple):
    name: str
    subject: Subject
    truth: float
    crf: int = 0


def rmssd_ms(beats: Doubles) -> float:
    return 1000 * float(np.sqrt(np.mean(np.diff(beats, 2) ** 2)))


def pulse_of(beats: Doubles) -> Recording:
    """A quick rise and a slow fall after each beat."""
    age = np.maximum(_TIMES - beats[:, None], 0)
    return Recording(_TIMES, ((1 - np.exp(-((age / 0.1) ** 2))) * np.exp(-age / 0.3)).sum(axis=0))


def variability_cases(data: Path, faces: Sequence[Path], crf: int) -> Iterator[Case]:
    """The first and the last minute of each strap's intervals, on different faces."""
    for index, person in enumerate(welltory.volunteers(data / "welltory", "held-out")):
        beats = np.cumsum(person.intervals)
        for part, start in enumerate((2.0, beats[-1] - _SECONDS - 1)[: 1 if crf else 2]):
            played = beats - start
            subject = Subject(faces[(2 * index + part) % len(faces)], pulse_of(played), 0.003)
            truth = rmssd_ms(played[(played > 0) & (played < _SECONDS)])
            yield Case(f"beats-{person.number}-{part}-{crf}", subject, truth, crf)


def breathing_cases(data: Path, faces: Sequence[Path], crf: int, moving: bool) -> Iterator[Case]:
    """The third minute of each stay's pulse, and if `moving` of its chest's impedance."""
    for index, stay in enumerate(bidmc.stays(data / "bidmc", "held-out")):
        times = _TIMES + 120
        breath = BreathRecording(times, stay.breath(times)) if moving else None
        subject = Subject(faces[index % len(faces)], Recording(times, stay.pulse(times)), 0.003, breath=breath)
        yield Case(f"breaths-{stay.number}-{moving:d}-{crf}", subject, stay.breathing_rate(120, 180) or np.nan, crf)


def measured(case: Case, work: Path) -> dict[str, Any]:
    samples, video = work / f"{case.name}.rppg", work / f"{case.name}.mp4"
    if not samples.exists():
        scene = Scene((case.subject,), _SECONDS, (320, 288), face_width=100, seed=sum(case.name.encode()))
        graph = api.load("traces").upstream_of(["roi"]).add("keep", api.node("recorder", path=samples), value="roi")
        api.run(graph, write_clip(video, scene, crf=case.crf))
        video.unlink()
    return api.measure(samples, graph="heart_rate", waveform=True)[0]


def score(title: str, values: Sequence[float | None], truths: Sequence[float], tolerances: Any) -> list[object]:
    errors = np.abs(np.array(values, float) - truths)
    right, constant = errors <= tolerances, np.abs(np.median(truths) - np.array(truths)) <= tolerances
    given = np.isfinite(errors)
    usual = float(np.median(errors[given])) if given.any() else "-"
    return [title, len(truths), right.sum(), (given & ~right).sum(), (~given).sum(), usual, constant.sum()]


def _rmssd_score(title: str, values: Sequence[float | None], truths: Sequence[float]) -> list[object]:
    return score(title, values, truths, np.maximum(TOLERANCE_MS, TOLERANCE_SHARE * np.array(truths)))


def neurokit_beats(python: str, pulses: Sequence[Sequence[float | None]]) -> list[dict[str, list[float]]]:
    script = Path(__file__).with_name("peers") / "run_neurokit.py"
    return list(json.loads(subprocess.check_output([python, script], input=json.dumps(pulses).encode())))


def finger_rows(data: Path, python: str | None) -> Iterator[list[object]]:
    """The set's own camera pulses. Both tools get the same even series; ours is given its strongest rate."""
    people = welltory.volunteers(data / "welltory", "held-out")
    pulses = [Recording(one.times, one.pulse)(np.arange(0, one.times[-1], 1 / _CAMERA_HZ)) for one in people]
    # A finger that slips makes spikes a hundred times the pulse, which would set NeuroKit2's threshold.
    pulses = [np.clip(pulse / np.median(np.abs(pulse)), -5, 5) for pulse in pulses]
    truths = [rmssd_ms(np.cumsum(one.intervals)) for one in people]
    found = [find_beats(pulse, _CAMERA_HZ, bidmc.strongest_bpm(np.sign(pulse), _CAMERA_HZ)) for pulse in pulses]
    spreads = [spread_of(beats, pulse.size / _CAMERA_HZ) for beats, pulse in zip(found, pulses, strict=True)]
    yield _rmssd_score("Finger, rppg-engine", [each.rmssd_ms for each in spreads], truths)
    theirs = neurokit_beats(python, [pulse.tolist() for pulse in pulses]) if python else []
    for kind in theirs[0] if theirs else ():
        yield _rmssd_score(f"Finger, NeuroKit2 {kind}", [rmssd_ms(np.array(each[kind])) for each in theirs], truths)


def agreement(results: Sequence[dict[str, Any]], python: str) -> str:
    """How many of our beats NeuroKit2 finds in the exported waveform within 0.1 s, and how many more it finds."""
    shared = ours = theirs = 0
    for result, found in zip(results, neurokit_beats(python, [each["pulse"] for each in results]), strict=True):
        own, other = np.array(result["beat_times"]), result["pulse_start"] + np.array(found["as it comes"])
        other = other[(other > own[0] - 0.1) & (other < own[-1] + 0.1)]
        shared += int((np.abs(own[:, None] - other).min(axis=1) <= 0.1).sum())
        ours, theirs = ours + own.size, theirs + other.size
    return f"NeuroKit2 finds {shared} of our {ours} beats in the waveform, and {theirs - shared} others."


def main(data: Path, work: Path, python: str | None) -> None:
    work.mkdir(parents=True, exist_ok=True)
    faces = [person.portraits[0] for person in portraits.people(data / "faces", "held-out")]
    rows, waveforms = list(finger_rows(data, python)), []
    for crf in (0, 18):
        cases = list(variability_cases(data, faces, crf))
        results = [measured(case, work) for case in progress(cases, "Variability", len(cases))]
        rows.append(_rmssd_score(f"Face, CRF {crf}", [x["rmssd_ms"] for x in results], [x.truth for x in cases]))
        waveforms += [each for each in results if each["beat_times"]]
    for title, crf, moving in (("Breathing, CRF 18", 18, True), ("Breathing, pulse alone, CRF 0", 0, False)):
        cases = list(breathing_cases(data, faces, crf, moving))
        rates = [measured(case, work)["breaths_per_min"] for case in progress(cases, title, len(cases))]
        rows.append(score(title, rates, [case.truth for case in cases], 2))
    print(markdown_table(["Input", "Records", "Right", "Wrong", "Null", "Median error", "A constant is right"], rows))
    if python:
        print(agreement(waveforms, python))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), next(iter(sys.argv[3:]), None))
