import numpy as np
import pytest

from rppg_engine.nodes.pressure.profile import Personal, Reading
from rppg_engine.nodes.pressure.trust import Calibration

GENERAL = Calibration(population=(128, 72), gain=(1, 1), half_width=(40, 24), fallback_half_width=(60, 35))


def personal(cuffs, deviation=(0, 0), familiarity=1):
    readings = [Reading(cuff=tuple(cuff), state=None, deviation=deviation, familiarity=familiarity) for cuff in cuffs]
    return Personal(readings, GENERAL)


def test_one_reading_moves_the_centre_and_narrows_nothing():
    pressure, half_width = personal([(110, 70)], deviation=(5, 2)).apply(np.array([8, 1]), 1)
    assert (pressure.tolist(), half_width.tolist()) == ([113, 69], [40, 24])
    pressure, half_width = personal([(110, 70)], deviation=(5, 2)).apply(np.array([8, 1]), 0)
    assert (pressure.tolist(), half_width.tolist()) == ([110, 70], [60, 35])


def test_the_net_is_not_followed_from_unfamiliar_videos():
    pressure, half_width = personal([(110, 70)], familiarity=0).apply(np.array([8, 1]), 1)
    assert (pressure.tolist(), half_width.tolist()) == ([110, 70], [60, 35])


def test_equal_readings_narrow_step_by_step_but_never_to_nothing():
    widths = [personal([(110, 70)] * count).calibration.half_width[0] for count in (1, 2, 3, 5, 50)]
    assert widths == pytest.approx([40, 40, 20.2, 14.0, 10.2], abs=0.1)


def test_scattered_readings_widen_the_interval():
    assert personal([(90, 60), (180, 62), (100, 61), (170, 60)]).calibration.half_width[0] > 80


@pytest.mark.parametrize("count", [2, 3, 8])
def test_the_interval_covers_the_persons_next_reading(count):
    covered = []
    for cuffs in np.random.default_rng(count).normal((120, 80), (12, 8), (300, count + 1, 2)):
        pressure, half_width = personal(cuffs[1:]).apply(np.zeros(2), 1)
        covered.append(np.abs(cuffs[0] - pressure) <= half_width)
    assert np.mean(covered) > 0.87
