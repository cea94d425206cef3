import numpy as np
import pytest

from rppg_engine.nodes.pulse.extractors import METHODS, lgi, omit, pos
from support.traces import frame_times, skin, wave

TIMES = frame_times()
PULSE = wave(TIMES, 72)


def traces(pulse=PULSE, **options):
    return skin(pulse, **{"noise": 0.02, "patches": 4, **options}).transpose(1, 2, 0)


def likeness(extracted, pulse=PULSE):
    return min(np.corrcoef(trace, pulse)[0, 1] for trace in extracted)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("fps", [15, 30])
def test_blood_volume_is_up(name, fps):
    pulse = wave(frame_times(10, fps), 72)
    assert likeness(METHODS[name](traces(pulse), fps), pulse) > 0.85


@pytest.mark.parametrize("name", sorted(set(METHODS) - {"green", "ica"}))
def test_a_lamp_ten_times_as_strong_as_the_pulse_is_cancelled(name):
    assert likeness(METHODS[name](traces() * (1 + 0.03 * wave(TIMES, 100, second=0)), 30.0)) > 0.8


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("level", [0, 128, 255])
def test_constant_colour_gives_no_pulse(name, level):
    assert np.abs(METHODS[name](np.full((2, 3, 60), level, np.float32), 30.0)).max() < 1e-6


@pytest.mark.parametrize("name", METHODS)
def test_whole_numbers_and_lists_count_as_floats_and_time_comes_last(name):
    pixels = traces(noise=2).round()
    for given in (pixels.astype(np.uint8), pixels.astype(int).tolist()):
        np.testing.assert_allclose(METHODS[name](given, 30.0), METHODS[name](pixels.astype(float), 30.0), atol=1e-9)
    with pytest.raises(ValueError, match=r"\(\.\.\., 3, samples\), not \(300, 3\)"):
        METHODS[name](pixels[0].T, 30.0)


@pytest.mark.parametrize("name", METHODS)
def test_grey_video_gives_finite_numbers(name):
    grey = np.repeat(traces()[:, 1:2], 3, axis=1).astype(np.float32)
    assert np.isfinite(METHODS[name](grey, 30.0)).all()


def test_pos_equals_its_published_loop():
    rgb = traces(noise=0.2)[0] * (1 + 0.02 * np.sin(TIMES))
    total, count = np.zeros(300), np.zeros(300)
    for start in range(300 - 48 + 1):
        segment = slice(start, start + 48)
        r, g, b = rgb[:, segment] / rgb[:, segment].mean(axis=1, keepdims=True)
        mixed = (g - b) + (g - b).std() / (g + b - 2 * r).std() * (g + b - 2 * r)
        total[segment] += mixed - mixed.mean()
        count[segment] += 1
    assert pos(rgb, 30.0) == pytest.approx(-total / count, abs=0.03 * np.std(total / count))


@pytest.mark.parametrize(("method", "factorise"), [(lgi, np.linalg.svd), (omit, np.linalg.qr)])
def test_projections_equal_their_definitions(method, factorise):
    rgb = traces(noise=0.2)[0]
    direction = factorise(rgb)[0][:, :1]
    row = (rgb - direction @ direction.T @ rgb)[1]
    assert method(rgb, 30.0) == pytest.approx(-(row - row.mean()) / rgb[1].mean(), abs=1e-9)
