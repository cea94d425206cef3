"""The pressure to expect of a person before their pulse is seen: a least-squares fit for each set of known facts."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pressure.person import ADULT_AGE, Person
from rppg_engine.nodes.pressure.stored import Pair, Stored

SHIPPED = Path(__file__).with_name("prior.json")
AGES = (ADULT_AGE, 80)
"""NHANES records every age from 80 on as 80."""
_HEIGHTS_CM, _WEIGHTS_KG = (135, 205), (35, 200)  # all but a few people of NHANES; the fit is not extrapolated
WIDEST_MMHG = 30.0
"""The limit on a half-width. Beyond it an interval spans every grade from low pressure to hypertension."""


def terms(people: Sequence[Person]) -> NDArray[np.float64]:
    """(people, 7): a constant, age and its square, sex, sex by age, and the logs of height and weight.

    A term whose fact is unknown is 0.
    """
    sexes = {"female": -0.5, "male": 0.5, None: None}
    age, sex, height, weight = np.array([(each.age, sexes[each.sex], *each[2:]) for each in people], np.float64).T
    age = (np.clip(age, *AGES) - 50) / 20
    sizes = np.log(np.clip(height, *_HEIGHTS_CM) / 170), np.log(np.clip(weight, *_WEIGHTS_KG) / 75)
    return np.nan_to_num(np.column_stack([np.ones(len(people)), age, age * age, sex, sex * age, *sizes]))


class Fit(Stored):
    coefficients: tuple[Pair, Pair, Pair, Pair, Pair, Pair, Pair]
    half_widths: tuple[Pair, Pair]
    """Of the 90% interval at each of `AGES`: pressures spread as people age."""


class Prior(Stored):
    format: Literal["rppg-engine bp prior"]
    version: Literal[1]
    fits: dict[str, Fit]
    """By the names of the known facts, joined with commas. With none, it is the population's mean."""

    def expect(self, person: Person) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """SBP and DBP in mmHg, and the half-widths of their intervals."""
        fit = self.fits[",".join(person.known)]
        widths = [np.interp(person.age or 0, AGES, ends) for ends in zip(*fit.half_widths, strict=True)]
        return terms([person])[0] @ np.array(fit.coefficients), np.minimum(widths, WIDEST_MMHG)


@cache
def shipped() -> Prior:
    return Prior.read(SHIPPED, "a blood-pressure prior")
