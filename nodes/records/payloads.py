"""What sinks take."""

from typing import Any

from rppg_engine.engine import Payload


class Records(Payload):
    """The records of one tick: one per face, or one that says why there is no face."""

    rows: tuple[dict[str, Any], ...]
    """JSON values under the same keys in every row of a graph. `fields.Record` defines them."""
