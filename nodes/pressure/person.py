"""What a user may state about the person in view."""

from functools import cache
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, TypeAdapter, ValidationError

from rppg_engine.engine import Tick

ADULT_AGE = 18
"""The prior and every training source hold adults only."""
_SEXES = dict.fromkeys(("f", "female", "w", "woman"), "female") | dict.fromkeys(("m", "male", "man"), "male")


def _sex(value: object) -> str:
    if (sex := _SEXES.get(str(value).strip().casefold())) is None:
        raise ValueError("should be female or male (F or M); leave it out otherwise")
    return sex


def _within(low: float, high: float, unit: str) -> AfterValidator:
    def check(value: float) -> float:
        if not low <= value <= high:
            raise ValueError(f"should be {low:g} to {high:g} {unit}, not {value:g}")
        return value

    return AfterValidator(check)


# Wide enough for a child, who is told apart by age, and narrow enough to catch metres and grams.
Age = Annotated[float, _within(0, 120, "years")]
Sex = Annotated[Literal["female", "male"], BeforeValidator(_sex, json_schema_input_type=str)]
Height = Annotated[float, _within(45, 250, "centimetres")]
Weight = Annotated[float, _within(2, 400, "kilograms")]
_ADULT_HEIGHT_CM, _ADULT_WEIGHT_KG = 90, 25  # less is a child, or a height in inches or a weight in stone


class Person(NamedTuple):
    """Each fact is None where it is not known."""

    age: Age | None = None
    sex: Sex | None = None
    height_cm: Height | None = None
    weight_kg: Weight | None = None

    @property
    def known(self) -> tuple[str, ...]:
        return tuple(name for name, value in zip(self._fields, self, strict=True) if value is not None)

    @property
    def minor(self) -> bool:
        return self.age is not None and self.age < ADULT_AGE

    def check(self) -> "Person":
        """Raise ValueError for a size that no adult has."""
        for name, least in (("height_cm", _ADULT_HEIGHT_CM), ("weight_kg", _ADULT_WEIGHT_KG)):
            if not self.minor and (value := getattr(self, name)) is not None and value < least:
                raise ValueError(f"{name}: {value:g} is no adult's; check the unit, or give the child's age")
        return self


NOBODY = Person()
DEMO_PERSON = Person(35, "female", 168, 64)
"""The simulated camera's."""


def read_person(*facts: object) -> Person:
    """From the facts in order, as a table has them. The ValueError for a faulty one names it."""
    try:
        return _adapter().validate_python(dict(zip(Person._fields, facts, strict=False))).check()
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}") from None


@cache
def _adapter() -> TypeAdapter[Person]:
    return TypeAdapter(Person)


def plays_demo(tick: Tick) -> bool:
    """A user's source may have the demo's name, but no other is live and has an end."""
    return tick.source == "demo" and tick.live and tick.duration is not None
