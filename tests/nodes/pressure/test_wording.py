import dataclasses
import inspect

import numpy as np

from rppg_engine.nodes.pressure import wording
from rppg_engine.nodes.pressure.payloads import Observations
from rppg_engine.nodes.pressure.prompt_builder import PromptBuilder

THRESHOLDS = wording.Thresholds((0.1, 0.2), (-0.05, 0.05), (0.5, 0.9))


def text(descriptors, state=None):
    return wording.prompt(wording.prompt_numbers(np.float32(descriptors), THRESHOLDS, wording.STATES.index(state)))


def test_descriptors_become_their_phrases():
    assert text([0.05, 0.1, 0.7, 0.199]) == (
        "This pulse signal shows low signal variation, a rising trend, moderate temporal reliability "
        "and a regular waveform."
    )
    assert text([0.3, -0.1, 0.95, 0.2], "post-exercise") == (
        "This pulse signal, recorded after exercise, shows high signal variation, a falling trend, "
        "high temporal reliability and an irregular waveform."
    )


def test_there_are_216_different_prompts():
    assert len(set(wording.all_prompts())) == 216


def test_thresholds_divide_training_data_into_thirds_and_keep_the_trends_sign():
    descriptors = np.random.default_rng(0).normal(1, 1, (3000, 3, 4)).astype(np.float32)
    thresholds = wording.fit_thresholds(descriptors)
    variation = np.unravel_index(wording.prompt_numbers(descriptors, thresholds, 0), wording.LEVELS)[0]
    np.testing.assert_allclose(np.bincount(variation.ravel()), 3000, atol=2)
    assert thresholds.trend[0] == -thresholds.trend[1] < 0


def test_the_builder_receives_nothing_but_measurements():
    assert list(inspect.signature(PromptBuilder.process).parameters) == ["self", "observations"]
    fields = [field.name for field in dataclasses.fields(Observations)]
    assert fields == ["times", "signals", "descriptors", "capture_hz", "seconds", "clarity"]
