"""Named areas of a camera's picture, in which faces are read or ignored."""

import logging
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ModelWrapValidatorHandler, ValidationError, model_validator

from rppg_engine.nodes.face.detector import Square
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.payloads import Place

MAX_ZONES = 256
# A face stays in its zone until its centre is this many face sizes outside, so that one on a border does not flicker.
_SLACK = 0.25
_ROUNDING = 0.002
_FORM = "A zone is written {name: bed, x: 0.1, y: 0, width: 0.5, height: 1}, in shares of the picture"

Share = Annotated[float, Field(ge=0, le=1)]


class Zone(BaseModel):
    """A rectangle in shares of the upright frame, from its top left corner, as `face_box` is."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    name: Annotated[str, Field(min_length=1, max_length=64)]
    x: Share = 0
    y: Share = 0
    width: Annotated[Share, Field(gt=0)]
    height: Annotated[Share, Field(gt=0)]
    ignore: bool = False
    source: str | None = None
    """The one source whose picture it is in. By default, every source's."""

    @model_validator(mode="wrap")
    @classmethod
    def _check(cls, value: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            zone = validate(value)
        except ValidationError as error:
            problem = error.errors()[-1]
            raise ValueError(": ".join([*map(str, problem["loc"]), problem["msg"]]) + f". {_FORM}") from None
        if max(zone.x + zone.width, zone.y + zone.height) > 1 + _ROUNDING:
            raise ValueError(f"{zone.name!r} reaches beyond the picture: x + width and y + height are at most 1")
        return zone

    def holds(self, face: Square, size: tuple[int, int], slack: float = 0.0) -> bool:
        """Whether the centre of `face` lies in it, in a frame of `size`. Beyond the frame counts as on its edge."""
        (width, height), room = size, slack * face.side
        x, y = min(max(face.x, 0), width), min(max(face.y, 0), height)
        across = self.x * width - room <= x <= (self.x + self.width) * width + room
        return across and self.y * height - room <= y <= (self.y + self.height) * height + room


class Zones:
    """The zones of one source."""

    def __init__(self, zones: Sequence[Zone], source: str, size: tuple[int, int]) -> None:
        own = [zone for zone in zones if zone.source in (None, source)]
        if zones and not own:
            named = ", ".join(sorted({repr(zone.source) for zone in zones}))
            logging.getLogger(__name__).warning("%r has no zones, so all of it is read; they are for %s", source, named)
        self.read = [zone for zone in own if not zone.ignore]
        self.ignored = [zone for zone in own if zone.ignore]
        self._size = size

    def allow(self, face: Square, current: str | None = None) -> bool:
        """Whether `face` is to be read. `current` is the zone that it has been in."""
        if any(zone.holds(face, self._size) for zone in self.ignored):
            return False
        return not self.read or self.name(face, current) is not None

    def place(self, landmarks: Floats, face: Square, current: str | None) -> Place:
        """Where the face with these (n, 3) landmarks is, given the zone that it has been in."""
        shares = np.clip([landmarks[:, :2].min(axis=0), landmarks[:, :2].max(axis=0)] / np.array(self._size), 0, 1)
        (left, top), (right, bottom) = shares.tolist()
        return Place((left, top, right - left, bottom - top), self.name(face, current) or current)

    def name(self, face: Square, current: str | None = None) -> str | None:
        """The first zone that holds `face`. Leaving the `current` one takes a clear step."""
        for zone in self.read:
            if zone.holds(face, self._size, 0 if current is None else _SLACK if zone.name == current else -_SLACK):
                return zone.name
        return None if current is None else self.name(face)
