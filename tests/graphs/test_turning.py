"""Long stretches of real head turning, and a face that stays in profile."""

import numpy as np
import pytest

from rppg_engine.nodes.pulse.blood import BLOOD_RGB
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.video.files import read_frames
from rppg_engine.nodes.video.sampling import to_rgb
from rppg_engine.tools import api
from rppg_engine.training.datasets.reference import ppg_rate
from support.turning import FPS, long_turning


@pytest.mark.parametrize(("turns", "least_answered"), [("unbroken", 1 / 3), ("fastest", 0)])
def test_turning_without_a_pause_keeps_one_track_and_gives_no_wrong_rate(data, turns, least_answered):
    pictures, pulse = long_turning(data, turns, 30)
    records = [record for record in api.push("heart_rate", pictures, fps=FPS) if record["t"] >= 10]
    assert {record["face"] for record in records} == {0}
    readings = {round(record["t"]): record["hr_bpm"] for record in records if record["status"] == "ok"}
    assert len(readings) >= least_answered * len(records)
    for end, bpm in readings.items():
        assert bpm == pytest.approx(ppg_rate(pulse[(end - 10) * FPS : end * FPS], FPS), abs=2)


@pytest.mark.parametrize("profile", [325, 553])
def test_a_pulse_painted_on_a_held_profile_is_read(data, profile):
    pictures = [to_rgb(frame) for frame in read_frames(data / "clips/turning-head.mp4")]
    held, random = pictures[profile].astype(np.float32), np.random.default_rng(0)
    red, green = held[..., :1], held[..., 1:2]
    # Hair is as warm as skin, and a pulse on it would be a lamp.
    skin = ((red > 1.2 * green) & (green > np.quantile(green[red > 1.2 * green], 0.4))) * BLOOD_RGB
    painted = [
        (held * (1 - 0.002 * volume * skin) + random.normal(0, 1.2, held.shape)).round().clip(0, 255).astype(np.uint8)
        for volume in Rhythm(96)(np.arange(20 * FPS) / FPS)
    ]
    records = list(api.push("heart_rate", pictures[profile - 2 * FPS : profile] + painted, fps=FPS))
    assert [record["hr_bpm"] for record in records if record["t"] >= 12] == pytest.approx([96] * 11, abs=1.5)
