"""What the pressure stage hands on."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Payload

# The skips on these edges hold a `Place`, and a process decodes only the payloads that it has imported.
from rppg_engine.nodes.signal.payloads import Place  # noqa: F401

Basis: TypeAlias = Literal["population", "demographic", "cuff"]


class Observations(Payload):
    """The usable observations of one window. It holds nothing but measurements of the forehead."""

    times: tuple[float, ...]
    """Media time in seconds of each one's middle."""
    signals: NDArray[np.float32]
    """(observations, 3, samples)"""
    descriptors: NDArray[np.float32]
    """(observations, 3, 4)"""
    capture_hz: float
    seconds: float = 0.0
    """The length of the stretch whose beats were averaged; 0 where each observation is 2 s as they were seen."""
    clarity: float = 1.0
    """0 to 1: the share of the mean green beat's shape that is no noise. Without averaging it is not measured."""


class Prompts(Payload):
    """One prompt for each channel of each observation."""

    numbers: NDArray[np.int64]
    """(observations, 3): rows of the bundle's embedding table."""
    state: str | None
    thresholds: tuple[tuple[float, float], ...]
    """Those that made the prompts, so that a net trained with others can refuse them."""
    audit: tuple[dict[str, Any], ...] | None = None


class Pressure(Payload):
    """A blood pressure in mmHg, never without its 90% prediction intervals."""

    sbp_mmhg: float
    dbp_mmhg: float
    sbp_interval: tuple[float, float]
    dbp_interval: tuple[float, float]
    basis: Basis
    audit: tuple[dict[str, Any], ...] | None = None
    """Each prompt and the descriptors behind it, when asked for."""
    sbp_shift_mmhg: float = 0.0
    """What the pulse added to the prior that `basis` names."""
    dbp_shift_mmhg: float = 0.0
    profile: Literal["matched", "unverified"] | None = None
    """On a cuff basis, whether the face was compared with the profile's."""
