"""The node that puts observations into words."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Batched, Skip
from rppg_engine.nodes.pressure import bundle, wording
from rppg_engine.nodes.pressure.observation import CHANNELS, DESCRIPTORS
from rppg_engine.nodes.pressure.payloads import Observations, Prompts
from rppg_engine.nodes.pressure.wording import State
from rppg_engine.nodes.signal.rows import parts_of

_NO_NUMBERS = np.zeros((0, len(CHANNELS)), np.int64)


class PromptBuilder(Batched):
    """Observations in; out, the Prompts that describe each of their channels under the prior contract.

    It takes no tick, so it does not even learn the source's name. Prompts travel as numbers, which index the
    bundle's embedding table: no language model runs here.
    """

    bundle: Path | None = None
    """The folder that `train bp` wrote; the shipped weights if unset. Set it for all nodes as `defaults.bundle`."""
    state: State | None = None
    """The recording state, if you know it. It is never guessed."""
    audit: bool = False
    """Add `bp_audit` to each record: every prompt, and the descriptor and thresholds behind each phrase."""

    def open(self) -> None:
        self._thresholds = bundle.describe(self.bundle).thresholds

    def prepare(self, observations: Sequence[Observations]) -> list[NDArray[np.int64]]:
        descriptors = np.concatenate([each.descriptors for each in observations])
        numbers = wording.prompt_numbers(descriptors, self._thresholds, wording.STATES.index(self.state))
        return parts_of(numbers, [len(each.descriptors) for each in observations])

    def process(self, observations: Observations | Skip) -> Prompts:
        if isinstance(observations, Skip):
            # With no pulse to describe, the state still chooses among a profile's readings.
            return Prompts(_NO_NUMBERS, self.state, tuple(self._thresholds))
        numbers = self.prepared(observations)
        audit = tuple(
            {"t": time, "channel": channel} | self._explain(numbers[row, column], observations.descriptors[row, column])
            for row, time in enumerate(observations.times if self.audit else ())
            for column, channel in enumerate(CHANNELS)
        )
        return Prompts(numbers, self.state, tuple(self._thresholds), audit or None)

    def _explain(self, number: int, descriptors: NDArray[np.float32]) -> dict[str, Any]:
        *measured, state = wording.phrases(number)
        edges = (*self._thresholds, (wording.REGULAR_BELOW,))
        phrases = [
            {
                "phrase": phrase,
                "descriptor": name,
                "value": _as_compared(value),
                "thresholds": [*map(_as_compared, edge)],
            }
            for phrase, name, value, edge in zip(measured, DESCRIPTORS, descriptors.tolist(), edges, strict=True)
        ]
        supplied = [{"phrase": state, "descriptor": "state", "value": self.state}] if state else []
        return {"prompt": wording.prompt(number), "phrases": phrases + supplied}


def _as_compared(value: float) -> float:
    """The shortest decimal of the float32. Rounding further could put a value on the wrong side of its threshold."""
    return float(str(np.float32(value)))
