"""A record's pressure in words. It never stands without its interval, its basis and what it is not."""

from collections.abc import Mapping
from typing import Any

NOT_MEDICAL = "no medical reading"


def describe_pressure(row: Mapping[str, Any]) -> list[str]:
    """Two lines for a record that has a pressure."""
    sbp, dbp = ("{:.0f} ({:.0f} to {:.0f})".format(row[f"{x}_mmhg"], *row[f"{x}_interval"]) for x in ("sbp", "dbp"))
    unverified = ", face unverified" * (row.get("bp_profile") == "unverified")
    shifts = " / ".join(f"{row.get(f'{x}_shift_mmhg') or 0:+z.0f}" for x in ("sbp", "dbp"))
    return [
        f"{sbp} / {dbp} mmHg, 90% intervals, {row['bp_basis']} basis{unverified}",
        f"The pulse added {shifts}. This is {NOT_MEDICAL}.",
    ]
