"""The Welltory PPG dataset (Neshitov et al. 2021, CC0): a phone's camera on a finger, beside a chest strap."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import UsageError
from rppg_engine.nodes.tables import read_table

_LAST_TUNING = 10


@dataclass(frozen=True)
class Volunteer:
    number: int
    times: NDArray[np.float64]
    """Of the frames, in seconds. They are uneven, and not aligned with the strap's."""
    pulse: NDArray[np.float64]
    """From the red channel, blood volume up."""
    intervals: NDArray[np.float64]
    """The strap's, in seconds."""


def volunteers(folder: Path, split: Literal["tuning", "held-out"]) -> list[Volunteer]:
    folders = [
        each for each in sorted(folder.glob("[0-9][0-9]")) if (int(each.name) > _LAST_TUNING) == (split != "tuning")
    ]
    if not folders:
        raise UsageError(f"{folder} holds nobody of the {split} split, whose folders are named like 01")
    return [_read(each) for each in folders]


def _read(folder: Path) -> Volunteer:
    table = read_table(folder / "PPG.csv", ["time", "r"])
    times, firsts = np.unique(table.numbers("time") / 1000, return_index=True)
    return Volunteer(int(folder.name), times, -np.log(table.numbers("r")[firsts]), np.loadtxt(folder / "RR.txt") / 1000)
