"""The BIDMC PPG and Respiration Dataset (Pimentel et al. 2017, ODC-By), as one `NN.npz` for each stay."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pulse.recorded import Recording

RATE_HZ = 125.0
# Some patients have several stays, under neighbouring numbers, so the split is by block.
_LAST_TUNING = 26


@dataclass(frozen=True)
class Stay:
    number: int
    pulse: Recording
    impedance: NDArray[np.float64]
    """The chest's, which rises with each breath; at `RATE_HZ`."""
    breaths: NDArray[np.float64]
    """In seconds, as the set's authors marked them."""
    bpm: float

    @property
    def seconds(self) -> float:
        return self.pulse.seconds

    def breath(self, times: ArrayLike) -> NDArray[np.float64]:
        """The impedance at `times`, with a mean of 0 and an RMS of 1."""
        values = np.interp(np.asarray(times, float), np.arange(self.impedance.size) / RATE_HZ, self.impedance)
        return np.asarray((values - values.mean()) / (values.std() + 1e-9))

    def breathing_rate(self, start: float, end: float) -> float | None:
        """Breaths a minute between two times; None with fewer than two breaths."""
        inside = self.breaths[(self.breaths >= start) & (self.breaths <= end)]
        return float(60 / np.diff(inside).mean()) if inside.size > 1 else None


def stays(folder: Path, split: Literal["tuning", "held-out"]) -> list[Stay]:
    paths = [
        path for path in sorted(folder.glob("[0-9][0-9].npz")) if (int(path.stem) > _LAST_TUNING) == (split != "tuning")
    ]
    if not paths:
        raise UsageError(f"{folder} holds no stays of the {split} split, which are named like 01.npz")
    return [_read(path) for path in paths]


def _read(path: Path) -> Stay:
    with np.load(path) as arrays:
        ppg, impedance, breaths = (arrays[name].astype(np.float64) for name in ("ppg", "resp", "breaths"))
    times = np.arange(ppg.size) / RATE_HZ
    pulse = Recording(times, ppg)
    return Stay(int(path.stem), pulse, impedance, breaths, strongest_bpm(pulse(times), RATE_HZ))


def strongest_bpm(pulse: NDArray[np.float64], rate_hz: float) -> float:
    """The usual rate of a long contact pulse of someone at rest."""
    rates = 60 * np.fft.rfftfreq(pulse.size, 1 / rate_hz)
    power = np.convolve(np.abs(np.fft.rfft(pulse)) ** 2, np.ones(25), "same") * ((rates > 50) & (rates < 140))
    return float(rates[power.argmax()])
