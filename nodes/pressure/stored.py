"""Versioned JSON files: what a bundle's description and a personal profile have in common."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rppg_engine.engine import UsageError

Pair = tuple[float, float]
"""SBP and DBP."""
Positive = Annotated[float, Field(gt=0)]
_MAX_BYTES = 2**23


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def read(cls, path: Path, what: str) -> Self:
        try:
            with path.open("rb") as file:
                return cls.model_validate_json(file.read(_MAX_BYTES))
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}; expected {what}") from None
        except ValidationError as error:
            faults = {".".join(map(str, fault["loc"])): fault["msg"] for fault in error.errors()}
            field = next((name for name in ("format", "version") if name in faults), next(iter(faults)))
            cause = f"{field}: {faults[field]}" if field else faults[field]
            raise UsageError(f"{path}: not {what} that this release can read ({cause})") from None

    def encoded(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"
