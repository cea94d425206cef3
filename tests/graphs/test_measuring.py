"""Inputs on which other tools report a wrong rate, through the shipped heart_rate graph."""

import csv
import gc
import itertools
import json
import tracemalloc

import numpy as np
import pytest

from rppg_engine.nodes.simulation.portrait import load_portrait
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.simulation.scene import Step, Subject
from rppg_engine.tools import api
from rppg_engine.training.datasets.portraits import people
from support.clips import clip, scene


def frames(pulse=72, start=0.0, **settings):
    return ((start + time, rgb) for time, rgb in Renderer(scene(pulse, **{"seconds": 11.1} | settings)).frames())


def run(*parts):
    return list(api.push("heart_rate", itertools.chain(*parts)))


def rates(records):
    """One per whole window: the rate, or None."""
    whole = [record["hr_bpm"] for record in records if record["t"] >= 10]
    assert whole
    return whole


def right_or_silent(records, bpm, within=2):
    return all(rate is None or abs(rate - bpm) <= within for rate in rates(records))


@pytest.fixture
def darkest(data):
    dark = [person for person in people(data / "faces", "tuning") if "black" in person.labels.values()]
    return min((person.portraits[0] for person in dark[:3]), key=lambda portrait: load_portrait(portrait).tone)


@pytest.mark.parametrize(
    "settings",
    [
        {"motion": 0},
        {"motion": 1},
        {"nod_hz": 1.2},
        {"flicker": 0.03, "flicker_hz": 1.4},
        {"flicker": 0.005, "flicker_hz": 1.0, "flicker_warmth": 0.3, "noise": 0},
        {"flicker": 0.004, "grey": True},
    ],
    ids=str,
)
def test_a_face_without_a_pulse_gives_no_rate(settings):
    records = run(frames(None, fps=15, seconds=14, **settings))
    assert {record["status"] for record in records[9:]} <= {"low_quality", "flicker", "motion"}
    assert not any(rates(records))


def test_a_compressed_photo_gives_no_rate():
    assert not any(rates(list(api.records("heart_rate", clip(None, crf=20, motion=0, noise=3)))))


def test_no_face_then_a_face_that_leaves_then_another_with_an_empty_window():
    def wall(start, seconds):
        return frames(None, start, subjects=(), fps=15, seconds=seconds)

    records = run(wall(0, 2), frames(60, 2, fps=15, seconds=12), wall(14, 7), frames(95, 21, fps=15))
    by_second = {record["t"]: record for record in records}
    assert [(by_second[t]["status"], by_second[t]["face"]) for t in (1, 20)] == [("no_face", None)] * 2
    assert by_second[13]["hr_bpm"] == pytest.approx(60, abs=1)
    assert {by_second[t]["status"] for t in range(22, 31)} == {"warming_up"}
    assert by_second[32]["hr_bpm"] == pytest.approx(95, abs=1)
    assert by_second[32]["face"] != by_second[13]["face"]


@pytest.mark.parametrize("settings", [{"fps": 8, "jitter": 0.35}, {"fps": 25}, {"fps": 60}, {"loss": 0.1}], ids=str)
def test_the_rate_comes_from_timestamps(settings):
    assert rates(run(frames(72, **settings))) == pytest.approx([72, 72], abs=1)


def test_a_frame_rate_that_halves_changes_nothing():
    thinned = (frame for index, frame in enumerate(frames(72)) if index < 150 or index % 2 == 0)
    assert rates(run(thinned)) == pytest.approx([72, 72], abs=1)


@pytest.mark.parametrize("bpm", [42, 150, 180])
def test_slow_and_fast_hearts(bpm):
    assert rates(run(frames(bpm))) == pytest.approx([bpm, bpm], abs=1)


def test_no_rate_where_the_frame_rate_cannot_carry_it():
    records = run(frames(180, fps=5, seconds=12))
    assert {record["status"] for record in records[9:]} == {"low_frame_rate"}


def test_a_second_harmonic_stronger_than_the_first():
    assert rates(run(frames(Rhythm(50, harmonics=(1, 1.2))))) == pytest.approx([50, 50], abs=1)


def test_a_slow_sweep_is_followed():
    read = rates(run(frames(Rhythm(60, bpm_per_second=0.5), fps=15, seconds=20)))
    assert read == pytest.approx(62.5 + 0.5 * np.arange(11), abs=0.4)


def test_heavily_compressed_skin_is_right_or_names_the_quality(data):
    with (data / "patches" / "reference.csv").open() as table:
        truth = {row["file"]: float(row["mean_hr_bpm"]) for row in csv.DictReader(table)}
    for name, bpm in truth.items():
        records = list(api.records("examples/fixed_box", data / "patches" / name))
        assert right_or_silent(records, bpm, within=10)
        assert {record["status"] for record in records[9:]} <= {"ok", "low_quality"}


def test_dark_skin_in_dim_light(darkest):
    assert right_or_silent(run(frames(88, portrait=darkest, light=0.3, noise=3)), 88)
    assert rates(run(frames(88, portrait=darkest, light=0.5))) == pytest.approx([88, 88], abs=1)


@pytest.mark.parametrize("gain", [(0.7, 0.7, 0.7), (1.08, 1, 0.9)])
def test_a_step_of_exposure_or_white_balance(gain):
    assert rates(run(frames(72, fps=15, steps=(Step(5.2, gain),)))) == pytest.approx([72, 72], abs=1)


def test_grey_night_vision():
    assert rates(run(frames(72, grey=True))) == pytest.approx([72, 72], abs=1)


@pytest.mark.parametrize(
    "settings",
    [
        {"face_width": 40, "fps": 15},
        {"subjects": (Subject(pulse=Rhythm(72), shift=(1.45, 0)),), "fps": 15},
        {"seconds": 5 / 30},
        {"seconds": 1},
    ],
    ids=["40 px", "half out of frame", "5 frames", "1 s"],
)
def test_too_little_face_gives_records_that_say_why(settings):
    records = run(frames(72, **settings))
    assert records
    json.dumps(records, allow_nan=False)
    for record in records:
        assert record["hr_bpm"] == (pytest.approx(72, abs=2) if record["status"] == "ok" else None)


def test_a_regular_pulse_has_next_to_no_variability():
    last = run(frames(66, fps=25, seconds=31, strength=0.008, motion=0))[-1]
    assert last["rmssd_ms"] < 8
    assert np.diff(last["beat_times"]) == pytest.approx(60 / 66, abs=0.015)


def test_memory_is_flat():
    pictures = [rgb for _, rgb in frames(60, fps=8, seconds=1, motion=0)]
    held = {}
    tracemalloc.start()
    try:
        for record in api.push("heart_rate", itertools.islice(itertools.cycle(pictures), 8 * 130), fps=8):
            if record["t"] in (*range(41, 46), *range(116, 121)):
                gc.collect()
                held[record["t"]] = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    # Samples that were never dropped would add 600 kB, and each frame 150 kB.
    assert min(held[t] for t in range(116, 121)) - max(held[t] for t in range(41, 46)) < 200_000


def test_the_same_file_gives_the_same_bytes():
    runs = {json.dumps(list(api.records("heart_rate", clip(72)))) for _ in range(5)}
    assert len(runs) == 1
    assert '"status": "ok"' in runs.pop()
