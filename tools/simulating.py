"""The work behind `rppg-engine simulate`: its options' small notations, implants and the suite."""

import re
from pathlib import Path

import numpy as np
import typer

from rppg_engine.engine import UsageError
from rppg_engine.engine.display import progress
from rppg_engine.engine.files.output import OutputFolder
from rppg_engine.nodes.pulse.recorded import Recording
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.simulation.clip import truth_path, write_implanted
from rppg_engine.nodes.simulation.implant import DEPTH_RANGE
from rppg_engine.nodes.simulation.pulses import BreathRecording, Rhythm
from rppg_engine.nodes.simulation.scene import Step, Subject
from rppg_engine.nodes.video.files import VideoFile
from rppg_engine.tools import api
from rppg_engine.training.datasets.portraits import Split, people
from rppg_engine.training.datasets.suite import plan_suite, render_suite

_LARGEST_SIDE = 4096


def write_suite(
    faces: Path,
    split: Split,
    count: int | None,
    folder: Path,
    seconds: float,
    codec: str,
    crf: int,
    seed: int,
    strength: float | None,
    face_width: float | None,
) -> None:
    if not (entries := plan_suite(people(faces, split)[:count], seconds, seed, strength, face_width)):
        raise UsageError(f"{faces}: nobody in it belongs to the {split} split")
    if (folder / "manifest.csv").exists() and not any(folder.glob("*.truth.json")):
        raise UsageError(f"{folder} holds a manifest.csv that is not a rendered suite's; name another folder")
    with OutputFolder(folder):
        written = list(progress(render_suite(entries, folder, codec, crf), "Rendering", len(entries)))
    typer.echo(f"Wrote {len(written)} clips and {folder / 'manifest.csv'}", err=True)


def implant_into(footage: Path, output: Path, subject: Subject, codec: str, crf: int, seed: int) -> None:
    refuse_own_pulse(footage)
    write_implanted(output, footage, subject, codec, crf, seed)
    typer.echo(f"Wrote {output} and {truth_path(output)}", err=True)


def refuse_own_pulse(footage: Path, allowed: float = 0.0) -> None:
    """Two pulses on one face would leave the truth in doubt. `allowed` is the share of windows that may show one."""
    windows = [record for record in api.records("heart_rate", footage) if record["status"] != Status.WARMING_UP]
    if len(own := [record for record in windows if record["status"] == Status.OK]) > allowed * len(windows):
        raise UsageError(
            f"{footage} shows a pulse of its own, {own[0]['hr_bpm']:.0f} bpm at {own[0]['t']:g} s; take it out first "
            "with `rppg-engine run relight --set relight.bpm=0`"
        )


def length_of(footage: Path) -> float:
    with VideoFile(footage) as video:
        return video.duration() or max(capture.time + capture.duration for capture in video.frames())


def random_depth(seed: int) -> float:
    return round(np.random.default_rng([seed, 1]).uniform(*DEPTH_RANGE), 5)


def parse_numbers(text: str, option: str, separator: str = ",") -> tuple[float, ...]:
    parts = text.split(separator)
    if not all(re.fullmatch(r"\s*(\d{1,6}(\.\d+)?|\.\d+)\s*", part) for part in parts):
        raise UsageError(f"{option}: cannot read {text!r}; see --help for the form")
    return tuple(map(float, parts))


def names_a_table(text: str) -> bool:
    """Of the value of `--pulse` or `--breathing`."""
    return text.lower() != "none" and not re.fullmatch(r"[\d.,-]+", text)


def parse_pulse(
    text: str, seconds: float, harmonics: tuple[float, ...], variability: float
) -> Rhythm | Recording | None:
    if text.lower() == "none":
        return None
    if names_a_table(text):
        return Recording.read(Path(text))
    rates = parse_numbers(text, "--pulse", "..")
    if len(rates) > 2 or not all(20 <= rate <= 300 for rate in rates):
        raise UsageError(f"--pulse {text}: give one rate or two, from 20 to 300 bpm")
    if not any(harmonics):
        raise UsageError("--harmonics are all 0; for no pulse, use --pulse none")
    return Rhythm(rates[0], (rates[-1] - rates[0]) / seconds, harmonics, variability)


def parse_breathing(text: str) -> Rhythm | Recording:
    if names_a_table(text):
        return BreathRecording.read(Path(text))
    rates = parse_numbers(text, "--breathing")
    if len(rates) > 1 or not 2 <= rates[0] <= 80:
        raise UsageError(f"--breathing {text}: give one rate, from 2 to 80 a minute")
    return Rhythm(rates[0], harmonics=(1, 0.2))


def parse_size(text: str) -> tuple[int, int]:
    sides = parse_numbers(text.lower(), "--size", "x")
    if len(sides) != 2 or any(side % 2 or not 32 <= side <= _LARGEST_SIDE for side in sides):
        raise UsageError(f"--size {text}: give WIDTHxHEIGHT in even numbers from 32 to {_LARGEST_SIDE}")
    return int(sides[0]), int(sides[1])


def parse_step(text: str) -> Step:
    match parse_numbers(text.replace(":", ",", 1), "--step") if ":" in text else ():
        case (time, gain):
            return Step(time, (gain, gain, gain))
        case (time, red, green, blue):
            return Step(time, (red, green, blue))
    raise UsageError(f"--step {text}: give SECONDS:GAIN or SECONDS:R,G,B")
