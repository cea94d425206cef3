"""The record, defined once. Rounding, CSV columns, the terminal, Home Assistant's sensors and the docs follow from it.

To add a field, add an entry to `Record`, give it its value in `builder.py`, and run
`rppg-engine fields > docs/fields.md`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict


@dataclass(frozen=True)
class Field:
    meaning: str
    """For the docs, in Markdown."""
    group: str = ""
    """The fields of a group are in a record together or not at all, and are null together."""
    digits: int | None = None
    """Decimal places of the number, or of each in a list."""
    title: str = ""
    """Makes it a sensor in Home Assistant. With a `unit` it is a vital sign, which the terminal shows too."""
    unit: str = ""
    icon: str = ""
    """A Material Design icon, for Home Assistant."""
    occasional: bool = False
    """Left out of a record where it has no value. A CSV has its column whenever it has its group's."""


class Record(TypedDict, total=False):
    """One face at one moment. The order here is the order in a record and of a CSV's columns."""

    source: Annotated[str, Field("The source's name, without credentials")]
    face: Annotated[int | None, Field("Track number; null without a face")]
    t: Annotated[
        float, Field("Seconds of media time from the first frame to the window's end. The window is 10 s", digits=3)
    ]
    label: Annotated[str, Field("The record node's `label`, if set. Chained record nodes need labels that differ")]

    status: Annotated[str, Field("`ok`, or [why there is no value](#statuses)", title="Status")]
    hr_bpm: Annotated[
        float | None, Field("Null unless `ok`", digits=2, title="Heart rate", unit="bpm", icon="heart-pulse")
    ]
    quality: Annotated[
        float,
        Field("The [chance](accuracy.md#calibration) that the rate is within 5 bpm", digits=3, title="Signal quality"),
    ]
    hr_ungated_bpm: Annotated[
        float | None, Field("With `--ungated`: the likeliest rate of any whole window. It is no reading", digits=2)
    ]

    sbp_mmhg: Annotated[
        float | None,
        Field(
            "Systolic [blood pressure](blood-pressure.md), null unless `bp_status` is `ok`",
            "pressure",
            digits=1,
            title="Systolic pressure estimate",
            unit="mmHg",
            icon="gauge",
        ),
    ]
    dbp_mmhg: Annotated[
        float | None,
        Field("Diastolic, likewise", "pressure", 1, title="Diastolic pressure estimate", unit="mmHg", icon="gauge"),
    ]
    sbp_interval: Annotated[
        list[float] | None,
        Field("`[low, high]`, the 90% prediction interval. There is never a pressure without it", "pressure", 1),
    ]
    dbp_interval: Annotated[list[float] | None, Field("Likewise", "pressure", 1)]
    bp_basis: Annotated[
        str | None,
        Field(
            "The prior: the `population`'s mean, a `demographic` fit on the stated facts, or this person's `cuff`",
            "pressure",
        ),
    ]
    bp_status: Annotated[str, Field("`ok`, or why there is no pressure", "pressure")]
    sbp_shift_mmhg: Annotated[float | None, Field("What the pulse added to the prior", "pressure", 1)]
    dbp_shift_mmhg: Annotated[float | None, Field("Likewise", "pressure", 1)]
    bp_profile: Annotated[
        str | None,
        Field("On a `cuff` basis: `matched` by face, or `unverified` if the profile has no signature", "pressure"),
    ]
    bp_audit: Annotated[
        Any, Field("With `prompts.audit`: each prompt, and what lies behind its phrases", "pressure", occasional=True)
    ]

    rmssd_ms: Annotated[
        float | None,
        Field(
            "[Variability](measure.md#beats-and-variability) over the last 30 s, null unless `hrv_status` is `ok`",
            "variability",
            digits=1,
            title="RMSSD",
            unit="ms",
            icon="heart-flash",
        ),
    ]
    sdnn_ms: Annotated[float | None, Field("The deviation of the intervals in that stretch", "variability", 1)]
    beat_times: Annotated[
        list[float] | None,
        Field("Its beats, in media time. A beat has the same time in every record", "variability", 3),
    ]
    hrv_status: Annotated[str, Field("`ok`, or why there is no variability", "variability")]

    breaths_per_min: Annotated[
        float | None,
        Field(
            "[Breathing](measure.md#breathing) over the last 30 s. It can be there without a heart rate",
            "breathing",
            digits=1,
            title="Breathing rate",
            unit="/min",
            icon="lungs",
        ),
    ]
    breathing_status: Annotated[str, Field("`ok`, or why there is no breathing rate", "breathing")]

    face_box: Annotated[
        list[float] | None,
        Field("`[x, y, width, height]` as shares of the upright frame; null with no face in view", "place", 3),
    ]
    zone: Annotated[str | None, Field("The name of the [zone](faces.md#zones) that the face is in, or null", "place")]

    pulse: Annotated[
        list[float] | None,
        Field("With `--waveform`: the window's pulse, blood volume up, scaled to unit deviation", "waveform"),
    ]
    pulse_hz: Annotated[float | None, Field("Its samples per second", "waveform")]

    time: Annotated[str, Field("Live only: UTC time", "live")]
    latency_ms: Annotated[
        float, Field("Live only: the delay from the arrival of the window's last packet to this record", "live", 1)
    ]


FIELDS: dict[str, Field] = {name: hint.__metadata__[0] for name, hint in Record.__annotations__.items()}


def blank(group: str) -> Record:
    """The fields of `group`, all null."""
    nulls: Any = {name: None for name, field in FIELDS.items() if field.group == group and not field.occasional}
    record: Record = nulls
    return record


def as_row(record: Record) -> dict[str, Any]:
    """`record` as plain JSON values, rounded and in order."""
    values: Mapping[str, Any] = record
    return {name: _plain(values[name], field.digits) for name, field in FIELDS.items() if name in values}


def columns(row: Mapping[str, Any]) -> list[str]:
    """The CSV columns for records like `row`."""
    groups = {FIELDS[name].group for name in row if name in FIELDS}
    occasional = [name for name, field in FIELDS.items() if field.occasional and field.group in groups]
    return [*(name for name in row if name not in occasional), *occasional]


def _plain(value: Any, digits: int | None) -> Any:
    if isinstance(value, str):
        return str(value)  # A `Status` is a subclass.
    if value is None or digits is None:
        return value
    return (
        [_plain(each, digits) for each in value]
        if isinstance(value, list | tuple)
        else round(float(value), digits) + 0.0
    )
