"""What the graph would show for assessed records, sorted into the rows of the report's tables."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pressure.profile import usual_half_width
from rppg_engine.nodes.pressure.trust import Calibration, Curve, Knot, informs
from rppg_engine.nodes.pressure.wording import STATES
from rppg_engine.training.pressure.examples import Dataset
from rppg_engine.training.pressure.metrics import Outcomes
from rppg_engine.training.pressure.model import Assessed
from rppg_engine.training.pressure.uncertainty import QUALITIES

ALONE, WITH_FACTS, SHOWN = "nothing known", "with the facts", "those not `uninformative`"
WHOLE = Curve(knots=(Knot(quality=0, gain=(1, 1)),))
"""The net taken at its word."""


def alone(assessed: Assessed, calibration: Calibration, curve: Curve | None = None) -> Outcomes:
    """For people of whom nothing is known. Those that the graph withholds as uninformative are scored too."""
    return _outcomes(
        assessed, np.array(calibration.population), np.array(calibration.half_width), curve or calibration.alone
    )


def breakdown(
    assessed: Assessed, calibration: Calibration, dataset: Dataset, condition: str
) -> Iterator[tuple[str, Outcomes]]:
    """Each row as `section|table|row`, with its records."""
    aged, (later, cuff) = assessed.with_age(), assessed.since_calibration()
    unknown = alone(assessed, calibration)
    centre, half_width = np.split(aged.records.expected, 2, axis=1)
    tracked = _outcomes(later, cuff, usual_half_width(), calibration.tracking, narrows=False)
    tables = {
        f"sources|{ALONE}, {condition}": (assessed, unknown),
        f"sources|{WITH_FACTS}, {condition}": (aged, _outcomes(aged, centre, half_width, calibration.beside_age)),
        f"tracking|{condition}": (later, tracked),
    }
    for table, (part, outcomes) in tables.items():
        for number, name in enumerate(dataset.sources):
            yield f"{table}|{name}", outcomes[part.records.source == number]
    followed = _outcomes(later, cuff, usual_half_width(), WHOLE)
    for number, name in enumerate(dataset.sources):
        yield f"tracking|{condition}|{name}, with a gain of 1", followed[later.records.source == number]
    if condition != [*dataset.tests][-1]:
        return
    band = np.searchsorted(QUALITIES[1:-1], assessed.quality, "right")
    for number, (low, high) in enumerate(pairwise(QUALITIES)):
        yield f"quality|signal quality|{low:g} to {high:g}", unknown[band == number]
    gain, narrowing = calibration.alone.at(assessed.quality)
    yield f"quality|signal quality|{SHOWN}", unknown[informs(gain * assessed.deviation, narrowing)]
    if np.unique(dataset.train.state).size > 1:
        for number, state in enumerate(STATES):
            yield f"states|recording state|{state or 'not given'}", unknown[assessed.records.state == number]


def _outcomes(
    assessed: Assessed, prior: NDArray[np.floating], half_width: NDArray[np.float64], curve: Curve, narrows: bool = True
) -> Outcomes:
    gain, narrowing = curve.at(assessed.quality)
    columns = (prior + gain * assessed.deviation, half_width * narrowing**narrows, np.broadcast_to(prior, gain.shape))
    return np.column_stack([assessed.records.person, assessed.records.pressure, *columns])
