"""The model card that goes with pulse weights."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine.display import markdown_table
from rppg_engine.nodes.pulse.layers import Weights
from rppg_engine.nodes.pulse.pooling import TOLERANCE_BPM
from rppg_engine.training.pulse.corpus import Sources
from rppg_engine.training.pulse.examples import Stretch
from rppg_engine.training.pulse.fitting import outcomes
from rppg_engine.training.pulse.traces import Traces

_ANSWERS = ("`min_quality`", "Answered, of regular pulses", "Wrong among those", "Answered, of the rest")
_QUALITY_EDGES = (0, 0.2, 0.5, 0.8, 0.9, 0.97, 1.001)


def model_card(
    sources: Sources, fitted: Sequence[Traces], apart: Sequence[Traces], unseen: Sequence[Stretch], weights: Weights
) -> str:
    quality, error = outcomes(weights, unseen)
    rows: list[list[object]] = []
    for low, high in pairwise(_QUALITY_EDGES):
        if (within := (quality >= low) & (quality < high)).any():
            shares = within.mean(), quality[within].mean(), (error[within] <= TOLERANCE_BPM).mean()
            rows.append([f"{low:g} to {min(high, 1):g}", *(f"{share:.1%}" for share in shares)])
    regular = np.isfinite(error)
    answers = [
        [f"{least:g}", *map(_share, (given[regular], error[given & regular] > TOLERANCE_BPM, given[~regular]))]
        for least in (0.7, 0.8, 0.9, 0.95)
        for given in [quality >= least]
    ]
    bpm = np.concatenate([stretch.bpm for stretch in unseen])
    constant = np.abs(bpm - np.median(bpm[np.isfinite(bpm)] if np.isfinite(bpm).any() else 0)) <= TOLERANCE_BPM
    made_from = [
        ["Videos with a reference of their own", len(sources.recorded)],
        ["Real videos, in which pulses were implanted", len(sources.footage)],
        ["People whose portraits were animated", len(sources.people)],
        ["Videos whose head movement the portraits replayed", len(sources.motions)],
        ["Stretches of recorded pulse", len(sources.hearts)],
    ]
    return f"""# Pulse weights

The nets of the `extractor` and `heart_rate` nodes, {sum(matrix.size for matrix in weights.values())} weights in all. \
This is no medical device.

{markdown_table(["Source", "Number"], made_from)}

They were fitted on {_count(fitted)}, and calibrated on {_count(apart)}.

## Calibration

These are {len(quality)} windows of the people calibrated on, with added noise, lamps, nods and odd
rhythms. A window without a pulse or with an irregular one counts as wrong. Always answering the median rate is right
in {constant.mean():.1%}. These are no figures for real people's own pulses: `rppg-engine evaluate` gives those.

{markdown_table(["Quality", "Windows", "Mean quality", "Within 5 bpm"], rows)}

{markdown_table(_ANSWERS, answers)}
"""


def _share(cases: NDArray[np.bool_]) -> str:
    return f"{cases.mean():.1%}" if cases.size else "-"


def _count(clips: Sequence[Traces]) -> str:
    people = len({clip.person for clip in clips})
    return f"{len(clips)} clips of {people} {'person' if people == 1 else 'people'}"
