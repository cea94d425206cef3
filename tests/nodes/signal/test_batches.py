from dataclasses import replace

import numpy as np
import pytest

from rppg_engine.engine import Keyed
from rppg_engine.engine.testing import run_node
from rppg_engine.nodes.pulse.extractor import Extractor
from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.nodes.signal.filter_nodes import BandPass, Detrend, Normalise, SelectModes, SuppressMotion
from rppg_engine.nodes.signal.payloads import Window
from support.traces import started

NODES = [Detrend(), Normalise(), SuppressMotion(), SelectModes(), BandPass(), *(Extractor(method=m) for m in METHODS)]


def window(seed, patches=4):
    random = np.random.default_rng(seed)
    pulse = np.sin(np.arange(150) * (0.2 + seed / 20)) * np.array([0.4, 1, 0.7])[:, None]
    rgb = 100 + pulse + random.normal(0, 0.1, (patches, 3, 150))
    return Window(rgb, np.ones((patches, 150)), random.normal(0, 0.02, (6, 150)), rgb[0], 30.0, 30.0)


@pytest.mark.parametrize("node", NODES, ids=lambda node: getattr(node, "method", type(node).__name__))
def test_a_window_gives_the_same_in_a_batch_as_alone_whatever_its_neighbours(node):
    # As many windows as patches, so that a mixed-up axis would broadcast and not fail.
    windows = [*map(window, range(4)), window(4, patches=2), replace(window(5, patches=2), rate_hz=20.0)]
    ticks = [Keyed(enumerate(windows[first : first + 2])) for first in (0, 2, 4)]
    batched = [result for _, body in run_node(node, ticks) for result in body.values()]
    for each, result in zip(windows, batched, strict=True):
        field = "traces" if isinstance(node, Extractor) else "rgb"
        assert getattr(result, field) == pytest.approx(getattr(started(node).process(each), field), abs=1e-7)
