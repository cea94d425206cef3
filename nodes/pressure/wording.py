"""CALM-BP's prior contract: descriptors become bounded fields, and fields become one of 216 prompts.

Its only inputs are an observation's descriptors, fixed thresholds and a state from a closed list, so no label,
identity, demographic or path can reach a prompt.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pressure.observation import RELIABILITY, TREND, VARIATION

State: TypeAlias = Literal["resting", "deep-breathing", "post-exercise"]
STATES: tuple[State | None, ...] = (None, *get_args(State))
REGULAR_BELOW = 0.2
"""The paper's threshold on NER, which we read as the noise energy ratio."""

PHRASES = (
    ("low signal variation", "moderate signal variation", "high signal variation"),
    ("a falling trend", "a steady trend", "a rising trend"),
    ("low temporal reliability", "moderate temporal reliability", "high temporal reliability"),
    ("a regular waveform", "an irregular waveform"),
    ("", "at rest", "during deep breathing", "after exercise"),
)
"""The phrase for each level of each field: the four descriptors, then the recording state."""
LEVELS = tuple(len(phrases) for phrases in PHRASES)
PROMPT_COUNT = int(np.prod(LEVELS))


class Thresholds(NamedTuple):
    """The two values that divide each descriptor into three levels."""

    variation: tuple[float, float]
    trend: tuple[float, float]
    reliability: tuple[float, float]


def fit_thresholds(descriptors: NDArray[np.float32]) -> Thresholds:
    """Terciles of the training people's descriptors (..., 4). The trend's are symmetric, so that it keeps its sign."""

    def terciles(descriptor: int) -> tuple[float, float]:
        low, high = np.quantile(descriptors[..., descriptor], [1 / 3, 2 / 3])
        return float(low), float(high)

    steady = float(np.quantile(np.abs(descriptors[..., TREND]), 1 / 3))
    return Thresholds(terciles(VARIATION), (-steady, steady), terciles(RELIABILITY))


def prompt_numbers(
    descriptors: NDArray[np.float32], thresholds: Thresholds, state: int | NDArray[np.int64]
) -> NDArray[np.int64]:
    """The number of the prompt for each row of `descriptors` (..., 4). `state` indexes `STATES` and broadcasts."""
    edges = np.array([*thresholds, (REGULAR_BELOW, np.inf)], np.float32)
    levels = np.sum(descriptors[..., None] >= edges, axis=-1)
    return np.asarray(np.ravel_multi_index((*np.moveaxis(levels, -1, 0), state), LEVELS), np.int64)


def phrases(number: int, vocabulary: Sequence[Sequence[str]] = PHRASES) -> list[str]:
    """The five phrases of a prompt. The state's is empty when none was given."""
    return [field[int(level)] for field, level in zip(vocabulary, np.unravel_index(number, LEVELS), strict=True)]


def prompt(number: int) -> str:
    variation, trend, reliability, regularity, state = phrases(number)
    recorded = f", recorded {state}," if state else ""
    return f"This pulse signal{recorded} shows {variation}, {trend}, {reliability} and {regularity}."


def all_prompts() -> list[str]:
    return [prompt(number) for number in range(PROMPT_COUNT)]
