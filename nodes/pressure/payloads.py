"""What the pressure stage hands on."""

from typing import Any, Literal

from rppg_engine.engine import Payload


class Pressure(Payload):
    """A blood pressure in mmHg, never without its 90% prediction intervals."""

    sbp_mmhg: float
    dbp_mmhg: float
    sbp_interval: tuple[float, float]
    dbp_interval: tuple[float, float]
    basis: Literal["population", "cuff"]
    audit: tuple[dict[str, Any], ...] | None = None
    """Each prompt and the descriptors behind it, when asked for."""
