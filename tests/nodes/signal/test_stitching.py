import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rppg_engine.nodes.signal.stitching import Stitcher

SERIES = np.random.default_rng(0).standard_normal((2, 1000)).astype(np.float32)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sets(st.integers(10, 100), min_size=1), st.integers(3, 120))
def test_windows_give_back_the_series_with_nan_where_none_reached(ends, kept):
    stitcher, expected = Stitcher(), np.full_like(SERIES, np.nan)
    for end in sorted(ends):
        span = np.s_[:, 10 * end - 100 : 10 * end]
        stitcher.forget(end - kept)
        stitcher.add(end, SERIES[span], 10)
        expected[span] = SERIES[span]
    first = round(10 * stitcher.start)
    assert first >= 10 * (end - max(kept, 10))
    assert np.isnan(expected[:, max(10 * (end - kept), 0) : first]).all()
    np.testing.assert_allclose(stitcher.series(), expected[:, first : 10 * end], rtol=1e-5)
