"""Fitting the prior on a table of adults' age, sex, size and pressure."""

from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import special

from rppg_engine.nodes.pressure.person import Person
from rppg_engine.nodes.pressure.prior import AGES, Fit, Prior, terms
from rppg_engine.nodes.pressure.trust import LEVEL
from rppg_engine.nodes.tables import TableError, read_table
from rppg_engine.training.pressure.manifest import row_person

CREDIT = "NHANES 2009-12, US National Center for Health Statistics, public domain"
OTHER_POPULATION_SD = 0.5
"""How far the mean of another country, clinic or cuff is assumed to lie from the survey's, in the survey's SDs."""
_LEAST_PEOPLE = 100


def read_survey(path: Path) -> tuple[list[Person], NDArray[np.float64]]:
    """The adults of whom all four facts are known, and their pressures (people, 2)."""
    rows = [(row_person(row), row) for row in read_table(path, [*Person._fields, "sbp", "dbp"])]
    rows = [(person, row) for person, row in rows if person.known == Person._fields and not person.minor]
    if len(rows) < _LEAST_PEOPLE:
        raise TableError(f"{path}: a prior needs {_LEAST_PEOPLE} adults with all four facts, and there are {len(rows)}")
    return [person for person, _ in rows], np.array([(row.number("sbp"), row.number("dbp")) for _, row in rows])


def fit_prior(people: list[Person], pressure: NDArray[np.float64]) -> Prior:
    fits = {}
    for known in (names for count in range(5) for names in combinations(Person._fields, count)):
        told = [Person(**{name: getattr(person, name) for name in known}) for person in people]
        design = terms(told)
        coefficients = np.linalg.lstsq(design, pressure)[0]
        errors = np.abs(pressure - design @ coefficients)
        # The mean error as a line over age, which is flat where age is unknown, scaled to hold 90% of the errors.
        line = np.linalg.lstsq(design[:, :2], errors)[0]
        line *= np.quantile(errors / (design[:, :2] @ line), LEVEL, axis=0)
        ends = terms([Person(age) for age in AGES])[:, :2] @ line
        widths = np.hypot(ends, special.ndtri((1 + LEVEL) / 2) * OTHER_POPULATION_SD * pressure.std(axis=0))
        fits[",".join(known)] = Fit(coefficients=coefficients.round(3).tolist(), half_widths=widths.round(2).tolist())
    return Prior(format="rppg-engine bp prior", version=1, fits=fits)
