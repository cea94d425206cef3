import numpy as np
import pytest

from rppg_engine.nodes.relight.meter import level_of
from rppg_engine.nodes.relight.optical import BLOOD
from rppg_engine.nodes.relight.whole_face import WholeFace

TIMES = np.arange(240) / 30
WAVE = np.sin(2 * np.pi * 1.2 * TIMES)
OUTLINE = np.float32([[4, 4], [15, 4], [15, 15], [4, 15]])
SKIN = np.full((20, 20, 3), (190, 140, 110), np.float32)


def corrected(relative, along_flow, done=0.0, outline=OUTLINE):
    """The relative change (frames, 3) for a face whose colour swings by `relative`, of which `done` is cancelled."""
    relative = np.float32(relative)
    face, pictures = WholeFace(2), [level_of(SKIN) * (1 + each) - level_of(0 * SKIN) for each in relative]
    steps = np.diff(relative, axis=0, prepend=0 * relative[:1]) * along_flow
    for time, picture, step in zip(TIMES, pictures, steps, strict=True):
        face.add(time, picture, np.broadcast_to(step, SKIN.shape), outline, cut=time == 0)
    level, everywhere = level_of(SKIN), np.ones((20, 20), np.float32)
    changes = (
        face.change(time, level, -done * each * level, outline, everywhere, 0.015)
        for time, each in zip(TIMES, relative, strict=True)
    )
    return np.array([(change / level)[10, 10] for change in changes])


@pytest.mark.parametrize("done", [0, 0.7, 1])
def test_what_the_rounds_left_of_a_pulse_is_taken_out(done):
    pulse = 0.005 * np.outer(WAVE, BLOOD)
    assert np.abs((1 - done) * pulse + corrected(pulse, True, done))[30:-30].max() < 0.0002


def test_brightness_that_the_flow_does_not_show_is_kept_under_the_target_and_gets_no_tint():
    swing = 0.05 * np.outer(WAVE, np.ones(3))
    change = corrected(swing, False)
    assert np.abs(swing + change)[30:-30].max() == pytest.approx(0.0075, abs=0.002)
    assert np.ptp(change, axis=1).max() < 1e-6


@pytest.mark.parametrize("swing", [0.005 * WAVE, 0.02 * TIMES], ids=["small", "slow"])
def test_a_small_or_slow_change_of_brightness_is_left_alone(swing):
    assert not corrected(np.outer(swing, np.ones(3)), False)[30:-30].any()


@pytest.mark.parametrize("outline", [OUTLINE, OUTLINE + 100], ids=["in view", "outside the picture"])
def test_the_change_is_bounded(outline):
    assert np.abs(corrected(0.5 * np.outer(WAVE, np.ones(3)), False, outline=outline)).max() == pytest.approx(0.06)
