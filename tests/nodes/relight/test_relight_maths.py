from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.nodes.relight import targets
from rppg_engine.nodes.relight.baseline import baseline_weights
from rppg_engine.nodes.relight.thumbnail import Canvas, to_thumbnail
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import to_rgb

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.sampled_from([10, 25, 30, 60]), st.floats(0.7, 3.5), st.sampled_from([(-3, 2), (0, 2), (-3, 0)]))
def test_the_baseline_keeps_a_level_and_rejects_a_pulse(seed, fps, hertz, span):
    random = np.random.default_rng(seed)
    offsets = np.arange(span[0] * fps, span[1] * fps + 1) / fps
    offsets = offsets[random.random(len(offsets)) > (0.1 if fps > 10 else 0)]
    weights = baseline_weights(offsets)
    assert weights.sum() == pytest.approx(1, abs=1e-4)
    assert abs(weights @ np.exp(2j * np.pi * hertz * offsets)) < 0.1


@given(st.floats(-3, 3))
def test_dither_keeps_a_change_of_less_than_a_step(change):
    canvas = Canvas(Frame.from_rgb(np.full((32, 48, 3), 100, np.uint8)))
    canvas.add(np.full((16, 24, 3), change, np.float32))
    result = to_rgb(canvas.frame())
    assert result.mean() == pytest.approx(100 + change, abs=0.003)
    assert np.ptp(result) <= 1


@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p", "yuv444p"])
@pytest.mark.parametrize("turns", range(4))
def test_an_edit_lands_where_and_as_it_was_asked_for(layout, turns):
    chroma = (51 if layout == "yuv420p" else 101, 160)
    planes = np.full((101, 160), 120, np.uint8), np.full(chroma, 128, np.uint8), np.full(chroma, 128, np.uint8)
    frame = replace(Frame(planes, layout, 131, 101, "bt709"), quarter_turns=turns)
    x, y = np.rint(to_thumbnail(frame) @ [30, 60, 1]).astype(int)
    canvas = Canvas(frame)
    change = np.zeros_like(before := canvas.thumbnail())
    change[y - 10 : y + 10, x - 10 : x + 10] = 0.3, -0.6, 0.2
    canvas.add(change)
    result = canvas.frame()
    assert (Canvas(result).thumbnail() - before).sum(axis=(0, 1)) / 400 == pytest.approx([0.3, -0.6, 0.2], abs=0.06)
    rows, columns = np.nonzero((to_rgb(result) != to_rgb(frame)).any(axis=-1))
    assert (columns.mean(), rows.mean()) == pytest.approx((30, 60), abs=3)


@given(seeds)
def test_the_wandering_rate_is_plausible(seed):
    target = targets.wandering(np.random.default_rng(seed))
    times = np.arange(0, 40, 0.02)
    wave = np.array([target(time) for time in times])
    rates = 60 / np.diff(times[1:][(wave[:-1] < 0) & (wave[1:] >= 0)])
    assert wave.std() == pytest.approx(1, abs=0.03)
    assert 50 < rates.min() < rates.max() - 3 < 105
