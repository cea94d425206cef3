import numpy as np
import pytest

from rppg_engine.nodes.signal.rows import at_places, median, padded, parts_of, places_of


@pytest.mark.parametrize("seed", range(20))
def test_rows_are_interpolated_as_numpy_does_one(seed):
    random = np.random.default_rng(seed)
    count, size = random.integers(1, 6), random.integers(2, 30)
    rows, places = random.normal(size=(count, size)), random.uniform(-2, size + 2, (count, 7))
    expected = [np.interp(own, np.arange(size), row) for row, own in zip(rows, places, strict=True)]
    assert at_places(rows, places) == pytest.approx(np.array(expected))
    rising = np.cumsum(np.abs(rows) + 0.01, axis=1) + random.normal(0, 50, (count, 1))
    assert places_of(rising, at_places(rising, places)) == pytest.approx(np.clip(places, 0, size - 1), abs=1e-8)


@pytest.mark.parametrize("seed", range(20))
def test_padding_changes_no_median(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 9, 4).tolist()
    rows = parts_of(random.normal(size=sum(lengths)), lengths)
    whole, real = padded(rows)
    assert real.sum(axis=1).tolist() == lengths
    assert median(whole, real)[:, 0] == pytest.approx([*map(np.median, rows)])
